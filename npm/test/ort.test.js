// `webnnc/ort`, behind the alias.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';

import { NonRealTimeVAD } from '@ricky0123/vad-web';

import { BASE, INPUT, assertClose, project, publish, reference, visit } from './support.js';

const FILES = {
  'ort.js': { from: 'pages/ort.js' },
  'main.js': "import { api } from './ort.js';\nglobalThis.api = api;",
  'public/original.bin': { from: 'models/dense.onnx' },
  'public/other/dense.onnx': { from: 'models/external-1/dense.onnx' },
};
const models = {
  '/dense.onnx': '../models/dense.onnx',
  'https://models.invalid/a.onnx': '../models/external-2/dense.onnx',
};
const expected = await reference('models/dense.onnx');

for (const bundler of ['vite', 'vite in development', 'webpack', 'rollup', 'esbuild']) {
  test(`${bundler} finds a model by its URL, and by its stub`, async (t) => {
    const { call, warnings } = await visit(t, (await publish(t, bundler, project(FILES), { models })).url);
    for (const [url, asBytes] of [['/dense.onnx'], [`${BASE}dense.onnx`], ['dense.onnx', true]]) {
      assertClose((await call('run', INPUT, url, { asBytes })).y, expected);
    }
    const other = await call('run', INPUT, 'https://models.invalid/a.onnx');
    assertClose(other.y, await reference('models/external-2/dense.onnx'));
    assert.deepEqual(warnings, []);
  });
}

test("a session has ONNX Runtime's interface", async (t) => {
  const { url } = await publish(t, 'vite', project(FILES), { models });
  const { call, page, warnings } = await visit(t, url);
  const { filled, described, refusals } = await call('run', INPUT, 'original.bin', { asBytes: true, fetches: ['y'] });
  assertClose(filled, expected);
  assert.deepEqual(described, {
    inputNames: ['x'],
    outputNames: ['y', '7'],
    inputMetadata: [{ name: 'x', isTensor: true, type: 'float32', shape: ['batch', 64] }],
    names: ['y'],
    dims: [2, 64],
    isTensor: true,
  });
  assert.match(refusals.join('\n'), /'x' is missing.*\ninvalid input 'z'.*\n.*"x" must be float32, not int32/);

  await assert.rejects(call('run', INPUT, 'other/dense.onnx'), /not been compiled.*models: { "other\/dense.onnx": "/);
  await assert.rejects(call('run', INPUT, 'other/dense.onnx', { asBytes: true }), /bytes has not been.*models: {/);

  await call('run', INPUT, '/dense.onnx', { executionProviders: ['webgl', 'wasm'], enableGraphCapture: true });
  assert.match(warnings.splice(0).join('\n'), /^.*enableGraphCapture is ignored\n.*webgl is ignored.*$/);

  const webnn = { executionProviders: [{ name: 'webnn', deviceType: 'cpu' }], freeDimensionOverrides: { batch: 2 } };
  await page.evaluate(`{
    const { dispatch } = MLContext.prototype;
    MLContext.prototype.dispatch = function (...given) { globalThis.dispatched = true; dispatch.apply(this, given); };
  }`);
  assertClose((await call('run', INPUT, '/dense.onnx', webnn)).y, expected);
  assert.deepEqual([await page.evaluate('globalThis.dispatched'), warnings], [true, []]);

  const firefox = await visit(t, url, 'firefox');
  assertClose((await firefox.call('run', INPUT, '/dense.onnx', webnn)).y, expected);
  assert.match(firefox.warnings.join(), /does not run on WebNN/);
  assertClose((await firefox.call('run', INPUT, '/dense.onnx', { executionProviders: ['webgpu'] })).y, expected);
  assert.match(firefox.warnings.join(), /does not run on WebGPU/);
});

test('tensors stay on the GPU, from the page to a session and from one session to the next', async (t) => {
  const { call, warnings } = await visit(t, (await publish(t, 'esbuild', project(FILES), { models })).url);
  const { once, twice, twiceByCpu, locations } = await call('onGpu', INPUT, '/dense.onnx');
  assertClose(once, expected);
  assertClose(twice, twiceByCpu);
  assert.deepEqual([locations, warnings], [['gpu-buffer', 'GPUBuffer', 'cpu'], []]);
});

test('release lets the runs that have started end', async (t) => {
  const { call, warnings } = await visit(t, (await publish(t, 'esbuild', project(FILES), { models })).url);
  for (const provider of ['webnn', 'wasm']) {
    const { results, late } = await call('releaseEarly', INPUT, '/dense.onnx', { executionProviders: [provider] });
    results.forEach((y) => assertClose(y, expected));
    assert.match(late, /has been released/);
  }
  assert.deepEqual(warnings, []);
});

/** Two stretches of vowels between silences: pulses through three resonators that glide from vowel to vowel. */
function babble() {
  const vowels = [[730, 1090, 2440], [270, 2290, 3010], [570, 840, 2410], [530, 1840, 2480], [300, 870, 2240]];
  const states = [[0, 0], [0, 0], [0, 0]];
  let phase = 0;
  return Array.from({ length: 8 * 16000 }, (_, index) => {
    const [time, syllable] = [index / 16000, index / 4000];
    const loudness = time % 4 > 0.5 && time % 4 < 2 ? Math.sin(Math.PI * (syllable % 1)) ** 0.5 : 0;
    phase = (phase + (125 + 25 * Math.sin(5 * time)) / 16000) % 1;
    const [from, to] = [0, 1].map((next) => vowels[(Math.floor(syllable) + next) % vowels.length]);
    return states.reduce((signal, state, formant) => {
      const frequency = from[formant] + (to[formant] - from[formant]) * (syllable % 1) ** 3;
      const [a, b] = [2 * 0.982 * Math.cos((2 * Math.PI * frequency) / 16000), -(0.982 ** 2)];
      [state[0], state[1]] = [(1 - a - b) * signal + a * state[0] + b * state[1], state[0]];
      return state[0];
    }, 0.15 * loudness * (phase - 0.5));
  });
}

const DETECT = `
import { NonRealTimeVAD } from '@ricky0123/vad-web';
globalThis.api = {
  async detect(samples) {
    const [vad, found] = [await NonRealTimeVAD.new({ modelURL: 'vad/silero.onnx' }), []];
    for await (const { start, end } of vad.run(Float32Array.from(samples), 16000)) found.push([start, end]);
    return found;
  },
};`;

for (const bundler of ['vite', 'vite in development']) {
  test(`with ${bundler}, vad-web finds the speech that it finds on ONNX Runtime Web`, async (t) => {
    const silero = resolve('node_modules/@ricky0123/vad-web/dist/silero_vad_legacy.onnx');
    const [samples, found] = [babble(), []];
    const ortConfig = (ort) => (ort.env.wasm.numThreads = 1);
    const stock = await NonRealTimeVAD.new({ modelURL: silero, modelFetcher: readFileSync, ortConfig });
    for await (const { start, end } of stock.run(Float32Array.from(samples), 16000)) found.push([start, end]);
    assert.equal(found.length, 2);

    const root = project({ 'main.js': DETECT });
    const { call } = await visit(t, (await publish(t, bundler, root, { models: { '/vad/silero.onnx': silero } })).url);
    assert.deepEqual(await call('detect', samples), found);
    if (bundler === 'vite') assert.doesNotMatch(readdirSync(join(root, 'dist/assets')).join(), /ort-wasm/);
  });
}
