// Pictures that become inputs without leaving the GPU. Only a module with such an input has this.
import { COPY_SOURCE, COPY_TARGET, STORAGE, UNIFORM } from './gpu.js';

/** A texture that an image is copied to, and that a shader reads. */
const PICTURE_USAGE = 2 | 4 | 16;

/** The side of a group in `picture.wgsl`, and the size of its arguments. */
const GROUP_SIDE = 8;
const PICTURE_ARGUMENT_BYTES = 48;

export class GpuPictures {
  /** @type {GPUTexture | undefined} */
  #texture;
  /** @type {GPUComputePipeline | undefined} */
  #pipeline;
  /** @type {GPUBuffer | undefined} */
  #arguments;
  /** @type {GPUBuffer[]} The results that no run is waiting to read. */
  #spare = [];
  #gpu;
  #code;

  /**
   * @param {import('./gpu.js').Gpu} gpu
   * @param {string} code
   */
  constructor(gpu, code) {
    this.#gpu = gpu;
    this.#code = code;
  }

  /**
   * Takes the image as it is now. It answers with nothing for one that this device cannot take.
   * @param {Picture} picture
   * @returns {Pick<Feed, 'buffer' | 'afterUse'> | undefined}
   */
  take(picture) {
    const { device, bindingBytes } = this.#gpu;
    const size = 12 * picture.width * picture.height;
    const fitsTexture = Math.max(...picture.source) <= device.limits.maxTextureDimension2D;
    if (!size || size > bindingBytes || !fitsTexture) return undefined;
    /** @type {Promise<unknown>[]} */
    const verdicts = [];
    const buffer = this.#gpu.watch(() => (this.#copy(picture) ? this.#resize(picture, size) : undefined), verdicts);
    if (!buffer) return undefined;
    const afterUse = async () => {
      await verdicts[0].catch((error) => {
        this.dispose();
        throw error;
      });
      this.#spare.push(buffer);
    };
    return { buffer, afterUse };
  }

  /** @param {Picture} picture */
  #copy({ image, source }) {
    const { device } = this.#gpu;
    if (this.#texture?.width !== source[0] || this.#texture.height !== source[1]) {
      this.#texture?.destroy();
      this.#texture = device.createTexture({ size: source, format: 'rgba8unorm', usage: PICTURE_USAGE });
    }
    const target = { texture: this.#texture };
    try {
      if (image.data) device.queue.writeTexture(target, image.data, { bytesPerRow: 4 * source[0] }, source);
      else device.queue.copyExternalImageToTexture({ source: image }, target, source);
      return true;
    } catch {
      // Not every browser's WebGPU takes every kind of image. A canvas does, or says what is wrong.
      return false;
    }
  }

  /**
   * @param {Picture} picture
   * @param {number} size
   */
  #resize({ width, height, pixelStride, channelStride, gain, bias }, size) {
    const { device } = this.#gpu;
    const pipeline = (this.#pipeline ??= device.createComputePipeline({
      layout: 'auto',
      compute: { module: device.createShaderModule({ label: 'picture', code: this.#code }), entryPoint: 'main' },
    }));
    this.#arguments ??= device.createBuffer({ size: PICTURE_ARGUMENT_BYTES, usage: UNIFORM | COPY_TARGET });
    const uniforms = this.#arguments;
    const words = Int32Array.of(0, 0, 0, width, 0, 0, 0, height, pixelStride, channelStride, 0, 0);
    const floats = new Float32Array(words.buffer);
    floats.set(gain, 0);
    floats.set(bias, 4);
    device.queue.writeBuffer(uniforms, 0, words);

    const buffer = this.#bufferOf(size);
    const resources = [{ buffer: uniforms }, /** @type {GPUTexture} */ (this.#texture).createView(), { buffer }];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(Math.ceil(width / GROUP_SIDE), Math.ceil(height / GROUP_SIDE));
    pass.end();
    device.queue.submit([encoder.finish()]);
    return buffer;
  }

  /** @param {number} size */
  #bufferOf(size) {
    const spare = this.#spare.pop();
    if (spare?.size === size) return spare;
    spare?.destroy();
    return this.#gpu.device.createBuffer({ size, usage: STORAGE | COPY_SOURCE });
  }

  dispose() {
    [this.#texture, this.#arguments, ...this.#spare.splice(0)].forEach((resource) => resource?.destroy());
    this.#texture = undefined;
    this.#arguments = undefined;
  }
}
