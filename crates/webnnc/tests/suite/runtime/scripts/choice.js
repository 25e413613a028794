// Which back end `load` takes.
/* global ML */
import { fails, load, looksUp, mentions, replace, requests, same } from './check.js';

const SIZED = { dims: { n: 100 } };
const ON_WEBNN = { ...SIZED, device: 'cpu' };

/** Checks the back end, and that there is a reason just if `reason` is given. */
async function takes(backend, name, options, reason) {
  const model = await load(name, options);
  same([model.backend, Boolean(model.fallbackReason)], [backend, Boolean(reason)]);
  if (reason) mentions(model.fallbackReason, reason);
  return model;
}

const onAnyDevice = () => replace(ML.prototype, 'createContext', (create) => function () {
  return create.call(this);
});

export async function takesWebnnOnlyOnRequest() {
  onAnyDevice();
  const downloads = requests(/\.bin$/);
  await looksUp(await takes('wasm', 'lookup', SIZED, 'not asked for'));
  await looksUp(await takes('wasm', 'lookup', {}, 'not asked for'));
  same(downloads(), 6);
  await takes('wasm', 'half', {}, 'not asked for');
  for (const device of ['cpu', 'gpu', 'npu']) await looksUp(await takes('webnn', 'lookup', { device }));
  await takes('wasm', 'lookup', { device: 'cpu', dims: { n: 0 } }, '"n"');
}

export async function isExactByDefault() {
  const model = await load('lookup', { dims: { n: 1 } });
  await fails(model.run({ ids: [100] }), 'RangeError', '"embed"', 'index 100');
  for (const use of [() => model.context, () => model.dispatch({}, {})]) {
    await fails(use, "Pass { backend: 'webnn' }, a context or a device to load()");
  }
}

export async function followsAContext() {
  const context = await navigator.ml.createContext();
  for (const name of ['lookup', 'four-bit']) same((await takes('webnn', name, { context })).context === context, true);
}

export async function readsFourBitWeightsOnEither() {
  const models = [await takes('wasm', 'four-bit', {}, 'asked'), await takes('webnn', 'four-bit', { device: 'cpu' })];
  for (const model of models) same((await model.run({ x: new Float32Array(64).fill(1) })).y.data, Array(16).fill(192));
}

export async function sharesAModelThatWebnnCannotHoldWhole() {
  const downloads = requests(/\.bin$/);
  const mixed = await takes('mixed', 'search', { device: 'cpu', dims: { n: 1 } });
  same(downloads(), 1);
  await fails(() => mixed.dispatch({}, {}), 'needs the whole model on WebNN', 'NonZero');
  for (const model of [mixed, await takes('wasm', 'search', {}, 'not asked for')]) {
    const run = (...values) => model.run({ x: { data: Float32Array.from(values), shape: [values.length / 4, 4] } });
    const [one, two, none] = await Promise.all([run(1, -1, 0, 3), run(0, 0, 0, 0, 0, 5, 0, 0), run()]);
    same([one.product.data, one.places.data], [[2, -2, 0, 6], [0n, 0n, 0n, 3n]]);
    same([two.places.data, none.places.shape], [[1n, 1n], [2, 0]]);
  }
}

export async function followsWhatIsAskedFor() {
  await takes('wasm', 'lookup', { ...SIZED, backend: 'wasm' });
  await takes('webnn', 'lookup', { backend: 'webnn' });
  await looksUp(await takes('webnn', 'webnn-only'));
  await looksUp(await takes('wasm', 'wasm-only', SIZED, 'without WebNN'));
  await takes('wasm', 'wide', {}, 'WebNN cannot hold');
  await fails(load('webnn-only', { backend: 'wasm' }), 'no "wasm" back end', '--backend');
  await fails(load('wasm-only', { backend: 'webnn' }), 'no "webnn" back end', '--backend');
  await fails(load('lookup', { backend: 'webgl' }), 'TypeError', 'webgl');
  await fails(load('lookup', { device: 'tpu' }), 'TypeError', 'tpu');
}

export async function doesWithoutWebnn() {
  replace(ML.prototype, 'createContext', () => () => Promise.reject(new Error('not built in')));
  const downloads = requests(/\.bin$/);
  await looksUp(await takes('wasm', 'lookup', ON_WEBNN, 'not built in'));
  same(downloads(), 3);
  replace(navigator, 'ml', () => undefined);
  await looksUp(await takes('wasm', 'lookup', ON_WEBNN, 'no WebNN'));
  await fails(load('lookup', { backend: 'webnn' }), 'no WebNN', 'chrome://flags');
  await fails(load('no-kernels'), 'Cannot load', 'wasm-', 'no WebNN');
}

export async function doesWithoutWebAssembly() {
  await looksUp(await takes('webnn', 'no-kernels', {}, 'Cannot load'));
  await fails(load('no-kernels', { backend: 'wasm' }), 'Cannot load', 'wasm-');
  replace(globalThis, 'WebAssembly', () => undefined);
  await looksUp(await takes('webgpu', 'lookup', {}, 'no WebAssembly'));
  replace(navigator, 'gpu', () => undefined);
  await looksUp(await takes('webnn', 'lookup', {}, 'no WebAssembly'));
  await fails(load('wide'), 'no WebAssembly', 'WebNN cannot hold');
}

export async function takesOverFromARefusal() {
  const model = await takes('webnn', 'lookup', { device: 'cpu', dims: { n: 1 } });
  let attempts = 0;
  replace(MLGraphBuilder.prototype, 'build', () => async () => {
    attempts++;
    throw new TypeError('too large');
  });
  await looksUp(model);
  await looksUp(model);
  same(attempts, 1);
  await looksUp(await takes('wasm', 'lookup', ON_WEBNN, 'too large'));
}
