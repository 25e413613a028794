// A session for each set of sizes, of which the last few are kept.
import { refusal } from '../errors.js';
import { checkedSizes } from '../sizes.js';
import { Draft, culprit } from './draft.js';

/** @typedef {import('./session.js').Session} Session */

/** Graphs cannot share weights, so each that is kept holds a copy. */
const KEPT_GRAPHS = 3;

export class Sessions {
  /** @type {Map<string, Session>} The least recently used first. */
  #built = new Map();
  /** @type {Map<string, Error>} Why it did not build for some sizes. */
  #refusals = new Map();
  /** @type {Promise<unknown>} */
  #destroying = Promise.resolve();
  /** @type {string | undefined} */
  #loss;
  #setting;
  #context;
  #weights;

  /**
   * @param {EngineSetting<WebnnProgram>} setting
   * @param {MLContext} context
   * @param {import('./weights.js').WebnnWeights} weights
   */
  constructor(setting, context, weights) {
    this.#setting = setting;
    this.#context = context;
    this.#weights = weights;
    context.lost?.then(({ message }) => (this.#loss = message ?? ''));
  }

  checkContext() {
    if (this.#loss !== undefined) throw new Error(`The WebNN context was lost (${this.#loss}): load the model again`);
  }

  /** @param {Dims} dims */
  #key(dims) {
    return this.#setting.program.dims.map((name) => dims[name]).join();
  }

  /**
   * The session for these sizes, if it is built. It is then the last to be dropped.
   * @param {Dims} dims
   */
  find(dims) {
    const key = this.#key(dims);
    const session = this.#built.get(key);
    if (this.#built.delete(key)) this.#built.set(key, /** @type {Session} */ (session));
    return session;
  }

  /**
   * @param {Dims} dims
   * @param {WeightSource} [source] a download that has begun
   */
  async findOrBuild(dims, source) {
    const key = this.#key(dims);
    const known = this.find(dims);
    if (known) return known;
    if (this.#refusals.has(key)) throw this.#refusals.get(key);
    const sizes = this.#checkedSizes(dims);
    this.checkContext();

    const { program } = this.#setting;
    const createSink = () => {
      const drafts = [program, program.prelude ?? []].flat().map((graph) => new Draft(this.#context, graph));
      /** @type {ConstantSink['accept']} */
      const accept = (...constant) => drafts.forEach((draft) => draft.accept(...constant));
      return { drafts, accept };
    };
    const { drafts } = await this.#weights.pour(createSink, source);
    const [session, prelude] = await Promise.all(drafts.map((draft) =>
      draft.build(sizes).catch((cause) => this.#refuse(key, draft.graph, cause))));
    session.prelude = prelude;
    this.#built.set(key, session);
    return session;
  }

  /**
   * Another back end may take sizes that break only WebNN's own rules.
   * @param {Dims} dims
   */
  #checkedSizes(dims) {
    const { definition, program } = this.#setting;
    checkedSizes(definition, dims, 0);
    try {
      return checkedSizes(program, dims, 1);
    } catch (error) {
      throw refusal(/** @type {Error} */ (error));
    }
  }

  /**
   * @param {string} key
   * @param {WebnnGraph} graph
   * @param {Error} cause
   * @returns {Promise<never>}
   */
  async #refuse(key, graph, cause) {
    this.checkContext();
    const node = await culprit(this.#setting.backend.files[graph.nodeNames], cause);
    const advice = 'Use the "wasm" back end, or compile for this device with --target';
    const error = refusal(new Error(`WebNN refuses ${node}: ${cause.message}. ${advice}`, { cause }));
    if (cause instanceof TypeError) this.#refusals.set(key, error);
    throw error;
  }

  /** @param {(Session | undefined)[]} needed those that must stay */
  trim(needed) {
    const spare = [...this.#built.values()].filter((session) => !needed.includes(session));
    spare.slice(0, Math.max(0, this.#built.size - KEPT_GRAPHS)).forEach((session) => this.drop(session));
  }

  /** @param {Session} session */
  drop(session) {
    this.#built.forEach((each, key) => each === session && this.#built.delete(key));
    this.#destroying = Promise.all([this.#destroying, session.destroy()]).then(() => {});
  }

  /** Resolves once the runs already started have their results. */
  dropAll() {
    [...this.#built.values()].forEach((session) => this.drop(session));
    return this.#destroying;
  }
}
