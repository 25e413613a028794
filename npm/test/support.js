// Making small sites with each bundler, and visiting them.
import assert from 'node:assert/strict';
import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { after } from 'node:test';
import { promisify } from 'node:util';

import { BASE, launch, serve } from './browsers.js';

export { BASE, serve };

const HTML = '<!doctype html><link rel="icon" href="data:,"><script type="module" src="./main.js"></script>';

export const webnnc = (...words) => spawnSync('node_modules/.bin/webnnc', words, { encoding: 'utf8' });

/** The path of a file of the hub. */
export const download = (name) => JSON.parse(webnnc('locate', name).stdout).path;

/** A new project. Each file is given as its text, or as `{ from }`. */
export function project(files) {
  const root = resolve(mkdtempSync('site-'));
  for (const [name, file] of Object.entries({ 'index.html': HTML, ...files })) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    if (file.from) cpSync(file.from, join(root, name), { recursive: true });
    else writeFileSync(join(root, name), file);
  }
  return root;
}

/** Without the variable that would make a test runner take itself for a child of ours. */
const ENV = { ...process.env, NODE_TEST_CONTEXT: undefined, NEXT_TELEMETRY_DISABLED: '1', DENO_NO_UPDATE_CHECK: '1' };

/** Runs a command to its end, and answers with what it printed. */
export const run = (cwd, program, ...words) => promisify(execFile)(program, words, { cwd, env: ENV });

/** Runs the command of an installed package. */
export const tool = (cwd, name, ...words) => run(cwd, process.execPath, resolve('node_modules/.bin', name), ...words);

/** Starts a server in Node.js, and answers with the origin that it prints. */
export function listening(test, cwd, words, env) {
  const server = spawn(process.execPath, words, { cwd, env: { ...ENV, ...env }, stdio: ['ignore', 'pipe', 'inherit'] });
  const ended = once(server, 'exit');
  test.after(() => server.kill() && ended);
  return new Promise((resolve, reject) => {
    server.stdout.on('data', (text) => `${text}`.match(/http:\/\/127\.0\.0\.1:\d+/)?.forEach(resolve));
    ended.then(() => reject(new Error(`${words.join(' ')} has ended`)));
  });
}

/** A model's folder, as `project` takes it. */
export function compiled(model) {
  const from = mkdtempSync('compiled-');
  assert.equal(webnnc('compile', model, '-o', from).status, 0);
  return { from };
}

/** The names of the files under a folder, and the text of its scripts. */
export function contentsOf(folder) {
  const names = readdirSync(folder, { recursive: true });
  const scripts = names.filter((name) => /\.m?js$/.test(name)).map((name) => readFileSync(join(folder, name)));
  return [...names, ...scripts].join('\n');
}

const pluginOf = async (bundler, options) => (options ? [(await import(`webnnc/${bundler}`)).default(options)] : []);

const viteConfig = async (root, options) =>
  ({ root, base: BASE, logLevel: 'silent', cacheDir: 'node_modules/.vite', plugins: await pluginOf('vite', options) });

async function webpack(root, options, mode) {
  const { default: build } = await import('webpack');
  const plugins = await pluginOf('webpack', options);
  const output = { path: join(root, 'dist'), publicPath: BASE };
  const config = { context: root, entry: './main.js', mode, output, plugins, performance: false };
  const stats = await promisify(build)(config);
  if (stats.hasErrors()) throw new Error(stats.toString('errors-only'));
  return stats.toJson('errors-warnings').warnings.map(({ message }) => message);
}

/** Each writes ROOT/dist. Without `options`, it has no plugin. It answers with its warnings. */
export const BUNDLERS = {
  async vite(root, options) {
    const [{ build }, warnings] = [await import('vite'), []];
    const onwarn = ({ message }) => warnings.push(message);
    await build({ ...(await viteConfig(root, options)), build: { rolldownOptions: { onwarn } } });
    return warnings;
  },
  webpack: (root, options) => webpack(root, options, 'production'),
  'webpack in development': (root, options) => webpack(root, options, 'development'),
  async rollup(root, options) {
    // Rollup has no root of its own.
    const home = process.cwd();
    const { default: plugin } = await import('webnnc/rollup');
    process.chdir(root);
    const plugins = plugin(options);
    process.chdir(home);
    const warnings = [];
    const onwarn = ({ message }) => warnings.push(message);
    const bundle = await (await import('rollup')).rollup({ input: join(root, 'main.js'), plugins, onwarn });
    await bundle.write({ dir: join(root, 'dist') });
    return warnings;
  },
  async esbuild(root, options) {
    const [{ build }, plugins] = [await import('esbuild'), await pluginOf('esbuild', options)];
    const settings = { bundle: true, format: 'esm', splitting: true, logLevel: 'silent' };
    const built = await build({ ...settings, absWorkingDir: root, entryPoints: ['main.js'], outdir: 'dist', plugins });
    return built.warnings.map(({ text }) => text);
  },
};

export async function viteServer(test, root, options) {
  const config = { ...(await viteConfig(root, options)), server: { host: '127.0.0.1', port: 0 } };
  const server = await (await (await import('vite')).createServer(config)).listen();
  test.after(() => server.close());
  return { url: server.resolvedUrls.local[0] };
}

/** Builds a project and serves it. */
export async function publish(test, bundler, root, options, headers) {
  if (bundler === 'vite in development') return viteServer(test, root, options);
  const warnings = await BUNDLERS[bundler](root, options);
  // The others also warn of what is in the libraries that the tests use.
  assert.deepEqual(warnings.filter((text) => bundler.startsWith('webpack') || /ONNX Runtime/.test(text)), []);
  if (bundler !== 'vite') writeFileSync(join(root, 'dist/index.html'), HTML);
  return serve(test, join(root, 'dist'), headers);
}

const browsers = {};
after(() => Promise.all(Object.values(browsers).map(async (browser) => (await browser).close())));

/** Opens a page. `call(name, ...values)` runs one of the functions that it has put in `globalThis.api`. */
export async function visit(test, url, browser = 'chromium') {
  const page = await (await (browsers[browser] ??= launch(browser))).newPage();
  test.after(() => page.close());
  const warnings = [];
  page.on('console', (message) => message.type().startsWith('warn') && warnings.push(message.text()));
  const failed = new Promise((_, reject) => page.on('pageerror', reject));
  failed.catch(() => {});
  await page.goto(url, { timeout: 0 });
  const call = async (name, ...values) => {
    await Promise.race([failed, page.waitForFunction('globalThis.api', { timeout: 120_000, polling: 50 })]);
    return page.evaluate((name, ...values) => globalThis.api[name](...values), name, ...values);
  };
  return { page, call, warnings };
}

export const INPUT = Array.from({ length: 128 }, (_, index) => Math.sin(index));

/** What ONNX Runtime makes of `INPUT`. */
export async function reference(model) {
  const { InferenceSession, Tensor } = await import('onnxruntime-node');
  const { y } = await (await InferenceSession.create(model)).run({ x: new Tensor('float32', INPUT, [2, 64]) });
  return [...y.data];
}

export function assertClose(got, expected, tolerance = 1e-4) {
  assert.equal(got.length, expected.length);
  const wrong = expected.findIndex((value, index) => !(Math.abs(got[index] - value) <= tolerance));
  assert.equal(wrong, -1, `at ${wrong} is ${got[wrong]}, not ${expected[wrong]}`);
}
