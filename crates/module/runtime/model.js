// What `load()` returns: the public interface, and the order of runs.
import { Engines } from './engines.js';
import { checkedFeeds, copyFeeds } from './feeds.js';
import { ANYTHING, Checker, FUNCTION, OBJECT, SEED, SIGNAL, integerFrom, oneOf } from './options.js';
import { byName, isState, portsAt } from './ports.js';
import { Queue } from './queue.js';
import { BACKEND_NAMES } from './ranking.js';
import { checkedDims } from './sizes.js';
import { WeightFiles } from './weights/download.js';

const LOAD_OPTIONS = {
  backend: oneOf(['auto', ...BACKEND_NAMES]),
  baseUrl: ANYTHING,
  cache: ANYTHING,
  context: OBJECT,
  device: oneOf(['cpu', 'gpu', 'npu']),
  dims: OBJECT,
  gpuDevice: OBJECT,
  keepWeights: ANYTHING,
  onProgress: FUNCTION,
  promptChunk: integerFrom(1),
  seed: SEED,
  signal: SIGNAL,
  threads: integerFrom(1),
};

/** @type {Record<string, import('./options.js').Rule>} */
const RUN_OPTIONS = {
  keep: [(names) => Array.isArray(names) && names.every((name) => typeof name === 'string'), 'an array of names'],
  signal: SIGNAL,
};

export class Model {
  #setting;
  #engines;
  /** The sizes of inputs that come without a shape. The caller gets a copy. */
  #dims;

  /**
   * @param {Definition} definition
   * @param {LoadOptions} [given]
   */
  static async load(definition, given) {
    const checker = new Checker();
    const options = checker.options(given, LOAD_OPTIONS);
    checker.names('dimension', Object.keys(options.dims ?? {}), definition.dims);
    const dims = checkedDims(definition, options.dims ?? {});
    options.signal?.throwIfAborted();

    const setting = {
      definition,
      options,
      checker,
      queue: new Queue(),
      weights: new WeightFiles(definition.weightFiles, options),
      defaults: definition.readDefaults ? await definition.readDefaults(options) : new Map(),
    };
    const engines = new Engines(setting);
    await engines.start(dims);
    if (options.signal?.aborted) engines.dispose();
    options.signal?.throwIfAborted();
    // The signal cancels the load, and not what is fetched later.
    options.signal = undefined;
    return new this(setting, engines, dims);
  }

  /**
   * @param {ModelSetting} setting
   * @param {Engines} engines
   * @param {Dims} dims
   */
  constructor(setting, engines, dims) {
    this.#setting = setting;
    this.#engines = engines;
    this.#dims = dims;
    this.dims = { ...dims };
    // A model without state has no `reset`.
    const { state, generation } = setting.definition;
    if (!state.length && !generation) Object.assign(this, { reset: undefined });
  }

  get backend() {
    const { backend } = this.#engines.main;
    // The compiler has left nothing for the GPU.
    return this.#setting.options.backend === 'webgpu' && backend === 'wasm' ? 'mixed' : backend;
  }

  get fallbackReason() {
    return this.#engines.fallbackReason;
  }

  get threads() {
    return this.#engines.main.threading?.count;
  }

  get threadsReason() {
    return this.#engines.main.threading?.reason;
  }

  get gpuDevice() {
    return this.#engines.main.gpuDevice;
  }

  /** The engine that takes the runs. */
  get #engine() {
    this.#setting.queue.checkOpen();
    return this.#engines.main;
  }

  /** @param {string} need */
  #lacksWebnn(need) {
    const { definition, options } = this.#setting;
    const { backend = 'auto', context, device } = options;
    const isAsked = backend === 'auto' ? context || device : backend === 'webnn';
    const shortfall = definition.backends.find(({ name }) => name === 'webnn')?.shortfall;
    const advice = isAsked ? 'Use run() instead' : "Pass { backend: 'webnn' }, a context or a device to load()";
    return new Error([need, advice, this.fallbackReason ?? shortfall].filter(Boolean).join('. '));
  }

  get context() {
    const { context } = this.#engine;
    if (!context) throw this.#lacksWebnn('context needs the model on WebNN');
    return context;
  }

  /**
   * A size that is not known yet is null.
   * @param {Side} side
   */
  #describe(side) {
    const { definition, defaults } = this.#setting;
    const built = this.#engine.builtPorts?.(side);
    const ports = built ?? portsAt(definition, side, this.#dims);
    const visible = ports.filter(({ name }) => !isState(definition.state, side, name));
    return byName(visible, ({ name, dataType, shape, tensor }) => ({
      dataType,
      shape: shape.map((size) => (size >= 0 ? size : null)),
      tensor: built ? tensor : null,
      ...(side === 'inputs' && defaults.has(name) && { hasDefault: true }),
    }));
  }

  get inputs() {
    return this.#describe('inputs');
  }

  get outputs() {
    return this.#describe('outputs');
  }

  /**
   * @param {Record<string, unknown>} inputs
   * @param {RunOptions} [options]
   * @returns {Promise<Results>}
   */
  async run(inputs = {}, options = undefined) {
    const engine = this.#engine;
    const { checker, queue } = this.#setting;
    const { keep = [], signal } = checker.options(options, RUN_OPTIONS);
    if (keep.length) checker.names('output', keep, Object.keys(this.outputs));
    signal?.throwIfAborted();

    const run = { ...checkedFeeds(this.#setting, inputs, this.#dims, engine), keep: [...keep], signal };
    const staysInPlace = (/** @type {KeptTensor} */ kept) => Boolean(engine.holds?.(kept));
    const hasItsInputs = run.inputs.every(({ kept }) => !kept || staysInPlace(kept));
    if (queue.isClear && hasItsInputs && this.#engines.isReady(run)) return engine.run(run);

    const loan = engine.borrow?.(run.inputs);
    const copies = copyFeeds(loan?.inputs ?? run.inputs, staysInPlace);
    const prepare = async () => this.#engines.prepare({ ...run, inputs: await copies });
    return queue.inTurn(prepare, signal).finally(loan?.giveBack);
  }

  /**
   * @param {Record<string, MLTensor>} inputs
   * @param {Record<string, MLTensor>} outputs
   */
  dispatch(inputs, outputs) {
    const engine = this.#engine;
    if (!engine.dispatch) throw this.#lacksWebnn('dispatch() needs the whole model on WebNN');
    engine.dispatch(inputs, outputs);
  }

  /**
   * The old sizes keep working until the new ones are ready, and after they fail.
   * @param {Dims} changes
   */
  async resize(changes) {
    const { definition, checker, queue } = this.#setting;
    queue.checkOpen();
    const given = { ...changes };
    checker.names('dimension', Object.keys(given), definition.dims);
    await queue.append(async () => {
      const dims = checkedDims(definition, { ...this.#dims, ...given });
      if (definition.dims.every((name) => dims[name] === this.#dims[name])) return;
      await this.#engines.resize(dims);
      this.#dims = dims;
      this.dims = { ...dims };
    });
  }

  /** Sets the state to zeros, after the runs already started. */
  reset() {
    const { queue } = this.#setting;
    queue.checkOpen();
    queue.inOrder(() => this.#engines.reset());
  }

  /** The time of each kernel call so far, in a module that was compiled to measure them. */
  profile() {
    return this.#engine.profile?.();
  }

  /** Frees the back end, after the runs already started. */
  dispose() {
    this.#setting.queue.close(() => this.#engines.dispose());
  }

  [Symbol.dispose ?? Symbol.for('Symbol.dispose')]() {
    this.dispose();
  }
}
