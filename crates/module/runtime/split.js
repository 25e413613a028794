// A model whose start runs on one back end, and whose rest runs on another.
import { isRefusal } from './errors.js';
import { tee } from './weights/sources.js';

/** @implements {Engine} */
export class SplitEngine {
  backend = /** @type {const} */ ('mixed');
  #first;
  #rest;
  /** Whether a run that the first engine refuses may go to the other whole. */
  #mayBypass;

  /**
   * @param {EngineSetting<unknown>} setting
   * @param {{ first: Engine, rest: Engine }} parts
   */
  constructor({ options, backend }, { first, rest }) {
    this.#first = first;
    this.#rest = rest;
    this.#mayBypass = options.backend !== backend.name;
  }

  get context() {
    return this.#first.context;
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
    const startFirst = await this.#first.prepare({ ...run, keep: [] }).catch((error) => {
      if (!isRefusal(error) || !this.#mayBypass) throw error;
    });
    const carried = startFirst ? Object.values(await startFirst()) : undefined;
    return this.#rest.prepare({ ...run, carried });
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
