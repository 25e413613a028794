// What `load()` returns. It chooses a back end, and hands each run to it.
import { cannot } from './files.js';
import { byName, checkedFeeds, snapshot } from './ports.js';
import { checkedSizes } from './sizes.js';
import { Download } from './weights.js';

const OPTIONS = `backend baseUrl cache context device dims integrity keepWeights onProgress promptChunk seed signal
  threads`.split(/\s+/);

/**
 * @param {string} kind
 * @param {object} given
 * @param {string[]} known
 */
function warnOfUnknown(kind, given, known) {
  for (const name of Object.keys(given).filter((each) => !known.includes(each))) {
    console.warn(`webnnc: the ${kind} "${name}" is ignored. The known ones are: ${known.join(', ') || 'none'}`);
  }
}

/**
 * @param {string} option
 * @param {string | undefined} value
 * @param {string[]} choices
 */
function checkChoice(option, value, choices) {
  if (value && !choices.includes(value)) throw new TypeError(`${option} must be ${choices.join(' or ')}, not ${value}`);
}

/**
 * Why a model should not start on WebNN, if there is a reason.
 * @param {Definition} definition
 * @param {LoadOptions} options
 * @param {boolean} hasSizes
 */
function reasonAgainstWebnn({ webnn, wasm, beyondWebnn }, { backend, context, device }, hasSizes) {
  checkChoice('backend', backend, ['auto', 'webnn', 'wasm']);
  checkChoice('device', device, ['cpu', 'gpu', 'npu']);
  const isMissing = backend === 'wasm' ? !wasm : backend === 'webnn' && !webnn && !beyondWebnn;
  if (isMissing) throw new Error(`The module has no "${backend}" back end: compile it with --backend both`);
  if (backend === 'wasm') return 'WebAssembly was asked for';
  if (!webnn) return beyondWebnn ?? 'The module was compiled without WebNN';
  if (backend === 'webnn' || context || !wasm || !globalThis.WebAssembly) return undefined;
  if (!globalThis.navigator?.ml) return 'There is no WebNN here';
  if (!device && webnn.expandsWeights) return 'WebNN would hold the quantized weights expanded';
  return hasSizes || (device && device !== 'cpu') ? undefined : 'The sizes are left to run()';
}

export class Model {
  /** @type {import('./webnn/engine.js').WebnnEngine | undefined} */
  #webnn;
  /** @type {import('./wasm/engine.js').WasmEngine | undefined} */
  #wasm;
  /** Work that had to wait for a graph or a back end. Later work keeps its turn behind it. */
  #queue = Promise.resolve();
  #waiting = 0;
  #isDisposed = false;
  /** Whether WebAssembly takes every run, and WebNN's graph is kept for `dispatch`. */
  #handsOver = false;
  /** @type {Record<string, number>} */
  #dims = {};
  #definition;
  #options;
  /** @type {'webnn' | 'wasm' | 'mixed'} */
  backend = 'wasm';
  /** @type {string | undefined} */
  fallbackReason;

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  static async load(definition, options = {}) {
    warnOfUnknown('option', options, OPTIONS);
    const model = new this(definition, options);
    await model.#start().catch((error) => {
      model.dispose();
      throw error;
    });
    return model;
  }

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  constructor(definition, options) {
    this.#definition = definition;
    this.#options = { ...options };
    /** @type {Record<string, number>} */
    this.dims = {};
    // A model without state has no `reset`.
    if (!definition.state.length) Object.assign(this, { reset: undefined });
  }

  /**
   * A generator steps on its back end directly.
   * @param {Model} model
   */
  static engines(model) {
    model.#checkAlive();
    return { webnn: model.#webnn, wasm: model.#wasm };
  }

  async #start() {
    const [definition, options] = [this.#definition, this.#options];
    const dims = this.#checkedDims(options.dims ?? {});
    const reason = reasonAgainstWebnn(definition, options, this.#hasAll(dims));
    const mayTakeWasm = options.backend !== 'webnn' && (options.device ?? 'cpu') === 'cpu';
    const handsOver = mayTakeWasm && Boolean(globalThis.WebAssembly) && definition.webnn?.handsOver;
    this.fallbackReason = reason ?? (await this.#startWebnn(dims, handsOver));
    if (this.fallbackReason) {
      await this.#startWasm().catch(async (error) => {
        if (!error?.isRefusal || options.backend === 'wasm') throw error;
        // WebNN serves where WebAssembly was only the better choice.
        const isUntried = reason && definition.webnn && !definition.beyondWebnn;
        const against = isUntried ? await this.#startWebnn(dims) : this.fallbackReason;
        if (against) throw new Error(`${error.message}. ${against}`, { cause: error });
      });
    }
    if (this.#webnn || options.backend === 'wasm') this.fallbackReason = undefined;
    options.signal?.throwIfAborted();
    // The signal cancels the load, and not what is fetched later.
    options.signal = undefined;
    this.#use(dims);
  }

  /** @param {Record<string, number>} dims */
  #hasAll(dims) {
    return this.#definition.dims.every((name) => Object.hasOwn(dims, name));
  }

  /** @param {Record<string, number>} given */
  #checkedDims(given) {
    const definition = this.#definition;
    warnOfUnknown('dimension', given, definition.dims);
    const names = definition.dims.filter((name) => Object.hasOwn(given, name));
    const rules = this.#hasAll(given) ? definition : { dims: names, guards: () => [] };
    const sizes = checkedSizes(rules, given, definition.wasm ? 0 : 1);
    return Object.fromEntries(names.map((name, index) => [name, sizes[index]]));
  }

  /** @param {Record<string, number>} dims */
  #use(dims) {
    this.#dims = dims;
    this.dims = { ...dims };
  }

  /**
   * Answers with WebNN's refusal, if WebAssembly may take over.
   * @param {Record<string, number>} dims
   * @returns {Promise<string | undefined>}
   */
  async #startWebnn(dims, handsOver = false) {
    const [definition, options] = [this.#definition, this.#options];
    const webnn = new (/** @type {WebnnDefinition} */ (definition.webnn).Engine)(definition, options);
    try {
      await webnn.connect();
      const isMixed = handsOver || definition.beyondWebnn;
      const start = (/** @type {WeightSource | undefined} */ copy) => webnn.start(this.#whole(dims), copy);
      await (isMixed ? this.#startWasm(start) : start(undefined));
      [this.#webnn, this.#handsOver, this.backend] = [webnn, handsOver, isMixed ? 'mixed' : 'webnn'];
      return undefined;
    } catch (error) {
      webnn.dispose();
      // It may be WebAssembly that cannot start.
      if (handsOver && /** @type {any} */ (error)?.isRefusal) return this.#startWebnn(dims);
      if (!this.#mayFallBack(error)) throw error;
      return /** @type {Error} */ (error).message;
    }
  }

  /** @param {Record<string, number>} dims */
  #whole(dims) {
    return this.#hasAll(dims) ? dims : undefined;
  }

  /** @param {any} error */
  #mayFallBack(error) {
    return error?.isRefusal && this.#definition.wasm && globalThis.WebAssembly && this.#options.backend !== 'webnn';
  }

  /** @param {(download: WeightSource) => Promise<unknown>} [readFirst] reads the weights along with it */
  async #startWasm(readFirst) {
    if (this.#wasm) return;
    const [definition, options] = [this.#definition, this.#options];
    const { load, script } = /** @type {WasmDefinition} */ (definition.wasm);
    const download = new Download(definition, options);
    let wasm;
    try {
      // The engine comes with the schedule, so that a visitor on WebNN fetches neither.
      const { Engine } = await load().catch((cause) => Promise.reject(cannot(`load ${script}`, cause)));
      wasm = new Engine(definition, options, this.#inOrder);
      await wasm.start(download, readFirst);
      this.#wasm = wasm;
    } catch (error) {
      wasm?.dispose();
      throw error;
    } finally {
      download.stop();
    }
  }

  #checkAlive() {
    if (this.#isDisposed) throw new Error('The model has been disposed');
  }

  /** @param {string} member */
  #needWebnn(member) {
    this.#checkAlive();
    if (this.#webnn && !this.#definition.beyondWebnn) return this.#webnn;
    const reason = this.fallbackReason ?? this.#definition.beyondWebnn ?? 'WebAssembly was asked for';
    throw new Error(`${member} needs the whole model on WebNN. Use run() instead. ${reason}`);
  }

  get context() {
    return this.backend === 'mixed' ? this.#webnn?.context : this.#needWebnn('context').context;
  }

  /**
   * A size that is not known yet is null.
   * @param {'inputs' | 'outputs'} side
   */
  #describe(side) {
    this.#checkAlive();
    const { dims, state } = this.#definition;
    const built = this.#definition.beyondWebnn ? undefined : this.#webnn?.current?.[side];
    const ports = built ?? this.#definition[side](dims.map((name) => this.#dims[name] ?? NaN));
    const own = ports.filter(({ name }) => !state.some((pair) => pair[side === 'inputs' ? 1 : 0] === name));
    return byName(own, ({ dataType, shape, tensor }) => ({
      dataType,
      shape: shape.map((size) => (size >= 0 ? size : null)),
      tensor: built ? tensor : null,
    }));
  }

  get inputs() {
    return this.#describe('inputs');
  }

  get outputs() {
    return this.#describe('outputs');
  }

  /**
   * @template T
   * @param {() => Promise<T>} work
   */
  #enqueue(work) {
    const done = this.#queue.then(work);
    this.#queue = done.then(() => {}, () => {});
    return done;
  }

  /**
   * `work` answers once it has handed its job to a back end, with that job's outcome in an array.
   * @template T
   * @param {() => Promise<[T | Promise<T>]>} work
   */
  async #inTurn(work) {
    this.#waiting++;
    return (await this.#enqueue(() => work().finally(() => this.#waiting--)))[0];
  }

  /** Does something after the runs that have been asked for. */
  #inOrder = async (/** @type {() => unknown} */ work) => (this.#waiting ? this.#inTurn(async () => [work()]) : work());

  /**
   * @param {Record<string, unknown>} inputs
   * @param {RunOptions} options
   * @returns {Promise<Results>}
   */
  async run(inputs = {}, options = {}) {
    this.#checkAlive();
    const feeds = checkedFeeds(this.#definition, inputs, this.#dims);
    const webnn = this.#handsOver ? undefined : this.#webnn;
    if (!this.#waiting && this.#wasm && !webnn) return this.#wasm.run(feeds, options);
    if (!this.#waiting && this.backend === 'webnn' && webnn?.isReady(feeds)) return webnn.run(feeds);
    const kept = snapshot(feeds);
    return this.#inTurn(async () => {
      const fits = await webnn?.prepare(kept).then(() => true, (error) => {
        // State lives in one back end, so a model that has some cannot move.
        if (!this.#mayFallBack(error) || (this.#definition.state.length && this.backend === 'webnn')) throw error;
        return false;
      });
      if (fits && webnn && this.backend === 'webnn') return [webnn.run(kept)];
      await this.#startWasm();
      const wasm = /** @type {import('./wasm/engine.js').WasmEngine} */ (this.#wasm);
      return [wasm.run(kept, options, fits ? Object.values(await webnn?.run(kept) ?? {}) : undefined)];
    });
  }

  /**
   * @param {Record<string, MLTensor>} inputs
   * @param {Record<string, MLTensor>} outputs
   */
  dispatch(inputs, outputs) {
    this.#needWebnn('dispatch()').dispatch(inputs, outputs);
  }

  /**
   * The old sizes keep working until the new ones are ready, and after they fail.
   * @param {Record<string, number>} changes
   */
  async resize(changes) {
    this.#checkAlive();
    const given = { ...changes };
    // Runs that need not wait overtake it.
    await this.#enqueue(async () => {
      const dims = this.#checkedDims({ ...this.#dims, ...given });
      if (this.#isDisposed || this.#definition.dims.every((name) => dims[name] === this.#dims[name])) return;
      if (this.#hasAll(dims)) await this.#webnn?.resize(dims);
      this.#wasm?.reset();
      this.#use(dims);
    });
  }

  /** Sets the state to zeros, after the runs already started. */
  reset() {
    this.#checkAlive();
    this.#inOrder(() => [this.#webnn, this.#wasm].forEach((engine) => engine?.reset()));
  }

  /** The time of each kernel call so far, in a module that was compiled to measure them. */
  profile() {
    return this.#wasm?.profile();
  }

  dispose() {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    this.#queue.then(() => [this.#webnn, this.#wasm].forEach((engine) => engine?.dispose()));
  }

  [Symbol.dispose ?? Symbol.for('Symbol.dispose')]() {
    this.dispose();
  }
}
