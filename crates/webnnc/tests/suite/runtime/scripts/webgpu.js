// What only WebGPU does.
import { fails, floats, load, looksUp, multiplies, replace, same, spy, until } from './check.js';

const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;

/** It has no optional feature, and the default limits. */
const plainDevice = async () => (await navigator.gpu.requestAdapter()).requestDevice();

function bufferOf(device, data, usage = STORAGE | COPY_SRC) {
  const buffer = device.createBuffer({ size: data.byteLength, usage: usage | COPY_DST });
  device.queue.writeBuffer(buffer, 0, data);
  return buffer;
}

async function contentsOf(device, buffer, size) {
  const readable = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, readable, 0, size);
  device.queue.submit([encoder.finish()]);
  await readable.mapAsync(GPUMapMode.READ);
  return readable.getMappedRange();
}

export async function takesAndGivesThePagesBuffers() {
  const gpuDevice = await plainDevice();
  const model = await load('pair', { backend: 'auto', gpuDevice });
  same([model.backend, model.gpuDevice === gpuDevice], ['webgpu', true]);
  const a = { buffer: bufferOf(gpuDevice, Float32Array.of(1, 2, 3)), shape: [3] };
  const { sum, negated } = await model.run({ a, b: floats(10), c: a }, { keep: ['sum'] });
  same([new Float32Array(await contentsOf(gpuDevice, sum.buffer, 12)), negated.data], [[11, 12, 13], [-1, -2, -3]]);

  const run = (given) => model.run({ a: given, b: floats(1), c: floats(1) });
  await fails(run({ ...a, shape: [4] }), 'RangeError', '"a" has 12 bytes', 'needs 16');
  await fails(run({ buffer: bufferOf(gpuDevice, Float32Array.of(1), COPY_SRC), shape: [1] }), 'TypeError', 'STORAGE');
  await fails((await load('pair', { backend: 'wasm' })).run({ a, b: a, c: a }), 'TypeError', '"a" is a GPUBuffer');

  model.dispose();
  await fails(() => model.run({}), 'disposed');
  same(new Float32Array(await contentsOf(gpuDevice, a.buffer, 4)), [1]);
}

export async function takesAnotherModelsResultWhereItLies() {
  const gpuDevice = await plainDevice();
  const first = await load('pair', { gpuDevice });
  const second = await load('pair', { gpuDevice });
  const negate = async (model, c, keep) => (await model.run({ a: floats(1), b: floats(1), c }, { keep })).negated;
  const kept = await negate(first, floats(1, 2, 3), ['negated']);
  const reads = spy(GPUBuffer.prototype, 'mapAsync');
  const runs = [negate(second, floats(9)), negate(second, kept)];
  kept.dispose();
  runs.push(negate(first, floats(4, 5, 6)));
  first.dispose();
  same((await Promise.all(runs)).map(({ data }) => data), [[-9], [1, 2, 3], [-4, -5, -6]]);
  same(reads.length, 3);
}

export async function aDestroyedBufferFailsOnlyItsRun() {
  const model = await load('pair');
  const buffer = bufferOf(model.gpuDevice, Float32Array.of(1));
  buffer.destroy();
  await fails(model.run({ a: { buffer, shape: [1] }, b: floats(1), c: floats(1) }), 'destroyed');
  same((await model.run({ a: floats(1), b: floats(2), c: floats(1) })).sum.data, [3]);
}

export async function aRunAtKnownSizesMakesNothingAndWaitsOnce() {
  const model = await load('lookup');
  const pipelines = ['', 'Async'].map((ending) => spy(GPUDevice.prototype, `createComputePipeline${ending}`));
  const other = () => model.run({ ids: { data: [1, 2, 3], shape: [3] } });
  await looksUp(model);
  await other();
  await looksUp(model);
  const made = ['createBuffer', 'createBindGroup'].map((name) => spy(GPUDevice.prototype, name));
  const reads = spy(GPUBuffer.prototype, 'mapAsync');
  await other();
  await looksUp(model);
  same([...pipelines, ...made, reads].map(({ length }) => length), [0, 0, 0, 0, 2]);
}

export async function takesATensorLargerThanABinding() {
  const gpuDevice = await plainDevice();
  const length = gpuDevice.limits.maxStorageBufferBindingSize / 4 + 1001;
  const data = new Float32Array(length).map((_, at) => at % 1021);
  const model = await load('pair', { gpuDevice });
  const { negated } = await model.run({ a: floats(1), b: floats(1), c: { data, shape: [length] } });
  same(negated.data.findIndex((value, at) => value !== -data[at]), -1);
  gpuDevice.destroy();
}

export async function cutsLongWorkIntoSubmissions() {
  const model = await load('product');
  // The work itself would take a software adapter minutes.
  const groups = [[]];
  replace(GPUComputePassEncoder.prototype, 'dispatchWorkgroups', () => (count) => groups.at(-1).push(count));
  replace(GPUQueue.prototype, 'submit', (submit) => function (commands) {
    groups.push([]);
    submit.call(this, commands);
  });
  const square = { data: new Float32Array(2048 * 2048), shape: [2048, 2048] };
  await model.run({ a: square, b: square });
  same(groups.filter(({ length }) => length), Array(4).fill([1024]));
}

export async function givesItsMemoryBack() {
  const gpuDevice = await plainDevice();
  const made = new Set();
  replace(GPUDevice.prototype, 'createBuffer', (create) => function (descriptor) {
    const buffer = create.call(this, descriptor);
    made.add(buffer);
    return buffer;
  });
  replace(GPUBuffer.prototype, 'destroy', (destroy) => function () {
    made.delete(this);
    destroy.call(this);
  });
  const model = await load('lookup', { gpuDevice });
  for (let count = 1; count < 5000; count = Math.ceil(count * 1.1)) {
    await model.run({ ids: { data: new BigInt64Array(count), shape: [count] } });
  }
  // The rows of the last run, and their copy to read, take 2.5 MB. All the runs' take 14 MB.
  same([...made].reduce((bytes, { size }) => bytes + size, 0) < 7e6, true);
  const { rows } = await model.run({ ids: { data: [7], shape: [1] } }, { keep: ['rows'] });
  const read = rows.read();
  model.dispose();
  same((await read)[0], 7);
  await until(() => !made.size);
}

export async function leavesToWebAssemblyWhatItHasNoKernelFor() {
  const detector = await load('detector');
  const boxes = Float32Array.of(0, 0, 1, 1, 2, 2, 3, 3);
  const x = { buffer: bufferOf(detector.gpuDevice, Float32Array.of(0.75, 0.25)) };
  const { kept, scores } = await detector.run({ boxes, x });
  same([detector.backend, kept.data, scores.data], ['mixed', [0n, 0n, 1n], [0.25, 0.75]]);
  const double = await load('double');
  same([double.backend, (await double.run({ x: Float64Array.of(0.2) })).y.data], ['mixed', [0.2 + 0.1]]);
}

export async function readsSizesFromValues() {
  const model = await load('search');
  const { places } = await model.run({ x: { data: Float32Array.of(1, -1, 0, 3), shape: [1, 4] } });
  same([model.backend, places.data], ['webgpu', [0n, 0n, 0n, 3n]]);
}

export async function aLostDeviceIsAnErrorIfWebgpuWasAskedFor() {
  const model = await load('product');
  const pending = multiplies(model);
  model.gpuDevice.destroy();
  await fails(pending, 'device was lost');
  await fails(multiplies(model), 'device was lost');
}

export async function runsAloneInAModuleAndInAWorker() {
  await looksUp(await load('webgpu-only', { backend: 'auto' }));
  const worker = new Worker(new URL('gpu-worker.js', import.meta.url), { type: 'module' });
  const { data } = await new Promise((resolve) => (worker.onmessage = resolve));
  worker.terminate();
  same(data, 'right');
}
