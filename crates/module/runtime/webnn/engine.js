// A model on WebNN.
import { untilAborted } from '../abort.js';
import { isSameShape } from '../arrays.js';
import { refusal } from '../errors.js';
import { isState } from '../ports.js';
import { hasAllSizes } from '../sizes.js';
import { Sessions } from './sessions.js';
import { WebnnState } from './state.js';
import { WebnnWeights } from './weights.js';

/** @typedef {import('./session.js').Session} Session */

/** @param {LoadOptions['device']} device */
async function createContext(device) {
  const ml = /** @type {NonNullable<Navigator['ml']>} */ (navigator.ml);
  // Chromium reads `deviceType`, and the specification `accelerated`.
  return ml.createContext(device && { deviceType: device, accelerated: device !== 'cpu' }).catch((cause) => {
    throw refusal(new Error(`This browser has no WebNN back end: ${cause.message}`, { cause }));
  });
}

/**
 * WebNN's results have been read back already, so a kept one only gains the methods of its kind.
 * @param {Tensor} result
 * @returns {KeptTensor}
 */
function keptCopy(result) {
  /** @type {KeptTensor} */
  const kept = {
    ...result,
    async read() {
      if (!kept.data) throw new TypeError('A kept tensor has been disposed');
      return kept.data.slice();
    },
    dispose() {
      kept.data = undefined;
    },
  };
  return kept;
}

/**
 * @param {Record<string, MLTensor | null>} tensors
 * @param {(name: string) => boolean} isWanted
 */
const pick = (tensors, isWanted) => Object.fromEntries(Object.entries(tensors).filter(([name]) => isWanted(name)));

/** @param {Feeds} feeds */
export function checkNamesAgree({ namesAgree }) {
  if (!namesAgree) throw refusal(new RangeError('On WebNN, dimensions of one name must have one size'));
}

/** @implements {Engine} */
export class WebnnEngine {
  backend = /** @type {const} */ ('webnn');
  /** @type {MLContext | undefined} */
  context;
  /** @type {Session | undefined} The one for the sizes given to `load` or `resize`. */
  current;
  // These two exist once it is connected.
  #sessions = /** @type {Sessions} */ (/** @type {unknown} */ (undefined));
  #state = /** @type {WebnnState} */ (/** @type {unknown} */ (undefined));
  #setting;
  #weights;

  /**
   * @param {EngineSetting<WebnnProgram>} setting
   * @param {{ mayRebuild?: boolean }} [options] whether it is likely to need the weights for another graph
   */
  constructor(setting, { mayRebuild = true } = {}) {
    const { program, options } = setting;
    this.#setting = setting;
    this.#weights = new WebnnWeights(setting, {
      keepsCopies: program.dims.length > 0 && (options.keepWeights ?? mayRebuild),
    });
  }

  async connect() {
    const { program, options } = this.#setting;
    const lacksArray = program.needsFloat16Array && !globalThis.Float16Array;
    if (lacksArray) throw refusal(new Error('WebNN needs Float16Array here'));
    this.context = options.context ?? (await createContext(options.device));
    this.#sessions = new Sessions(this.#setting, this.context, this.#weights);
    this.#state = new WebnnState(this.context, program.state);
  }

  /**
   * Builds the graph if the sizes are known, and otherwise only fetches the weights.
   * @type {Engine['load']}
   */
  async load(source, dims) {
    if (hasAllSizes(this.#setting.program.dims, dims)) this.current = await this.#sessions.findOrBuild(dims, source);
    else if (this.#weights.keepsCopies) await this.#weights.pour(() => ({ accept() {} }), source);
  }

  /** @type {NonNullable<Engine['builtPorts']>} */
  builtPorts(side) {
    return this.current?.[side];
  }

  /** @param {Dims} dims */
  async sessionFor(dims) {
    const session = await this.#sessions.findOrBuild(dims);
    this.#sessions.trim([this.current, this.#state.holder, session]);
    return session;
  }

  /** @type {Engine['isReady']} */
  isReady({ dims, namesAgree }) {
    return namesAgree && Boolean(this.#sessions.find(dims));
  }

  /** @type {Engine['prepare']} */
  async prepare(run) {
    checkNamesAgree(run);
    await this.sessionFor(run.dims);
    return () => this.run(run);
  }

  /** @type {Engine['run']} */
  async run({ dims, inputs, keep, signal }) {
    const running = this.runSession(/** @type {Session} */ (this.#sessions.find(dims)), inputs);
    // A dispatch cannot be stopped, and a run that has changed the state must not pass for an aborted one.
    const results = await untilAborted(running, this.#setting.program.state.length ? undefined : signal);
    return Object.fromEntries(Object.entries(results).map(([name, result]) =>
      [name, keep.includes(name) ? keptCopy(result) : result]));
  }

  /**
   * @param {Session} session
   * @param {NamedData[]} inputs
   */
  runSession(session, inputs) {
    this.#sessions.checkContext();
    const encoded = session.encode(inputs);
    this.#state.moveTo(session, encoded.map(({ name }) => name));
    session.write(encoded);
    const results = session.run(session.outputs.filter(({ name }) => !this.#isState('outputs', name)));
    this.#state.advance(session);
    return results.catch(async (error) => {
      // The context tells of its loss just after its work fails.
      await new Promise((resolve) => setTimeout(resolve));
      this.#sessions.checkContext();
      throw error;
    });
  }

  /** @type {(side: Side, name: string) => boolean} */
  #isState(side, name) {
    return isState(this.#setting.program.state, side, name);
  }

  /** @type {NonNullable<Engine['dispatch']>} */
  dispatch(inputs, outputs) {
    const session = this.current;
    if (!session) throw new TypeError('dispatch() needs sizes: pass dims to load(), or call resize()');
    this.#sessions.checkContext();
    this.#state.moveTo(session, []);
    const defaults = this.#writeDefaults(session, inputs);
    const ownInputs = pick(session.inputTensors, (name) => this.#isState('inputs', name) || defaults.includes(name));
    const ownOutputs = pick(session.outputTensors, (name) => this.#isState('outputs', name));
    session.dispatch({ ...inputs, ...ownInputs }, { ...outputs, ...ownOutputs });
    this.#state.advance(session);
  }

  /**
   * Writes the default of each input that is not given, if it has the session's shape, and says which those are.
   * @param {Session} session
   * @param {Record<string, MLTensor>} given
   */
  #writeDefaults(session, given) {
    const missing = session.inputs.flatMap(({ name, shape }) => {
      const value = Object.hasOwn(given, name) ? undefined : this.#setting.defaults.get(name);
      return value && isSameShape(value.shape, shape) ? [{ name, data: value.data }] : [];
    });
    session.write(session.encode(missing));
    return missing.map(({ name }) => name);
  }

  /** @type {Engine['resize']} */
  async resize(dims) {
    const old = this.current;
    if (hasAllSizes(this.#setting.program.dims, dims)) this.current = await this.sessionFor(dims);
    this.#state.reset();
    if (this.current) this.#state.moveTo(this.current, []);
    if (old && old !== this.current) this.#sessions.drop(old);
  }

  reset() {
    this.#state.reset();
  }

  dispose() {
    this.#weights.dispose();
    const dropped = this.#sessions?.dropAll();
    if (!this.#setting.options.context) dropped?.then(() => this.context?.destroy());
  }
}
