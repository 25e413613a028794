// Starting a model's engines: the first candidate that works, and a spare for the runs that it refuses.
import { isRefusal, refusal, refusalTo } from './errors.js';
import { isState } from './ports.js';
import { currentVisitor, objectionToGpu, rank } from './ranking.js';

export class Engines {
  /** @type {Engine[]} The main one, and then any spare. */
  #started = [];
  /** @type {Candidate[]} Those that have not been tried. */
  #candidates = [];
  /** @type {Engine | undefined} A former main one. Runs that were waiting may have inputs in it. */
  #lost;
  /** @type {Error | undefined} Present from the loss of the state until a reset. */
  #stateLoss;
  #setting;
  /** @type {string | undefined} */
  fallbackReason;

  /** @param {ModelSetting} setting */
  constructor(setting) {
    this.#setting = setting;
  }

  get main() {
    return this.#started[0];
  }

  /** @param {Dims} dims */
  async start(dims) {
    const { definition, options, weights } = this.#setting;
    const isAuto = (options.backend ?? 'auto') === 'auto';
    const asksForAdapter = isAuto && !options.gpuDevice && !objectionToGpu(definition, options);
    try {
      // The weights arrive while the adapter is found, if WebAssembly could stand in, and while a script arrives.
      if (asksForAdapter && definition.backends.some(({ name, load }) => name === 'wasm' && load)) weights.prefetch();
      const { candidates, reasons } = rank(definition, options, await currentVisitor({ asksForAdapter }));
      this.#candidates = candidates;
      if (candidates.some(({ obstacle }) => !obstacle)) weights.prefetch();
      const refusals = await this.#startNext(dims, []);
      const objections = [...refusals.map(({ message }) => message), ...(this.main.backend === 'wasm' ? reasons : [])];
      this.fallbackReason = [...new Set(objections)].join('. ') || undefined;
    } finally {
      weights.stopPrefetching();
    }
  }

  /**
   * Tries the candidates in order until one starts.
   * @param {Dims} dims
   * @param {Error[]} refusals so far. They are given back, with those of the candidates that failed
   */
  async #startNext(dims, refusals) {
    for (const [index, candidate] of this.#candidates.entries()) {
      try {
        this.#started.push(await this.#startEngine(candidate, dims));
        this.#candidates = this.#candidates.slice(index + 1);
        return refusals;
      } catch (error) {
        if (!isRefusal(error)) throw error;
        refusals.push(/** @type {Error} */ (error));
      }
    }
    if (refusals.length === 1) throw refusals[0];
    const messages = new Set(refusals.map(({ message }) => message));
    throw new Error([...messages].join('. '), { cause: refusals[0] });
  }

  /**
   * @param {Candidate} candidate
   * @param {Dims} dims
   */
  async #startEngine({ backend, obstacle }, dims) {
    if (obstacle) throw refusal(new Error(obstacle));
    const engine = await this.#create(backend);
    try {
      await engine.connect();
      await this.#setting.weights.read((source) => engine.load(source, dims));
      return engine;
    } catch (error) {
      engine.dispose();
      throw error;
    }
  }

  /**
   * @param {Backend} backend
   * @returns {Promise<Engine>}
   */
  async #create(backend) {
    const load = /** @type {NonNullable<Backend['load']>} */ (backend.load);
    const { Engine, program } = await load().catch((cause) => {
      const advice = "a service worker needs model.static.js, or the plugin's option static";
      const isServiceWorker = 'ServiceWorkerGlobalScope' in globalThis;
      throw refusalTo(`load ${backend.scriptName}`, cause, isServiceWorker ? advice : cause.message);
    });
    const setting = { ...this.#setting, backend, program };
    const engine = new Engine(setting);
    if (!backend.split) return engine;
    const { rest, SplitEngine } = backend.split;
    const other = /** @type {Backend} */ (setting.definition.backends.find(({ name }) => name === rest));
    return new SplitEngine(setting, { first: engine, rest: await this.#create(other) });
  }

  /** @param {Run} run */
  isReady(run) {
    return !this.#stateLoss && this.main.isReady(run);
  }

  /**
   * Readies an engine for a run, and answers with the function that starts it.
   * @param {Run} run
   * @returns {ReturnType<Engine['prepare']>}
   */
  async prepare(run) {
    const engine = this.main;
    const { state } = this.#setting.definition;
    const readsState = run.inputs.some(({ name, data, kept }) => !data && !kept && isState(state, 'inputs', name));
    if (this.#stateLoss && readsState) throw this.#stateLoss;
    this.#stateLoss = undefined;
    const inputs = await (this.#lost?.download?.(run.inputs) ?? run.inputs);
    try {
      return await engine.prepare({ ...run, inputs });
    } catch (error) {
      if (Object(error).isFatal) {
        await this.replaceMain(error, run.dims);
        return this.prepare(run);
      }
      // State lives in one engine, so a model that has some cannot move.
      if (!isRefusal(error) || state.length) throw error;
      if (this.#started.length === 1) await this.#startNext(run.dims, [/** @type {Error} */ (error)]);
      return this.#started[1].prepare({ ...run, inputs: await (engine.download?.(inputs) ?? inputs) });
    }
  }

  /**
   * Turns to the next engine if an error is the end of the main one, and otherwise throws it.
   * @param {any} error
   * @param {Dims} dims
   */
  async replaceMain(error, dims) {
    if (!error?.isFatal) throw error;
    if (this.#started.length === 1) await this.#startNext(dims, [error]);
    this.#lost = this.#started.shift();
    this.#lost?.dispose();
    this.fallbackReason = error.message;
    if (error.losesState) this.#stateLoss = new Error(`${error.message}, and with it the state. Call reset() to go on`);
  }

  /** @param {Dims} dims */
  async resize(dims) {
    await this.main.resize(dims);
    this.#stateLoss = undefined;
  }

  reset() {
    this.#stateLoss = undefined;
    this.main.reset();
  }

  dispose() {
    this.#started.forEach((engine) => engine.dispose());
  }
}
