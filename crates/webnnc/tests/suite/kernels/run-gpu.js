// Runs the modules that a file lists on Dawn, and prints their outputs.
/* global process */
import { readFileSync } from 'node:fs';
import { create, globals } from 'webgpu';

import { runModule } from './tensors.js';

Object.assign(globalThis, globals);
const gpu = create([]);
const { createBuffer, createShaderModule } = GPUDevice.prototype;

/** The largest buffer of tensors so far. */
let largest = 0;

/** A block starts as NaNs, as after another tensor it might. The record of faults counts on its zeros. */
GPUDevice.prototype.createBuffer = function (descriptor) {
  const buffer = createBuffer.call(this, descriptor);
  if (descriptor.usage & GPUBufferUsage.STORAGE && descriptor.size > 16) {
    largest = Math.max(largest, descriptor.size);
    this.queue.writeBuffer(buffer, 0, new Uint32Array(descriptor.size / 4).fill(0x7fc00001));
  }
  return buffer;
};

async function run(order, { shaders = {}, bindingBytes }) {
  const adapter = await gpu.requestAdapter();
  const { maxStorageBuffersPerShaderStage } = adapter.limits;
  const gpuDevice = await adapter.requestDevice({
    requiredLimits: bindingBytes ? { maxStorageBuffersPerShaderStage } : {},
    requiredFeatures: order.hasFeatures ? ['shader-f16', 'subgroups'] : [],
  });
  Object.defineProperty(globalThis, 'navigator', { value: order.hasFeatures ? { gpu } : {}, configurable: true });
  if (bindingBytes) {
    const sizes = { maxBufferSize: bindingBytes, maxStorageBufferBindingSize: bindingBytes };
    Object.defineProperty(gpuDevice, 'limits', { value: { ...sizes, maxStorageBuffersPerShaderStage } });
  }
  // A variant that failed its check would otherwise pass for right.
  const compiled = new Set();
  GPUDevice.prototype.createShaderModule = function ({ code, label }) {
    if (!bindingBytes && !shaders[code]) throw new Error(`The test does not know the shader ${label}`);
    if (!bindingBytes && compiled.has(code)) throw new Error('The baseline was tried after the variants');
    compiled.add(code);
    return createShaderModule.call(this, { code: shaders[code] ?? code, label });
  };
  return runModule(order, { backend: 'webgpu', gpuDevice }).finally(() => gpuDevice.destroy());
}

const answers = [];
for (const order of JSON.parse(readFileSync(process.argv[2]))) {
  largest = 0;
  const variants = [await run(order, { shaders: order.shaders })];
  // The largest tensors then have two pages.
  if (order.inPages) variants.push(await run(order, { bindingBytes: 2 ** Math.ceil(Math.log2(largest) - 1) }));
  answers.push(variants);
}
process.stdout.write(JSON.stringify(answers), () => process.exit());
