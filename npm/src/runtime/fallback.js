// Sessions on the app's own ONNX Runtime Web, for models that have not been compiled.
// That runtime has its own copy of the classes and of `env`, so tensors and settings are carried across.
import { Tensor, env } from 'onnxruntime-common';

import { fill, keptResults, tensorFor } from './tensors.js';

/** @typedef {typeof import('onnxruntime-common')} Runtime */
/** @typedef {import('onnxruntime-common').InferenceSession} RealSession */

/** @type {(() => Promise<Runtime>) | undefined} */
let loadRuntime;

/** @type {WeakMap<Tensor, Tensor>} The runtime's own tensor behind each of its results on the GPU. */
const originals = new WeakMap();

/**
 * @param {() => Promise<Runtime>} load
 * @param {string} version from which libraries work out the address of its WebAssembly
 */
export function setFallback(load, version) {
  loadRuntime = load;
  Object.assign(env.versions, { web: version });
}

export const hasFallback = () => Boolean(loadRuntime);

/** Ends the message about a model that has not been compiled. */
export const FALLBACK_ADVICE = 'To run such models on ONNX Runtime Web, set the option fallback: true';

/** @param {Runtime['env']} real */
function copySettings(real) {
  const { debug, logLevel, trace } = env;
  Object.assign(real, { debug, logLevel, trace });
  Object.assign(real.wasm, env.wasm);
  // It makes a device of its own.
  Object.assign(real.webgpu, Object.fromEntries(Object.entries(env.webgpu).filter(([name]) => name !== 'device')));
}

/** @param {Tensor} real */
function fromRuntime(real) {
  if (real.location !== 'gpu-buffer') return new Tensor(real.type, real.data, real.dims);
  const tensor = tensorFor({
    dataType: real.type,
    shape: [...real.dims],
    buffer: real.gpuBuffer,
    read: () => real.getData(),
    dispose: () => real.dispose(),
  });
  originals.set(tensor, real);
  return tensor;
}

export class FallbackSession {
  backend = 'onnxruntime-web';
  #runtime;
  #real;

  /**
   * @param {string | Uint8Array} model
   * @param {import('./options.js').SessionOptions} options
   */
  static async create(model, options) {
    const runtime = await /** @type {() => Promise<Runtime>} */ (loadRuntime)();
    copySettings(runtime.env);
    const real = await runtime.InferenceSession.create(/** @type {any} */ (model), { ...options });
    return new FallbackSession(runtime, real);
  }

  /**
   * @param {Runtime} runtime
   * @param {RealSession} real
   */
  constructor(runtime, real) {
    this.#runtime = runtime;
    this.#real = real;
    this.inputNames = real.inputNames;
    this.outputNames = real.outputNames;
    this.inputMetadata = real.inputMetadata;
    this.outputMetadata = real.outputMetadata;
  }

  /** @param {Tensor} tensor */
  async #toRuntime(tensor) {
    const original = originals.get(tensor);
    if (original) return original;
    const data = await (keptResults.get(tensor)?.read() ?? tensor.getData());
    return new this.#runtime.Tensor(tensor.type, data, tensor.dims);
  }

  /**
   * @param {Record<string, Tensor>} feeds
   * @param {Record<string, Tensor | null>} [fetches]
   * @param {object} options
   */
  async run(feeds, fetches, options = {}) {
    const inputs = Object.entries(feeds).map(async ([name, tensor]) => [name, await this.#toRuntime(tensor)]);
    const wanted = fetches ? Object.keys(fetches) : this.outputNames;
    const results = await this.#real.run(Object.fromEntries(await Promise.all(inputs)), wanted, options);
    return Object.fromEntries(wanted.map((name) => [name, fill(name, fetches?.[name], fromRuntime(results[name]))]));
  }

  startProfiling() {
    this.#real.startProfiling();
  }

  endProfiling() {
    this.#real.endProfiling();
  }

  dispose() {
    return this.#real.release();
  }

  release = this.dispose;
}
