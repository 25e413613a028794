// The shaders that a module makes on this browser's adapter.
import { loadModule } from './case.js';

export default async function shaders() {
  /** @type {GPUShaderModuleDescriptor[]} */
  const made = [];
  const { createShaderModule } = GPUDevice.prototype;
  GPUDevice.prototype.createShaderModule = function (/** @type {GPUShaderModuleDescriptor} */ descriptor) {
    made.push(descriptor);
    return createShaderModule.call(this, descriptor);
  };
  await loadModule('webgpu');
  return made;
}
