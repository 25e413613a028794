// Importing an ONNX file.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { test } from 'node:test';

import { ISOLATION } from './browsers.js';
import { BUNDLERS, INPUT, assertClose, project, publish, reference, visit, viteServer } from './support.js';

const MAIN = `import { runDense } from './dense.js';
import { load } from './source.js';
globalThis.api = { inPage: (...given) => runDense(load, ...given) };`;

const NAME = "a model's name.onnx";
const FILES = {
  '.': { from: 'pages' },
  [NAME]: { from: 'models/dense.onnx' },
  'source.js': `export { load } from ${JSON.stringify(`./${NAME}`)};`,
};
const EXTERNAL = {
  ...FILES,
  models: { from: 'models/external-1' },
  'source.js': "export * from './models/dense.onnx';",
};

for (const bundler of ['vite', 'vite in development', 'webpack', 'rollup', 'esbuild']) {
  // Rollup and esbuild do not bundle a page's own Workers.
  const hasWorkers = !['rollup', 'esbuild'].includes(bundler);
  const files = { ...FILES, ...(!hasWorkers && { 'main.js': MAIN }) };

  test(`${bundler} compiles an imported model, with options`, async (t) => {
    const { url } = await publish(t, bundler, project(files), { compile: { overrideDim: { batch: 2 } } });
    const [{ call }, expected] = [await visit(t, url), await reference('models/dense.onnx')];
    for (const place of hasWorkers ? ['inPage', 'inWorker'] : ['inPage']) {
      const usual = await call(place, INPUT);
      const onDevice = await call(place, INPUT, { device: 'cpu' });
      [usual, onDevice].forEach(({ y }) => assertClose(y, expected));
      assert.ok(usual.workers > 0);
      assert.deepEqual([usual.backend, onDevice.backend], ['wasm', 'webnn']);
      assert.deepEqual(usual.shape, [2, 64]);
    }
  });

  if (Object.hasOwn(BUNDLERS, bundler)) {
    test(`${bundler} fails with the compiler's error`, async () => {
      const root = project({ ...files, [NAME]: { from: 'models/blocked.onnx' } });
      await assert.rejects(BUNDLERS[bundler](root, {}), /no operator "Frobnicate"[^]*help:/);
    });
  }
}

test('a model is compiled again only when its content or its options change', async (t) => {
  const [root, info] = [project({ ...EXTERNAL, 'main.js': MAIN }), t.mock.method(console, 'info', () => {})];
  const compiles = async (compile) => {
    info.mock.resetCalls();
    await BUNDLERS.esbuild(root, { cacheDir: 'cache', compile });
    return info.mock.calls.some((call) => call.arguments[0].includes('compiling'));
  };
  assert.equal(await compiles(), true);
  utimesSync(join(root, 'models/dense.onnx'), 1, 1);
  assert.equal(await compiles(), false);
  cpSync('models/external-2/dense.onnx_data', join(root, 'models/dense.onnx_data'));
  assert.equal(await compiles(), true);
  const modules = readdirSync(join(root, 'cache'), { recursive: true }).filter((name) => name.endsWith('model.js'));
  assert.equal(modules.length, 1);
  assert.equal(await compiles((file) => file.endsWith('/dense.onnx') && { outputs: ['y'] }), true);
  await assert.rejects(compiles({ overideDim: { batch: 1 } }), /--override-dim/);
  await assert.rejects(BUNDLERS.esbuild(root, { model: {} }), /no option "model"/);
});

test("Vite's server follows changes, shows errors in its overlay, and can isolate the page", async (t) => {
  const root = project(EXTERNAL);
  const { page, call } = await visit(t, (await viteServer(t, root, { crossOriginIsolated: true })).url);
  assert.equal(await page.evaluate('crossOriginIsolated'), true);
  assertClose((await call('inPage', INPUT)).y, await reference('models/external-1/dense.onnx'));

  const reloaded = page.waitForNavigation({ timeout: 120_000 });
  cpSync('models/external-2/dense.onnx_data', join(root, 'models/dense.onnx_data'));
  await reloaded;
  assertClose((await call('inPage', INPUT)).y, await reference('models/external-2/dense.onnx'));

  cpSync('models/blocked.onnx', join(root, 'models/dense.onnx'));
  const overlay = await page.waitForSelector('vite-error-overlay', { timeout: 120_000 });
  assert.match(await overlay.evaluate((element) => element.shadowRoot.textContent), /no operator "Frobnicate"/);
});

test('webpack watches a model, leaves its URL alone, and takes the plugin from require()', async () => {
  const require = createRequire(import.meta.url);
  const root = project({
    ...EXTERNAL,
    'main.js': `export * from './source.js';\nconsole.log(new URL('./models/dense.onnx', import.meta.url));`,
  });
  const plugins = [require('webnnc/webpack')({ crossOriginIsolated: true })];
  const config = { context: root, entry: './main.js', mode: 'none', output: { path: join(root, 'dist') }, plugins };
  const compiler = require('webpack')({ ...config, devServer: { headers: { Own: '1' } } });
  const { compilation } = await new Promise((resolve) => compiler.run((_, stats) => resolve(stats)));
  assert.ok(compilation.fileDependencies.has(join(root, 'models/dense.onnx_data')));
  const copy = Object.keys(compilation.assets).find((name) => name.endsWith('.onnx'));
  assert.deepEqual(readFileSync(join(root, 'dist', copy)), readFileSync('models/external-1/dense.onnx'));
  assert.deepEqual(compiler.options.devServer.headers, { ...ISOLATION, Own: '1' });
});

test("a model, the plugins and the adapter have types, and the user's own are kept", async () => {
  const root = project({
    ...EXTERNAL,
    'main.js': MAIN,
    'caller.ts': `
      import esbuild from 'webnnc/esbuild';
      import { InferenceSession, Tensor } from 'webnnc/ort';
      import rollup from 'webnnc/rollup';
      import vite from 'webnnc/vite';
      import webpack from 'webnnc/webpack';
      import { load } from './models/dense.onnx';

      const model = await load({ dims: { batch: 1 } });
      export const y: Float32Array = (await model.run({ x: new Float32Array(64) })).y.data;
      export const tensor: MLTensor = await model.context.createTensor({ dataType: 'float32', shape: [1] });
      await (await InferenceSession.create('/a.onnx')).run({ x: new Tensor('float32', y) });
      export const config: import('vite').UserConfig = { plugins: [vite({ transformers: { b: { dtype: 'q4' } } })] };
      export const names: unknown[] = [esbuild().name, rollup()[0].name, webpack().apply];
      // @ts-expect-error: the model has no such input
      await model.run({ z: y });
      // @ts-expect-error: there is no such back end
      vite({ compile: { backend: 'cuda' } });`,
  });
  await BUNDLERS.esbuild(root, {});
  const flags = '--noEmit --strict --skipLibCheck --target esnext --module preserve'.split(' ');
  const checked = spawnSync('node_modules/.bin/tsc', [...flags, join(root, 'caller.ts')], { encoding: 'utf8' });
  assert.equal(checked.status, 0, checked.stdout);

  writeFileSync(join(root, 'models/dense.onnx.d.ts'), '// Mine');
  await BUNDLERS.esbuild(root, {});
  assert.equal(readFileSync(join(root, 'models/dense.onnx.d.ts'), 'utf8'), '// Mine');
});
