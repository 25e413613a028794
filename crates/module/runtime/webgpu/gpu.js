// A model's GPUDevice: getting one, waiting for it, and hearing of its errors and its loss.
import { refusal, refusalTo } from '../errors.js';

// Node.js has WebGPU's constants only if its caller has made them global.
export const MAP_READ = 1;
export const COPY_SOURCE = 4;
export const COPY_TARGET = 8;
export const UNIFORM = 64;
export const STORAGE = 128;
export const QUERY_RESOLVE = 512;

/** Kernels need none of these above its default, but a tensor that fits one binding needs no pages. */
const RAISED_LIMITS = /** @type {const} */ ([
  'maxBufferSize',
  'maxStorageBufferBindingSize',
  'maxStorageBuffersPerShaderStage',
]);

/** The first that has an error counts, since a failed allocation makes all that uses it invalid. */
const ERROR_FILTERS = /** @type {const} */ (['out-of-memory', 'internal', 'validation']);

/** @type {GPUFeatureName[]} Some kernels have a faster variant with these. */
const WELCOME_FEATURES = ['shader-f16', 'subgroups'];

/** @param {GPUFeatureName[]} needed */
async function requestDevice(needed) {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) throw refusal(new Error('This browser offers no WebGPU adapter'));
  const requiredFeatures = [...needed, ...WELCOME_FEATURES.filter((name) => adapter.features.has(name))];
  const requiredLimits = Object.fromEntries(RAISED_LIMITS.map((name) => [name, adapter.limits[name]]));
  return adapter.requestDevice({ requiredFeatures, requiredLimits }).catch((cause) => {
    throw refusalTo('get a WebGPU device', cause);
  });
}

export class Gpu {
  /** @type {Error | undefined} */
  #loss;
  #isOwn;

  /**
   * @param {GPUDevice} device
   * @param {boolean} isOwn
   */
  constructor(device, isOwn) {
    this.device = device;
    this.#isOwn = isOwn;
    const { maxBufferSize, maxStorageBufferBindingSize } = device.limits;
    /** The most that one binding holds. */
    this.bindingBytes = Math.floor(Math.min(maxBufferSize, maxStorageBufferBindingSize) / 16) * 16;
    /** A larger tensor lies in pages of this size. */
    this.pageBytes = 2 ** Math.floor(Math.log2(Math.min(this.bindingBytes, 2 ** 30)));
    // The device may be the page's, and outlive the model.
    const self = new WeakRef(this);
    device.lost.then(({ message, reason }) => {
      const gpu = self.deref();
      if (gpu) gpu.#loss ??= new Error(`The GPU's device was lost (${message || reason})`);
    });
  }

  /**
   * @param {GPUDevice | undefined} given
   * @param {GPUFeatureName[]} features
   */
  static async open(given, features) {
    return new Gpu(given ?? (await requestDevice(features)), !given);
  }

  /** Those of the device and of its WGSL. */
  get features() {
    const { features, adapterInfo } = this.device;
    // Metal has no packed dot product, and its imitation is slower than floats.
    const language = adapterInfo?.vendor === 'apple' ? [] : globalThis.navigator?.gpu?.wgslLanguageFeatures;
    return [...features, ...(language ?? [])];
  }

  get isLost() {
    return Boolean(this.#loss);
  }

  checkAlive() {
    if (this.#loss) throw Object.assign(refusal(new Error(this.#loss.message)), { isFatal: true });
  }

  /**
   * Does some work whose errors must not reach the page's own handlers.
   * @template T
   * @param {() => T} work
   * @param {Promise<unknown>[]} verdicts gets a promise that rejects if the work has caused an error
   */
  watch(work, verdicts) {
    const { device } = this;
    ERROR_FILTERS.toReversed().forEach((filter) => device.pushErrorScope(filter));
    try {
      return work();
    } finally {
      const verdict = Promise.all(ERROR_FILTERS.map(() => device.popErrorScope())).then(([memory, ...others]) => {
        const cause = memory ?? others.find(Boolean);
        const trouble = memory ? 'The GPU is out of memory' : 'WebGPU reported an error';
        if (cause) throw refusal(new Error(`${trouble}: ${cause.message}`, { cause }));
      });
      verdict.catch(() => {});
      verdicts.push(verdict);
    }
  }

  /**
   * Waits for an answer from the GPU. If the device is lost meanwhile, that is the error.
   * @template T
   * @param {Promise<T>} answer
   */
  async wait(answer) {
    // Left alone, Firefox looks for finished work only ten times a second.
    const isFirefox = globalThis.navigator?.userAgent?.includes('Firefox');
    const prodding = isFirefox ? setInterval(() => this.device.queue.submit([]), 1) : undefined;
    try {
      return await answer;
    } catch (error) {
      // A read can fail just before the loss is announced.
      const mayBeLoss = ['AbortError', 'OperationError'].includes(Object(error).name);
      if (mayBeLoss) await Promise.race([this.device.lost, new Promise((resolve) => setTimeout(resolve, 200))]);
      throw error;
    } finally {
      clearInterval(prodding);
      this.checkAlive();
    }
  }

  close() {
    if (this.#isOwn) this.device.destroy();
  }
}
