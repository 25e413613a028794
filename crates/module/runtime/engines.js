// Starting a model's engines: the first candidate that works, and a spare for the runs that it refuses.
import { isRefusal, refusal, refusalTo } from './errors.js';
import { currentVisitor, rank } from './ranking.js';

export class Engines {
  /** @type {Engine[]} The main one, and then any spare. */
  #started = [];
  /** @type {Candidate[]} Those that have not been tried. */
  #candidates = [];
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
    const { candidates, reason } = rank(definition.backends, options, currentVisitor());
    this.#candidates = candidates;
    try {
      // The weights arrive while an engine's script does.
      if (candidates.some(({ obstacle }) => !obstacle)) weights.prefetch();
      const [firstRefusal] = await this.#startNext(dims, []);
      this.fallbackReason = firstRefusal?.message ?? reason;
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
      throw refusalTo(`load ${backend.scriptName}`, cause);
    });
    const setting = { ...this.#setting, backend, program };
    const engine = new Engine(setting);
    if (!backend.split) return engine;
    const { rest, SplitEngine } = backend.split;
    const other = /** @type {Backend} */ (setting.definition.backends.find(({ name }) => name === rest));
    return new SplitEngine(setting, { first: engine, rest: await this.#create(other) });
  }

  /**
   * Readies an engine for a run, and answers with the function that starts it.
   * @param {Run} run
   */
  async prepare(run) {
    try {
      return await this.main.prepare(run);
    } catch (error) {
      // State lives in one engine, so a model that has some cannot move.
      if (!isRefusal(error) || this.#setting.definition.state.length) throw error;
      if (this.#started.length === 1) await this.#startNext(run.dims, [/** @type {Error} */ (error)]);
      return this.#started[1].prepare(run);
    }
  }

  dispose() {
    this.#started.forEach((engine) => engine.dispose());
  }
}
