// One graph, built for one set of sizes, with a tensor for each input and output.
import { ARRAYS, convert } from '../arrays.js';
import { byName } from '../ports.js';

/** @typedef {Record<string, MLTensor | null>} NamedTensors */

/**
 * The graph knows its ports by position, and only those that have a tensor.
 * @param {'input' | 'output'} side
 * @param {Port[]} ports
 * @param {NamedTensors} tensors
 */
function bindTensors(side, ports, tensors) {
  const typeOf = (/** @type {Descriptor | null} */ tensor) => tensor && `${tensor.dataType}[${tensor.shape}]`;
  /** @type {Record<string, MLTensor>} */
  const bound = {};
  ports.forEach(({ name, tensor }, index) => {
    if (!tensor) return;
    const given = Object.hasOwn(tensors, name) ? tensors[name] : null;
    if (!given || typeOf(given) !== typeOf(tensor)) {
      throw new TypeError(`The ${side} "${name}" needs an MLTensor of ${typeOf(tensor)}, not ${typeOf(given)}`);
    }
    bound[side + index] = given;
  });
  return bound;
}

export class Session {
  /** @type {Session | undefined} */
  prelude;
  /** @type {Promise<unknown> | undefined} */
  #lastRun;
  #context;
  #graph;
  #overflowChecks;
  #overflowFlags;

  /**
   * @param {object} parts
   * @param {MLContext} parts.context
   * @param {MLGraph | null} parts.graph
   * @param {Port[]} parts.inputs
   * @param {Port[]} parts.outputs
   * @param {(MLTensor | null)[]} parts.inputTensors
   * @param {(MLTensor | null)[]} parts.outputTensors
   * @param {string[]} parts.overflowChecks the nodes that may overflow
   * @param {MLTensor | null} parts.overflowFlags whether each did
   */
  constructor({ context, graph, inputs, outputs, inputTensors, outputTensors, overflowChecks, overflowFlags }) {
    this.#context = context;
    this.#graph = graph;
    this.#overflowChecks = overflowChecks;
    this.#overflowFlags = overflowFlags;
    this.inputs = inputs;
    this.outputs = outputs;
    this.inputTensors = byName(inputs, (_, index) => inputTensors[index]);
    this.outputTensors = byName(outputs, (_, index) => outputTensors[index]);
  }

  /**
   * @param {NamedTensors} inputs
   * @param {NamedTensors} outputs
   */
  dispatch(inputs, outputs) {
    const boundInputs = bindTensors('input', this.inputs, inputs);
    const boundOutputs = bindTensors('output', this.outputs, outputs);
    if (this.#overflowFlags) boundOutputs.overflow = this.#overflowFlags;
    if (this.#graph) this.#context.dispatch(this.#graph, boundInputs, boundOutputs);
  }

  /**
   * The inputs that have a tensor, in its type. This is the step that may fail, so it writes nothing.
   * @param {NamedData[]} inputs
   */
  encode(inputs) {
    return inputs.flatMap(({ name, data }) => {
      const tensor = Object.hasOwn(this.inputTensors, name) && this.inputTensors[name];
      return tensor && data ? [{ name, data: convert(data, tensor.dataType, `The input "${name}"`) }] : [];
    });
  }

  /** @param {ReturnType<Session['encode']>} encoded */
  write(encoded) {
    for (const { name, data } of encoded) {
      this.#context.writeTensor(/** @type {MLTensor} */ (this.inputTensors[name]), data);
    }
  }

  /**
   * Queues everything before it returns, so concurrent calls cannot mix.
   * @param {Port[]} outputs those to read
   * @returns {Promise<Record<string, Tensor>>}
   */
  run(outputs) {
    this.dispatch(this.inputTensors, this.outputTensors);
    const read = (/** @type {MLTensor | null} */ tensor) =>
      tensor ? this.#context.readTensor(tensor) : new ArrayBuffer(0);
    const tensors = outputs.map(({ name }) => this.outputTensors[name]);
    const reading = Promise.all([this.#overflowFlags, ...tensors].map(read));
    this.#lastRun = reading.catch(() => {});
    return reading.then(([flags, ...buffers]) => {
      const node = this.#overflowChecks[new Int32Array(flags).findIndex(Boolean)];
      if (node) throw new RangeError(`${node} computed a 64-bit integer that does not fit in int32`);
      return byName(outputs, ({ name, dataType, shape, tensor }, index) => {
        const elements = new ARRAYS[tensor?.dataType ?? dataType](buffers[index]);
        return { data: convert(elements, dataType, `The output "${name}"`), shape: [...shape], dataType };
      });
    });
  }

  /** Frees the graph and the tensors, once the runs already started have their results. */
  async destroy() {
    await this.#lastRun;
    for (const tensor of [this.inputTensors, this.outputTensors].flatMap(Object.values)) tensor?.destroy();
    this.#overflowFlags?.destroy();
    this.#graph?.destroy();
    await this.prelude?.destroy();
  }
}
