// One graph, built for one set of sizes, with a tensor for each input and output.
import { ARRAYS, convert } from '../arrays.js';
import { byName } from '../ports.js';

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

/**
 * A builder that labels each operator with its number, so that a refusal can be traced to a node.
 * @param {any} builder
 */
function labelling(builder) {
  let calls = 0;
  const method = (/** @type {string} */ name) => (/** @type {any[]} */ ...given) => {
    const place = given.length - Number(given.at(-1)?.constructor === Object);
    if (name !== 'constant') given[place] = { ...given[place], label: `call_${calls++}` };
    return builder[name](...given);
  };
  return new Proxy({}, { get: (_, name) => (name === 'bare' ? builder : method(String(name))) });
}

export class Session {
  /** @type {Session | undefined} */
  prelude;

  /**
   * @param {MLContext} context
   * @param {MLGraphBuilder} builder
   * @param {MLOperand[]} weights
   * @param {WebnnGraph} definition
   * @param {number[]} sizes
   */
  static async build(context, builder, weights, definition, sizes) {
    const limits = context.opSupportLimits();
    // Core ML takes no 8-bit ports, so there they are int32.
    const carried = (/** @type {'input' | 'output'} */ side, /** @type {Port[]} */ ports) => ports.map((port) => {
      const isTaken = !port.tensor?.dataType.endsWith('int8') || limits[side].dataTypes.includes(port.tensor.dataType);
      return isTaken ? port : /** @type {Port} */ ({ ...port, tensor: { ...port.tensor, dataType: 'int32' } });
    });
    const declared = definition.inputs(sizes);
    const ports = [carried('input', declared), carried('output', definition.outputs(sizes))];
    const as = (/** @type {MLOperand} */ operand, /** @type {Descriptor | null} */ tensor) =>
      tensor && operand.dataType !== tensor.dataType ? builder.cast(operand, tensor.dataType) : operand;

    const inputs = ports[0].flatMap(({ tensor }, index) =>
      tensor ? [as(builder.input(`input${index}`, tensor), declared[index].tensor)] : []);
    const results = definition.build(labelling(builder), inputs, weights, sizes).values();
    const next = () => /** @type {MLOperand} */ (results.next().value);
    const outputs = bound('output', ports[1], ({ tensor }) => as(next(), tensor));
    const checked = definition.overflowChecks;
    const flagType = /** @type {Descriptor} */ ({ dataType: 'int32', shape: [checked.length] });
    if (checked.length) outputs.overflow = as(next(), flagType);

    const create = (/** @type {Port} */ { tensor }) =>
      tensor && context.createTensor({ ...tensor, readable: true, writable: true });
    const [graph, flags, ...tensors] = await Promise.all([
      // A model whose outputs are all empty has nothing to compute.
      Object.keys(outputs).length ? builder.build(outputs) : null,
      checked.length ? context.createTensor({ ...flagType, readable: true }) : null,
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
    this.inputs = inputs;
    this.outputs = outputs;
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
    const tensors = [pick('input', this.inputs, inputs), pick('output', this.outputs, outputs)];
    if (this.overflow.flags) tensors[1].overflow = this.overflow.flags;
    if (this.graph) this.context.dispatch(this.graph, tensors[0], tensors[1]);
  }

  /** @param {Feed[]} feeds are all checked before any is written */
  write(feeds) {
    const writes = feeds.flatMap(({ name, data }) => {
      const tensor = Object.hasOwn(this.inputTensors, name) && this.inputTensors[name];
      return tensor && data ? [{ tensor, data: convert(data, tensor.dataType, `The input "${name}"`) }] : [];
    });
    for (const { tensor, data } of writes) this.context.writeTensor(tensor, data);
  }

  /**
   * Throws, or queues everything before it returns, so concurrent calls cannot mix.
   * @param {Feed[]} feeds
   * @param {Port[]} outputs those to read
   * @returns {Promise<Results>}
   */
  run(feeds, outputs) {
    const { context, inputTensors, outputTensors } = this;
    this.write(feeds);
    this.dispatch(inputTensors, outputTensors);
    const read = (/** @type {MLTensor | null} */ tensor) => (tensor ? context.readTensor(tensor) : new ArrayBuffer(0));
    const reading = Promise.all([this.overflow.flags, ...outputs.map(({ name }) => outputTensors[name])].map(read));
    this.lastRun = reading.catch(() => {});
    return reading.then(([flags, ...bytes]) => {
      const culprit = this.overflow.checked[new Int32Array(flags).findIndex(Boolean)];
      if (culprit) throw new RangeError(`${culprit} computed a 64-bit integer that does not fit in int32`);
      return byName(outputs, ({ name, dataType, shape, tensor }, index) => {
        const data = convert(new ARRAYS[tensor?.dataType ?? dataType](bytes[index]), dataType, `The output "${name}"`);
        return { data, shape: [...shape], dataType };
      });
    });
  }

  /** Frees the graph and the tensors, once the runs already started have their results. */
  async destroy() {
    await this.lastRun;
    for (const tensor of [this.inputTensors, this.outputTensors].flatMap(Object.values)) tensor?.destroy();
    this.overflow.flags?.destroy();
    this.graph?.destroy();
    await this.prelude?.destroy();
  }
}
