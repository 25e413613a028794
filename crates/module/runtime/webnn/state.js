// State on WebNN. It lies in the input tensors of the session that ran last, and moves by swapping tensors.
import { byteLength, isSameShape } from '../arrays.js';
import { stateMismatch } from '../errors.js';

/** @typedef {import('./session.js').Session} Session */

/**
 * @param {Session} session
 * @param {string} input
 */
const inputShape = (session, input) => session.inputs.find(({ name }) => name === input)?.shape ?? [];

export class WebnnState {
  /** @type {Session | undefined} */
  holder;
  /** Whether it is zeros that no run has changed, and so may take any shape. */
  #isBlank = true;
  #context;
  #pairs;

  /**
   * @param {MLContext} context
   * @param {StatePair[]} pairs
   */
  constructor(context, pairs) {
    this.#context = context;
    this.#pairs = pairs;
  }

  /**
   * Brings the state into a session's inputs, or throws and leaves it where it is.
   * @param {Session} session
   * @param {string[]} fed the inputs that the caller gives
   */
  moveTo(session, fed) {
    const holder = this.holder ?? session;
    const inputs = holder === session ? [] : this.#pairs.map(({ input }) => input);
    const fits = (/** @type {string} */ input) => isSameShape(inputShape(holder, input), inputShape(session, input));
    const misshapen = inputs.find((input) => !this.#isBlank && !fed.includes(input) && !fits(input));
    if (misshapen !== undefined) {
      throw stateMismatch(misshapen, inputShape(holder, misshapen), inputShape(session, misshapen));
    }
    for (const input of inputs) {
      const own = session.inputTensors[input];
      if (fits(input)) {
        session.inputTensors[input] = holder.inputTensors[input];
        holder.inputTensors[input] = own;
      } else {
        this.#clear(own);
      }
    }
    this.holder = session;
  }

  /** @param {Session} session has been dispatched, and what it writes is the next run's state */
  advance({ inputTensors, outputTensors }) {
    for (const { input, output } of this.#pairs) {
      const spent = inputTensors[input];
      if (!spent) continue;
      inputTensors[input] = outputTensors[output];
      outputTensors[output] = spent;
    }
    this.#isBlank = false;
  }

  /** @param {MLTensor | null | undefined} tensor */
  #clear(tensor) {
    if (tensor) this.#context.writeTensor(tensor, new Uint8Array(byteLength(tensor)));
  }

  reset() {
    for (const { input } of this.#pairs) this.#clear(this.holder?.inputTensors[input]);
    this.#isBlank = true;
  }
}
