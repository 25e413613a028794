// What `load()` returns.

import { checkedSizes } from './ports.js';
import { Session } from './session.js';
import { downloadWeights } from './weights.js';

async function createContext() {
  const advice = 'In Chrome or Edge, turn on WebNN at chrome://flags, and open the page over HTTPS or from localhost';
  if (!navigator.ml) throw new Error(`This browser has no WebNN. ${advice}`);
  return navigator.ml.createContext().catch((cause) => {
    throw new Error(`This browser has no WebNN back end: ${cause.message}`, { cause });
  });
}

export class Model {
  /** @type {Session | null} */
  #session = null;
  /** @type {[Descriptor, Uint8Array][] | undefined} */
  #kept;
  /** @type {MLContext | undefined} */
  #ownContext;
  /** @type {Promise<unknown>} */
  #resizing = Promise.resolve();
  #definition;
  #options;

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  static async load(definition, options = {}) {
    const model = new this(definition, options);
    try {
      model.#use(await model.buildSession(options.dims ?? {}, options.signal), options.dims ?? {});
    } catch (error) {
      model.#ownContext?.destroy();
      throw error;
    }
    return model;
  }

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  constructor(definition, options) {
    this.#definition = definition;
    this.#options = options;
    /** @type {Record<string, number>} */
    this.dims = {};
  }

  /**
   * @param {Record<string, number>} dims
   * @param {AbortSignal} [signal]
   */
  async buildSession(dims, signal) {
    const [definition, options] = [this.#definition, this.#options];
    const sizes = checkedSizes(definition, dims);
    // Stops the other downloads once one has failed.
    const downloads = new AbortController();
    try {
      const stop = signal ? AbortSignal.any([downloads.signal, signal]) : downloads.signal;
      const download = this.#kept ? undefined : downloadWeights(definition.weights, { ...options, signal: stop });
      const context = options.context ?? (this.#ownContext ??= await createContext());
      const session = await Session.build(context, definition, sizes, async (accept) => {
        if (!download) return this.#kept?.forEach((weight) => accept(...weight));
        /** @type {[Descriptor, Uint8Array][] | undefined} */
        const kept = (options.keepWeights ?? true) && sizes.length ? [] : undefined;
        await download((descriptor, bytes) => {
          kept?.push([descriptor, bytes.slice()]);
          accept(descriptor, bytes);
        });
        this.#kept = kept;
      });
      if (signal?.aborted) session.destroy();
      signal?.throwIfAborted();
      return session;
    } finally {
      downloads.abort();
    }
  }

  /**
   * @param {Session} session
   * @param {Record<string, number>} dims
   */
  #use(session, dims) {
    this.#session = session;
    this.dims = Object.fromEntries(this.#definition.dims.map((name) => [name, dims[name]]));
  }

  get session() {
    if (!this.#session) throw new Error('The model has been disposed');
    return this.#session;
  }

  get context() {
    return this.session.context;
  }

  get inputs() {
    return this.session.inputs;
  }

  get outputs() {
    return this.session.outputs;
  }

  /** @param {Record<string, unknown>} feeds */
  async run(feeds = {}) {
    return this.session.run(feeds);
  }

  /**
   * @param {Record<string, MLTensor>} inputs
   * @param {Record<string, MLTensor>} outputs
   */
  dispatch(inputs, outputs) {
    this.session.dispatch(inputs, outputs);
  }

  /**
   * The old sizes keep working until the new graph is ready, and after it fails.
   * @param {Record<string, number>} dims
   */
  resize(dims) {
    const resized = this.#resizing.then(async () => {
      const [old, wanted] = [this.session, { ...this.dims, ...dims }];
      if (this.#definition.dims.every((name) => wanted[name] === this.dims[name])) return;
      const session = await this.buildSession(wanted);
      if (this.#session) this.#use(session, wanted);
      (this.#session ? old : session).destroy();
    });
    this.#resizing = resized.catch(() => {});
    return resized;
  }

  dispose() {
    this.#session?.destroy().then(() => this.#ownContext?.destroy());
    this.#session = null;
    this.#kept = undefined;
  }
}
