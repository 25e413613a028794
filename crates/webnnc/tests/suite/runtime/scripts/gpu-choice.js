// When `auto` takes WebGPU, and how it leaves it.
import { fails, floats, load, looksUp, mentions, multiplies, replace, requests, same } from './check.js';

const LARGE = { dims: { n: 1024, k: 1024, m: 1024 } };

/** Makes the software adapter pass for a GPU. */
const withHardware = () => replace(navigator.gpu, 'requestAdapter', (request) => async (options) =>
  Object.defineProperty(await request.call(navigator.gpu, options), 'info', { value: { isFallbackAdapter: false } }));

const withoutWebnn = () => replace(navigator, 'ml', () => undefined);

async function takes(backend, name, options, reason = '') {
  const model = await load(name, options);
  same(model.backend, backend);
  mentions(model.fallbackReason, reason);
  return model;
}

/** Makes each new buffer of at least this size fail, as a GPU that is full does. */
function withoutMemoryFor(size) {
  let hasFailed = false;
  replace(GPUDevice.prototype, 'createBuffer', (create) => function (descriptor) {
    hasFailed ||= descriptor.size >= size && Boolean(descriptor.usage & GPUBufferUsage.STORAGE);
    return create.call(this, descriptor);
  });
  // The scope for memory is the innermost.
  replace(GPUDevice.prototype, 'popErrorScope', (pop) => function () {
    const outcome = pop.call(this);
    if (!hasFailed) return outcome;
    hasFailed = false;
    return Promise.resolve(new GPUOutOfMemoryError('no room'));
  });
}

export async function passesOverASoftwareAdapterAndDownloadsOnce() {
  const downloads = requests(/\.bin$/);
  await takes('wasm', 'product', LARGE, 'software');
  await takes('wasm', 'lookup', { dims: { n: 1e7 } }, 'software');
  same(downloads(), 3);
}

export async function takesAGpuWhereARunRepaysTheTrip() {
  withHardware();
  await multiplies(await takes('webgpu', 'product', LARGE));
  await takes('wasm', 'product', { dims: { n: 8, k: 8, m: 8 } }, 'too little work');
  await takes('wasm', 'half', {}, 'too little work');
  await takes('wasm', 'product', { ...LARGE, backend: 'wasm' });
  withoutWebnn();
  await takes('wasm', 'product', { ...LARGE, device: 'cpu' }, 'CPU was asked for');
}

export async function takesAnyAdapterForTheDeviceGpu() {
  withoutWebnn();
  await looksUp(await takes('webgpu', 'lookup', { device: 'gpu' }, 'no WebNN'));
  const tiny = await takes('wasm', 'tiny', { device: 'gpu' }, 'subnormal');
  same((await tiny.run({ x: Float32Array.of(0) })).y.data, [Math.fround(1e-40)]);
  replace(navigator.gpu, 'requestAdapter', () => async () => null);
  await takes('wasm', 'lookup', { device: 'gpu' }, 'no WebGPU adapter');
  await fails(load('lookup', { backend: 'webgpu' }), 'no WebGPU adapter');
}

export async function refusesAGpuThatGivesWrongResults() {
  withoutWebnn();
  replace(GPUDevice.prototype, 'createShaderModule', (create) => function ({ code }) {
    return create.call(this, { code: code.replace('[3][across]', '[2][across]') });
  });
  await multiplies(await takes('wasm', 'product', { device: 'gpu' }, 'wrong results for the kernel product'));
  await fails(load('product', { backend: 'webgpu' }), 'wrong results for the kernel product');
}

export async function refusesAGpuThatCannotCompileAShader() {
  withoutWebnn();
  replace(GPUDevice.prototype, 'createShaderModule', (create) => function ({ code }) {
    return create.call(this, { code: `${code} nonsense` });
  });
  await looksUp(await takes('wasm', 'lookup', { device: 'gpu' }, 'nonsense'));
}

export async function doesWithoutAGpuThatIsFull() {
  withoutWebnn();
  const model = await takes('webgpu', 'product', { device: 'gpu' });
  withoutMemoryFor(20_000);
  await multiplies(model);
  const one = { data: Float32Array.of(3), shape: [1, 1] };
  same([model.backend, (await model.run({ a: one, b: one })).y.data], ['webgpu', [9]]);
  await looksUp(await takes('wasm', 'lookup', { device: 'gpu' }, 'out of memory'));
  await fails(load('lookup', { backend: 'webgpu' }), 'out of memory');
}

export async function aLostDeviceCostsOnlyTime() {
  withoutWebnn();
  const model = await takes('webgpu', 'lookup', { device: 'gpu' });
  const { negated } = await model.run({ ids: { data: [0], shape: [1] } }, { keep: ['negated'] });
  const pending = [looksUp(model), looksUp(model)];
  const needsKept = fails(model.run({ ids: negated }), 'device was lost');
  model.gpuDevice.destroy();
  await Promise.all([...pending, needsKept]);
  same([model.backend, model.gpuDevice], ['wasm', undefined]);
  mentions(model.fallbackReason, 'device was lost');
  await fails(negated.read(), 'device was lost');
  negated.dispose();
  const kept = (await model.run({ ids: { data: [-4], shape: [1] } }, { keep: ['negated'] })).negated;
  const runs = [model.resize({ n: 1 }), model.run({ ids: kept }, { signal: AbortSignal.timeout(60_000) })];
  same((await Promise.all(runs))[1].rows.data[0], 4);
}

export async function stateThatIsLostIsAnErrorUntilAReset() {
  withoutWebnn();
  const model = await takes('webgpu', 'counter', { device: 'gpu' });
  const add = async (value) => (await model.run({ x: floats(value) })).y.data[0];
  same([await add(1), await add(2)], [1, 3]);
  model.gpuDevice.destroy();
  for (let run = 0; run < 2; run++) await fails(add(1), 'device was lost', 'state', 'reset()');
  model.reset();
  same([await add(5), await add(1), model.backend], [5, 6, 'wasm']);
}
