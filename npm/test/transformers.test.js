// Transformers.js on the adapter, against itself on ONNX Runtime.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { test } from 'node:test';

import { ISOLATION, POLICY } from './browsers.js';
import { api as stock } from './pages/library.js';
import { BUNDLERS, assertClose, download, project, publish, visit } from './support.js';

const FILES = {
  'library.js': { from: 'pages/library.js' },
  'main.js': "import { api } from './library.js';\nglobalThis.api = api;",
};
const DECODER = { 'test/decoder': { from: '../models/decoder', dtype: 'fp32' } };
const MINILM = 'Xenova/all-MiniLM-L6-v2';

const expected = await stock.generate(resolve('models/decoder'));

for (const bundler of ['vite', 'vite in development', 'webpack in development', 'esbuild']) {
  // webpack's development build evaluates text.
  const headers = { ...ISOLATION, ...(bundler === 'vite' && POLICY) };
  test(`with ${bundler}, a decoder generates, samples, and keeps its cache in place`, async (t) => {
    const { url } = await publish(t, bundler, project(FILES), { transformers: DECODER }, headers);
    const { call, warnings } = await visit(t, url);
    const { tokens, keys, location } = await call('generate', 'test/decoder');
    assert.deepEqual([tokens, location], [expected.tokens, 'gpu-buffer']);
    assertClose(keys, expected.keys);
    assert.deepEqual(warnings, []);
  });
}

test("in a Worker, the library's own operators give ONNX Runtime's results", async (t) => {
  const root = project({
    ...FILES,
    'worker.js': "import { api } from './library.js';\napi.operators().then((results) => postMessage(results));",
    'main.js': `globalThis.api = { operators: () => new Promise((resolve) => {
      new Worker(new URL('./worker.js', import.meta.url), { type: 'module' }).onmessage = ({ data }) => resolve(data);
    }) };`,
  });
  const { call } = await visit(t, (await publish(t, 'vite', root, { transformers: DECODER })).url);
  const [got, wanted] = [await call('operators'), await stock.operators()];
  assert.deepEqual(got.map(({ dims }) => dims), wanted.map(({ dims }) => dims));
  wanted.forEach(({ data }, index) => assertClose(got[index].data, data));
});

test('a pipeline runs a repository of the hub, on the device that it asks for', async (t) => {
  const root = project(FILES);
  const { url } = await publish(t, 'vite', root, { transformers: { [MINILM]: { dtype: 'fp32' }, ...DECODER } });
  assert.doesNotMatch(readdirSync(join(root, 'dist'), { recursive: true }).join(), /ort-wasm|\.onnx/);
  const folder = dirname(download(`hf:${MINILM}/config.json`));
  const wanted = await stock.embed(folder, { dtype: 'fp32' });

  const { call, warnings } = await visit(t, url);
  for (const [device, backend] of [[undefined, 'wasm'], ['webnn-cpu', 'webnn'], ['webgpu', 'webgpu']]) {
    const got = await call('embed', MINILM, { dtype: 'fp32', device });
    assertClose(got.data, wanted.data, 1e-3);
    assert.deepEqual([got.dims, got.backend], [wanted.dims, backend]);
    const [progress, done] = got.events.filter(({ file }) => file === 'onnx/model.onnx').slice(-2);
    assert.deepEqual([progress.loaded, done.status], [progress.total, 'done']);
    assert.ok(progress.total > 80e6);
  }
  const firefox = await visit(t, url, 'firefox');
  assertClose((await firefox.call('embed', MINILM, { dtype: 'fp32' })).data, wanted.data, 1e-3);

  assert.deepEqual((await call('generate', 'test/decoder', { device: 'webnn-cpu' })).tokens, expected.tokens);
  assert.match(warnings.join(), /a decoder runs on WebAssembly/);
  const copied = await call('generate', 'test/decoder', { session_options: { preferredOutputLocation: 'cpu' } });
  assert.deepEqual([copied.tokens, copied.location], [expected.tokens, 'cpu']);
  await assert.rejects(call('embed', MINILM, { dtype: 'q4' }), /not been compiled.*v2": { dtype: \["fp32", "q4"\] }/);
});

test("a page that gets another device's default dtype is told the line to add, and that line works", async (t) => {
  const root = project({
    ...FILES,
    decoder: { from: 'models/decoder' },
    'decoder/onnx/model_quantized.onnx': { from: 'models/decoder/onnx/model.onnx' },
  });
  const generateWith = async (dtype, device) => {
    const transformers = { 'test/decoder': { from: 'decoder', dtype } };
    const { url } = await publish(t, 'esbuild', root, { transformers }, { ...ISOLATION, ...POLICY });
    return (await visit(t, url)).call('generate', 'test/decoder', { device, dtype: null });
  };
  const advice = /q8 only on the device wasm.*decoder": { dtype: \["q8", "fp32"\] }.*call the option dtype: "q8"/;
  await assert.rejects(generateWith(undefined, 'webgpu'), advice);
  for (const device of ['webgpu', 'wasm']) {
    assert.deepEqual((await generateWith(['q8', 'fp32'], device)).tokens, expected.tokens);
  }
});

test('a page gets the revision that it names, or an error', async (t) => {
  const transformers = { ...DECODER, 'test/second': { ...DECODER['test/decoder'], revision: 'v2' } };
  const { call } = await visit(t, (await publish(t, 'esbuild', project(FILES), { transformers })).url);
  const generate = (name, revision) => call('generate', name, { revision });
  assert.deepEqual((await generate('test/second', 'v2')).tokens, expected.tokens);
  await assert.rejects(generate('test/second', 'v3'), /v3 of test\/second has not been compiled, only v2/);
  await assert.rejects(generate('test/decoder', 'v2'), /only main.*"test\/decoder": { revision: "v2" }/);

  const missing = { transformers: { [MINILM]: { revision: 'no-such-revision' } } };
  await assert.rejects(BUNDLERS.esbuild(project(FILES), missing), /no-such-revision/);
});

test('a build fails clearly on a repository or a library that it cannot use', async () => {
  const build = (repository) => BUNDLERS.esbuild(project(FILES), { transformers: { 'test/decoder': repository } });
  await assert.rejects(build({ from: '../models/decoder' }), /no onnx\/model_quantized.onnx. Set dtype to fp32/);
  await assert.rejects(build({ from: 'nowhere' }), /There is no folder .*nowhere/);
  await assert.rejects(build({ from: '../models' }), /has no config.json/);

  const script = 'node_modules/@huggingface/transformers/dist/transformers.web.js';
  const later = readFileSync(script, 'utf8').replace(/VERSION = "[\d.]+"/, 'VERSION = "5.0.0"');
  const root = project({ [script]: later, 'main.js': `import './${script}';` });
  await assert.rejects(BUNDLERS.esbuild(root, { transformers: DECODER }), /needs .* 3.0 to 4.3.* version 5.0.0/);
});
