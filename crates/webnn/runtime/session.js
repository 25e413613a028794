// One graph, built for one set of sizes, with a tensor for each input and output.

import { byName, feed, result } from './ports.js';

/**
 * @param {Port[]} ports
 * @returns {Record<string, Descriptor & { tensor: Descriptor | null }>}
 */
const describe = (ports) => byName(ports, ({ dataType, shape, tensor }) => ({ dataType, shape, tensor }));

/**
 * The graph knows its ports by position, and only those that have a tensor.
 * @template T
 * @param {string} prefix
 * @param {Port[]} ports
 * @param {(port: Port, index: number) => T} value
 */
function bound(prefix, ports, value) {
  const entries = ports.flatMap((port, index) => (port.tensor ? [[prefix + index, value(port, index)]] : []));
  return Object.fromEntries(entries);
}

export class Session {
  /**
   * @param {MLContext} context
   * @param {Definition} definition
   * @param {number[]} sizes
   * @param {(accept: (descriptor: Descriptor, bytes: Uint8Array) => void) => unknown} eachWeight
   */
  static async build(context, definition, sizes, eachWeight) {
    const builder = new MLGraphBuilder(context);
    /** @type {MLOperand[]} */
    const weights = [];
    await eachWeight((descriptor, bytes) => weights.push(builder.constant(descriptor, bytes)));

    const ports = [definition.inputs(sizes), definition.outputs(sizes)];
    const inputs = ports[0].flatMap(({ tensor }, index) => (tensor ? [builder.input(`input${index}`, tensor)] : []));
    const results = definition.build(builder, inputs, weights, sizes).values();
    const outputs = bound('output', ports[1], () => /** @type {MLOperand} */ (results.next().value));
    const checked = definition.overflowChecks;
    if (checked.length) outputs.overflow = /** @type {MLOperand} */ (results.next().value);
    const create = (/** @type {Port} */ { tensor }) =>
      tensor && context.createTensor({ ...tensor, readable: true, writable: true });
    const [graph, flags, ...tensors] = await Promise.all([
      // A model whose outputs are all empty has nothing to compute.
      Object.keys(outputs).length ? builder.build(outputs) : null,
      checked.length ? context.createTensor({ dataType: 'int32', shape: [checked.length], readable: true }) : null,
      ...ports.map((side) => Promise.all(side.map(create))),
    ]);
    return new Session(context, graph, ports, tensors, { checked, flags });
  }

  /**
   * @param {MLContext} context
   * @param {MLGraph | null} graph
   * @param {Port[][]} ports the inputs, then the outputs
   * @param {(MLTensor | null)[][]} tensors likewise
   * @param {{ checked: string[], flags: MLTensor | null }} overflow the nodes that may, and whether each did
   */
  constructor(context, graph, [inputs, outputs], [inputTensors, outputTensors], overflow) {
    this.context = context;
    this.graph = graph;
    this.overflow = overflow;
    this.inputPorts = inputs;
    this.outputPorts = outputs;
    this.inputs = describe(inputs);
    this.outputs = describe(outputs);
    this.inputTensors = byName(inputs, (_, index) => inputTensors[index]);
    this.outputTensors = byName(outputs, (_, index) => outputTensors[index]);
  }

  /**
   * @param {Record<string, MLTensor | null>} inputs
   * @param {Record<string, MLTensor | null>} outputs
   */
  dispatch(inputs, outputs) {
    const pick = (/** @type {string} */ side, /** @type {Port[]} */ ports, /** @type {typeof inputs} */ tensors) =>
      bound(side, ports, ({ name, tensor }) => {
        const given = Object.hasOwn(tensors, name) ? tensors[name] : null;
        const type = (/** @type {Descriptor | null} */ each) => each && `${each.dataType}[${each.shape}]`;
        if (given && type(given) === type(tensor)) return given;
        throw new TypeError(`The ${side} "${name}" needs an MLTensor of ${type(tensor)}, not ${type(given)}`);
      });
    const tensors = [pick('input', this.inputPorts, inputs), pick('output', this.outputPorts, outputs)];
    if (this.overflow.flags) tensors[1].overflow = this.overflow.flags;
    if (this.graph) this.context.dispatch(this.graph, tensors[0], tensors[1]);
  }

  /**
   * Throws, or queues everything before it returns, so concurrent calls cannot mix.
   * @param {Record<string, unknown>} feeds
   * @param {Port[]} inputs those to write
   * @param {Port[]} outputs those to read
   */
  run(feeds, inputs = this.inputPorts, outputs = this.outputPorts) {
    const { context, inputTensors, outputTensors } = this;
    inputs.map((input) => feed(input, feeds)).forEach((data, index) => {
      if (data) context.writeTensor(/** @type {MLTensor} */ (inputTensors[inputs[index].name]), data);
    });
    this.dispatch(inputTensors, outputTensors);
    const read = (/** @type {MLTensor | null} */ tensor) => (tensor ? context.readTensor(tensor) : new ArrayBuffer(0));
    const reading = Promise.all([this.overflow.flags, ...outputs.map(({ name }) => outputTensors[name])].map(read));
    this.lastRun = reading.catch(() => {});
    return reading.then(([flags, ...bytes]) => {
      const culprit = this.overflow.checked[new Int32Array(flags).findIndex(Boolean)];
      if (culprit) throw new RangeError(`${culprit} computed a 64-bit integer that does not fit in int32`);
      return byName(outputs, (output, index) => result(output, bytes[index]));
    });
  }

  /** Frees the graph and the tensors, once the runs already started have their results. */
  async destroy() {
    await this.lastRun;
    for (const tensor of [this.inputTensors, this.outputTensors].flatMap(Object.values)) tensor?.destroy();
    this.overflow.flags?.destroy();
    this.graph?.destroy();
  }
}
