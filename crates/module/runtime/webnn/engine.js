// A model on WebNN: a graph for each set of sizes, of which the last few are kept.
import { byteLength } from '../arrays.js';
import { fetchFile, refusal } from '../files.js';
import { byName } from '../ports.js';
import { checkedSizes } from '../sizes.js';
import { Download } from '../weights.js';
import { Session } from './session.js';

/** Graphs cannot share weights, so each that is kept holds a copy. */
const KEPT_GRAPHS = 3;

/**
 * The node whose label is in an error. The names are fetched only now.
 * @param {WebnnGraph} graph
 * @param {Error} error
 */
async function culprit(graph, { message }) {
  let call = Number(/call_(\d+)/.exec(message)?.[1]);
  /** @type {[number, string][]} */
  const nodes = call >= 0 ? await fetchFile(graph.nodes, {}).then((file) => file.json()).catch(() => []) : [];
  return `the ${nodes.find(([calls]) => (call -= calls) < 0)?.[1] ?? 'graph'}`;
}

export class WebnnEngine {
  /** @type {Map<string, Session>} The least recently used first. */
  #sessions = new Map();
  /** @type {Session | undefined} The one that has the state. */
  #latest;
  /** @type {Session | undefined} The one for the sizes given to `load` or `resize`. */
  current;
  /** @type {Map<string, Error>} Why it did not build for some sizes. */
  #refusals = new Map();
  /** @type {Uint8Array[] | undefined} */
  #kept;
  /** @type {Promise<unknown>[]} */
  #destroying = [];
  /** @type {string | undefined} */
  #loss;
  #definition;
  #webnn;
  #options;

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  constructor(definition, options) {
    this.#definition = definition;
    this.#webnn = /** @type {WebnnDefinition} */ (definition.webnn);
    this.#options = options;
    this.context = /** @type {MLContext} */ (options.context);
  }

  async connect() {
    const [{ device }, ml] = [this.#options, globalThis.navigator?.ml];
    const advice = 'In Chrome or Edge, turn on WebNN at chrome://flags, and open the page over HTTPS or from localhost';
    if (!this.context && !ml) throw refusal(new Error(`This browser has no WebNN. ${advice}`));
    if (this.#webnn.hasFloat16 && !globalThis.Float16Array) throw refusal(new Error('WebNN needs Float16Array here'));
    // Chromium reads `deviceType`, and the specification `accelerated`.
    this.context ??= await /** @type {NonNullable<typeof ml>} */ (ml)
      .createContext(device && { deviceType: device, accelerated: device !== 'cpu' })
      .catch((cause) => {
        throw refusal(new Error(`This browser has no WebNN back end: ${cause.message}`, { cause }));
      });
    this.context.lost?.then(({ message }) => (this.#loss = message ?? ''));
  }

  /**
   * Builds the graph if the sizes are known, and otherwise only fetches the weights.
   * @param {Record<string, number> | undefined} dims
   * @param {WeightSource} [source]
   */
  async start(dims, source) {
    if (dims) this.current = this.#latest = await this.#session(dims, source);
    else if (this.#options.keepWeights ?? true) await this.#eachWeight(() => {}, source);
  }

  /**
   * The bytes are valid only during each call: all weights pass through one buffer.
   * @param {(descriptor: Descriptor, bytes: Uint8Array, place: number) => void} accept
   * @param {WeightSource} [source]
   */
  async #eachWeight(accept, source) {
    const weights = this.#webnn.tensors.map(([dataType, shape, decoder]) => ({ dataType, shape, decoder }));
    if (this.#kept) return this.#kept.forEach((bytes, index) => accept(weights[index], bytes, index));
    const download = source ? undefined : new Download(this.#definition, this.#options);
    const kept = (this.#options.keepWeights ?? true) && this.#definition.dims.length ? Array(0) : undefined;
    // Pages that are never written cost nothing.
    const longest = weights.reduce((most, each) => Math.max(most, byteLength(each), each.decoder?.stored ?? 0), 0);
    const [stored, decoded] = [new ArrayBuffer(longest), new ArrayBuffer(longest)];
    try {
      for (const [place, weight] of weights.entries()) {
        const { decoder } = weight;
        const bytes = new Uint8Array(stored, 0, decoder?.stored ?? byteLength(weight));
        await (source ?? download)?.read(bytes);
        decoder?.decode(bytes, decoded);
        const elements = decoder ? new Uint8Array(decoded, 0, byteLength(weight)) : bytes;
        kept?.push(elements.slice());
        accept(weight, elements, place);
      }
      // The files may end in what only WebAssembly reads, and they are checked to their end.
      await download?.read(new Uint8Array(download.remaining));
      this.#kept = kept;
    } finally {
      download?.stop();
    }
  }

  /** @param {Record<string, number>} dims */
  #key(dims) {
    return this.#definition.dims.map((name) => dims[name]).join();
  }

  /**
   * @param {Record<string, number>} dims
   * @param {WeightSource} [source]
   */
  async #session(dims, source) {
    const [key, { wasm, dims: names }] = [this.#key(dims), this.#definition];
    const known = this.#sessions.get(key);
    if (known) return known;
    if (this.#refusals.has(key)) throw this.#refusals.get(key);
    checkedSizes(this.#definition, dims, wasm ? 0 : 1);
    const sizes = await Promise.resolve()
      .then(() => checkedSizes({ dims: names, guards: this.#webnn.guards }, dims))
      .catch((error) => Promise.reject(refusal(error)));
    this.#checkContext();

    const graphs = [this.#webnn, this.#webnn.prelude ?? []].flat();
    const drafts = graphs.map((graph) => ({ graph, builder: new MLGraphBuilder(this.context), weights: Array(0) }));
    await this.#eachWeight((descriptor, bytes, place) => {
      try {
        for (const { graph, builder, weights } of drafts) {
          if (graph.places?.includes(place) ?? true) weights[place] = builder.constant(descriptor, bytes);
        }
      } catch (error) {
        throw refusal(/** @type {Error} */ (error));
      }
    }, source);
    const [session, prelude] = await Promise.all(drafts.map(({ graph, builder, weights }) =>
      Session.build(this.context, builder, weights, graph, sizes).catch(async (cause) => {
        this.#checkContext();
        const advice = 'Use the "wasm" back end, or compile for this device with --target';
        const error = new Error(`WebNN refuses ${await culprit(graph, cause)}: ${cause.message}. ${advice}`, { cause });
        if (cause instanceof TypeError) this.#refusals.set(key, error);
        throw refusal(error);
      })));
    session.prelude = prelude;
    this.#sessions.set(key, session);
    const spare = [...this.#sessions].filter(([, each]) => ![this.current, this.#latest, session].includes(each));
    spare.slice(0, Math.max(0, this.#sessions.size - KEPT_GRAPHS)).forEach(([old]) => this.#drop(old));
    return session;
  }

  /** @param {string} key */
  #drop(key) {
    this.#destroying = [Promise.all([...this.#destroying, this.#sessions.get(key)?.destroy()])];
    this.#sessions.delete(key);
  }

  #checkContext() {
    if (this.#loss !== undefined) throw new Error(`The WebNN context was lost (${this.#loss}): load the model again`);
  }

  /** @param {Feeds} feeds */
  isReady({ dims, agrees, inputs }) {
    return agrees && this.#sessions.has(this.#key(dims)) && inputs.every(({ slot }) => slot === undefined);
  }

  /** @param {Feeds} feeds */
  async prepare({ dims, agrees, inputs }) {
    if (!agrees) throw refusal(new RangeError('On WebNN, dimensions of one name must have one size'));
    if (inputs.some(({ slot }) => slot !== undefined)) throw refusal(new TypeError('A kept tensor is on WebAssembly'));
    await this.#session(dims);
  }

  /** @param {Record<string, number>} dims */
  async resize(dims) {
    const [old, session] = [this.current, await this.#session(dims)];
    this.current = this.#latest = session;
    this.#sessions.forEach((each, key) => each === old && each !== session && this.#drop(key));
    this.reset();
  }

  /** The state's pairs of output and input, if this graph has them. */
  get #state() {
    return this.#definition.beyondWebnn ? [] : this.#definition.state;
  }

  /**
   * Runs `work` with the state in a session's inputs, and then makes what it wrote the next run's.
   * @template T
   * @param {Session} session
   * @param {() => T} work
   */
  #advance(session, work) {
    this.#checkContext();
    const [{ inputTensors: own, outputTensors }, previous] = [session, (this.#latest ?? session).inputTensors];
    const state = this.#state.filter(([, input]) => own[input]);
    for (const [, input] of own === previous ? [] : state) {
      if (`${own[input]?.shape}` !== `${previous[input]?.shape}`) this.#clear(own[input]);
      else [own[input], previous[input]] = [previous[input], own[input]];
    }
    this.#latest = session;
    const outcome = work();
    for (const [output, input] of state) [own[input], outputTensors[output]] = [outputTensors[output], own[input]];
    return outcome;
  }

  /** @param {Feeds} feeds for which it is ready */
  run({ dims, inputs }) {
    const key = this.#key(dims);
    const session = /** @type {Session} */ (this.#sessions.get(key));
    this.#sessions.delete(key);
    this.#sessions.set(key, session);
    const outputs = session.outputs.filter(({ name }) => !this.#state.some(([output]) => output === name));
    return this.#advance(session, () => session.run(inputs, outputs)).catch(async (error) => {
      // The context tells of its loss just after its work fails.
      await new Promise((resolve) => setTimeout(resolve));
      this.#checkContext();
      throw error;
    });
  }

  /** @param {Feeds} feeds of a generator's call, whose prelude then writes to the inputs of its steps */
  begin({ inputs }) {
    const { prelude, inputTensors } = /** @type {Session} */ (this.current);
    const targets = byName(prelude?.outputs ?? [], ({ name }) => inputTensors[name] ?? prelude?.outputTensors[name]);
    prelude?.write(inputs);
    prelude?.dispatch(prelude.inputTensors, /** @type {Record<string, MLTensor>} */ (targets));
  }

  /**
   * @param {Record<string, MLTensor>} inputs
   * @param {Record<string, MLTensor>} outputs
   */
  dispatch(inputs, outputs) {
    const session = this.current;
    if (!session) throw new TypeError('dispatch() needs sizes: pass dims to load(), or call resize()');
    const own = (/** @type {0 | 1} */ side, tensors = side ? session.inputTensors : session.outputTensors) =>
      Object.fromEntries(this.#state.map((pair) => [pair[side], tensors[pair[side]]]));
    this.#advance(session, () => session.dispatch({ ...inputs, ...own(1) }, { ...outputs, ...own(0) }));
  }

  /** @param {MLTensor | null | undefined} tensor */
  #clear(tensor) {
    if (tensor) this.context.writeTensor(tensor, new Uint8Array(byteLength(tensor)));
  }

  reset() {
    for (const [, input] of this.#state) this.#clear(this.#latest?.inputTensors[input]);
  }

  dispose() {
    this.#kept = undefined;
    [...this.#sessions.keys()].forEach((key) => this.#drop(key));
    if (!this.#options.context) Promise.all(this.#destroying).then(() => this.context?.destroy());
  }
}
