// Making small sites with each bundler, and visiting them.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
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

const pluginOf = async (bundler, options) => (options ? [(await import(`webnnc/${bundler}`)).default(options)] : []);

const viteConfig = async (root, options) =>
  ({ root, base: BASE, logLevel: 'silent', cacheDir: 'node_modules/.vite', plugins: await pluginOf('vite', options) });

async function webpack(root, options, mode) {
  const { default: build } = await import('webpack');
  const plugins = await pluginOf('webpack', options);
  const output = { path: join(root, 'dist'), publicPath: BASE };
  const config = { context: root, entry: './main.js', mode, output, plugins, performance: false };
  const stats = await promisify(build)(config);
  if (stats.hasErrors() || stats.hasWarnings()) throw new Error(stats.toString('errors-warnings'));
}

/** Each writes ROOT/dist. Without `options`, it has no plugin. */
export const BUNDLERS = {
  vite: async (root, options) => (await import('vite')).build(await viteConfig(root, options)),
  webpack: (root, options) => webpack(root, options, 'production'),
  'webpack in development': (root, options) => webpack(root, options, 'development'),
  async rollup(root, options) {
    // Rollup has no root of its own.
    const home = process.cwd();
    const { default: plugin } = await import('webnnc/rollup');
    process.chdir(root);
    const plugins = plugin(options);
    process.chdir(home);
    const bundle = await (await import('rollup')).rollup({ input: join(root, 'main.js'), plugins });
    await bundle.write({ dir: join(root, 'dist') });
  },
  async esbuild(root, options) {
    const [{ build }, plugins] = [await import('esbuild'), await pluginOf('esbuild', options)];
    const settings = { bundle: true, format: 'esm', splitting: true, logLevel: 'silent' };
    await build({ ...settings, absWorkingDir: root, entryPoints: ['main.js'], outdir: 'dist', plugins });
  },
};

export async function viteServer(test, root, options) {
  const config = { ...(await viteConfig(root, options)), server: { host: '127.0.0.1', port: 0 } };
  const server = await (await (await import('vite')).createServer(config)).listen();
  test.after(() => server.close());
  return { url: server.resolvedUrls.local[0] };
}

/** Builds a project and serves it. */
export async function publish(test, bundler, root, options) {
  if (bundler === 'vite in development') return viteServer(test, root, options);
  await BUNDLERS[bundler](root, options);
  if (bundler !== 'vite') writeFileSync(join(root, 'dist/index.html'), HTML);
  return serve(test, join(root, 'dist'));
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
