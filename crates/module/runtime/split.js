// A model whose start runs on one back end, and whose rest runs on another.
import { isRefusal } from './errors.js';
import { tee } from './weights/sources.js';

/** @implements {Engine} */
export class SplitEngine {
  backend = /** @type {const} */ ('mixed');
  #first;
  #rest;
  #part;
  /** Whether a run that the first engine refuses may go to the other whole. */
  #mayBypass;

  /**
   * @param {EngineSetting<unknown>} setting
   * @param {{ first: Engine, rest: Engine }} parts
   */
  constructor({ options, backend }, { first, rest }) {
    this.#first = first;
    this.#rest = rest;
    this.#mayBypass = options.backend !== 'webnn';
    this.#part = backend.split?.part ?? 0;
  }

  get context() {
    return this.#first.context;
  }

  get gpuDevice() {
    return this.#first.gpuDevice ?? this.#rest.gpuDevice;
  }

  get threading() {
    return this.#rest.threading;
  }

  async connect() {
    await this.#first.connect();
    await this.#rest.connect();
  }

  /** @type {Engine['load']} */
  async load(source, dims) {
    const [forFirst, forRest] = tee(source);
    const loads = [this.#first.load(forFirst, dims), this.#rest.load(forRest, dims)];
    // After a failure this may be called again, so neither may still be reading.
    await Promise.allSettled(loads);
    await Promise.all(loads);
  }

  isReady() {
    return false;
  }

  /** @type {Engine['prepare']} */
  async prepare(run) {
    // Both parts read the inputs.
    const inputs = await (this.#first.download?.(run.inputs) ?? this.#rest.download?.(run.inputs) ?? run.inputs);
    const startFirst = await this.#first.prepare({ ...run, inputs, keep: [] }).catch((error) => {
      if (!isRefusal(error) || !this.#mayBypass) throw error;
    });
    const carried = startFirst ? { part: this.#part, tensors: Object.values(await startFirst()) } : undefined;
    return this.#rest.prepare({ ...run, inputs, carried });
  }

  /** @type {Engine['run']} */
  async run(run) {
    return (await this.prepare(run))();
  }

  /** @type {Engine['resize']} */
  async resize(dims) {
    await this.#first.resize(dims);
    await this.#rest.resize(dims);
  }

  reset() {
    this.#rest.reset();
  }

  profile() {
    return this.#rest.profile?.();
  }

  dispose() {
    this.#first.dispose();
    this.#rest.dispose();
  }
}
