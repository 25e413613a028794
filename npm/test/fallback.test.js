// Moving an app one model at a time.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { test } from 'node:test';

import { api as stock } from './pages/library.js';
import { BUNDLERS, INPUT, assertClose, project, publish, reference, serve, visit } from './support.js';

const RUNTIME_FILES = 'node_modules/onnxruntime-web/dist';
const SHARING = { 'Access-Control-Allow-Origin': '*' };

const UPLOADING = `import * as ort from 'onnxruntime-web/wasm';
  globalThis.api = {
    async run(input, model, wasmPaths) {
      Object.assign(ort.env.wasm, { wasmPaths, numThreads: 1 });
      const session = await ort.InferenceSession.create(Array.isArray(model) ? Uint8Array.from(model) : model);
      const x = new ort.Tensor('float32', input, [2, 64]);
      const filled = new ort.Tensor(new Float32Array(128), [2, 64]);
      const { y } = await session.run({ x });
      await session.run({ x }, { y: filled });
      const { inputNames } = session;
      await session.release();
      return { y: [...y.data], filled: [...filled.data], isTensor: y instanceof ort.Tensor, inputNames };
    },
  };`;

const models = { '/listed.onnx': '../models/external-1/dense.onnx' };
const upload = [...readFileSync('models/dense.onnx')];

for (const bundler of ['vite', 'vite in development', 'webpack in development', 'rollup', 'esbuild']) {
  test(`with ${bundler}, a compiled model and an uploaded one run side by side`, async (t) => {
    const runtime = await serve(t, RUNTIME_FILES, SHARING);
    const { url } = await publish(t, bundler, project({ 'main.js': UPLOADING }), { models, fallback: true });
    const { call, page } = await visit(t, url);
    const fetchedBytes = () => page.evaluate(() =>
      performance.getEntriesByType('resource').reduce((total, entry) => total + entry.decodedBodySize, 0));

    const listed = await call('run', INPUT, '/listed.onnx', runtime.url);
    assertClose(listed.y, await reference('models/external-1/dense.onnx'));
    assert.deepEqual(runtime.requests, []);
    const before = await fetchedBytes();

    const { y, filled, isTensor, inputNames } = await call('run', INPUT, upload, runtime.url);
    for (const got of [y, filled]) assertClose(got, await reference('models/dense.onnx'));
    assert.deepEqual([isTensor, inputNames], [true, ['x']]);
    assert.match(runtime.requests.join(), /ort-wasm-simd-threaded\.wasm/);
    assert.ok((await fetchedBytes()) - before > 40_000, "the runtime's script came with the page");
    assert.deepEqual((await call('run', INPUT, '/listed.onnx', runtime.url)).y, listed.y);
  });
}

test('without the option, the error names it', async (t) => {
  const { call } = await visit(t, (await publish(t, 'esbuild', project({ 'main.js': UPLOADING }), { models })).url);
  await assert.rejects(call('run', INPUT, upload), /has not been compiled.*fallback: true/);
});

test('Transformers.js runs a repository that is not listed on ONNX Runtime Web', async (t) => {
  const runtime = await serve(t, RUNTIME_FILES, SHARING);
  const hub = await serve(t, 'models', SHARING);
  const main = `import { env } from '@huggingface/transformers';
    import { api } from './library.js';
    Object.assign(env, { remoteHost: '${hub.url}', remotePathTemplate: '{model}/', useBrowserCache: false });
    Object.assign(env.backends.onnx.wasm, { wasmPaths: '${runtime.url}', numThreads: 1 });
    globalThis.api = api;`;
  const root = project({ 'library.js': { from: 'pages/library.js' }, 'main.js': main });
  const transformers = { 'test/decoder': { from: '../models/decoder', dtype: 'fp32' } };
  const { call } = await visit(t, (await publish(t, 'esbuild', root, { transformers, fallback: true })).url);
  const { tokens } = await stock.generate(resolve('models/decoder'));
  assert.deepEqual((await call('generate', 'test/decoder')).tokens, tokens);
  assert.deepEqual([...runtime.requests, ...hub.requests], []);
  for (const device of ['wasm', 'webgpu']) {
    assert.deepEqual((await call('generate', 'decoder', { device })).tokens, tokens);
  }
  assert.match(runtime.requests.join(), /ort-wasm.*\.wasm/);
});

test('a build that still holds ONNX Runtime Web says so', async () => {
  const byPath = `import * as ort from '../${RUNTIME_FILES}/ort.wasm.bundle.min.mjs';\nconsole.log(ort);`;
  for (const bundler of ['vite', 'webpack in development', 'rollup', 'esbuild']) {
    const warnings = await BUNDLERS[bundler](project({ 'main.js': byPath }), { models });
    assert.match(warnings.join(), /still holds ONNX Runtime Web, in .*fallback: true/, bundler);
  }
  const library = project({ 'main.js': "export { pipeline } from '@huggingface/transformers';" });
  const [warning] = await BUNDLERS.esbuild(library, { models });
  assert.match(warning, /name its repositories in the option transformers/);
});
