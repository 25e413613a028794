// Models whose outputs feed their next run. The state stays on the device, in two tensors that swap roles.

import { byteLength } from './arrays.js';
import { Model } from './model.js';

/** @typedef {import('./session.js').Session} Session */

/**
 * The ports that the caller still deals with.
 * @param {Port[]} ports
 * @param {string[]} names of those that carry state
 */
export const apartFrom = (ports, names) => ports.filter(({ name }) => !names.includes(name));

/**
 * Makes what a dispatch wrote the input of the next one.
 * @param {Session} session
 * @param {[string, string][]} state
 */
export function advance({ inputTensors, outputTensors }, state) {
  for (const [output, input] of state.filter(([, name]) => inputTensors[name])) {
    [inputTensors[input], outputTensors[output]] = [outputTensors[output], inputTensors[input]];
  }
}

export class StatefulModel extends Model {
  #state;
  #outputs;
  #inputs;

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  constructor(definition, options) {
    super(definition, options);
    this.#state = definition.state ?? [];
    this.#outputs = this.#state.map(([output]) => output);
    this.#inputs = this.#state.map(([, input]) => input);
  }

  get inputs() {
    return Object.fromEntries(Object.entries(super.inputs).filter(([name]) => !this.#inputs.includes(name)));
  }

  get outputs() {
    return Object.fromEntries(Object.entries(super.outputs).filter(([name]) => !this.#outputs.includes(name)));
  }

  /**
   * An input that carries state may be given too, and then replaces it.
   * @param {Record<string, unknown>} feeds
   */
  async run(feeds = {}) {
    const { session } = this;
    const inputs = apartFrom(session.inputPorts, this.#inputs.filter((name) => !Object.hasOwn(feeds, name)));
    const results = session.run(feeds, inputs, apartFrom(session.outputPorts, this.#outputs));
    advance(session, this.#state);
    return results;
  }

  /**
   * @param {Record<string, MLTensor>} inputs
   * @param {Record<string, MLTensor>} outputs
   */
  dispatch(inputs, outputs) {
    const { session } = this;
    const own = (/** @type {string[]} */ names, /** @type {Session['inputTensors']} */ tensors) =>
      Object.fromEntries(names.map((name) => [name, tensors[name]]));
    session.dispatch(
      { ...inputs, ...own(this.#inputs, session.inputTensors) },
      { ...outputs, ...own(this.#outputs, session.outputTensors) },
    );
    advance(session, this.#state);
  }

  /** Sets the state to zeros, after the runs already started. */
  reset() {
    for (const tensor of this.#inputs.map((name) => this.session.inputTensors[name])) {
      if (tensor) this.context.writeTensor(tensor, new Uint8Array(byteLength(tensor)));
    }
  }
}
