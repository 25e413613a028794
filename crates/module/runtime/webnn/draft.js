// A graph that is being built: it takes its constants as they arrive, and then becomes a session.
import { refusal } from '../errors.js';
import { fetchFile } from '../files.js';
import { Session } from './session.js';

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

/**
 * The node whose label is in an error. The names are fetched only now.
 * @param {URL} namesUrl a JSON list of how many builder calls each node makes, and its name
 * @param {Error} error
 */
export async function culprit(namesUrl, { message }) {
  let call = Number(/call_(\d+)/.exec(message)?.[1]);
  /** @type {[number, string][]} */
  const nodes = call >= 0 ? await fetchFile(namesUrl, {}).then((file) => file.json()).catch(() => []) : [];
  return `the ${nodes.find(([calls]) => (call -= calls) < 0)?.[1] ?? 'graph'}`;
}

/** @implements {ConstantSink} */
export class Draft {
  /** @type {MLOperand[]} */
  #constants = [];
  #context;
  #builder;
  graph;

  /**
   * @param {MLContext} context
   * @param {WebnnGraph} graph
   */
  constructor(context, graph) {
    this.#context = context;
    this.#builder = new MLGraphBuilder(context);
    this.graph = graph;
  }

  /** @type {ConstantSink['accept']} */
  accept(index, descriptor, bytes) {
    if (this.graph.reads && !this.graph.reads.includes(index)) return;
    try {
      this.#constants[index] = this.#builder.constant(descriptor, bytes);
    } catch (error) {
      throw refusal(/** @type {Error} */ (error));
    }
  }

  /** @param {number[]} sizes */
  async build(sizes) {
    const context = this.#context;
    const builder = this.#builder;
    const declaredInputs = this.graph.inputs(sizes);
    const inputs = this.#asDeviceTakes('input', declaredInputs);
    const outputs = this.#asDeviceTakes('output', this.graph.outputs(sizes));

    const operands = inputs.flatMap(({ tensor }, index) =>
      tensor ? [this.#cast(builder.input(`input${index}`, tensor), declaredInputs[index].tensor)] : []);
    const results = this.graph.build(labelling(builder), operands, this.#constants, sizes).values();
    const nextResult = (/** @type {Descriptor} */ tensor) =>
      this.#cast(/** @type {MLOperand} */ (results.next().value), tensor);
    /** @type {Record<string, MLOperand>} */
    const named = {};
    outputs.forEach(({ tensor }, index) => tensor && (named[`output${index}`] = nextResult(tensor)));
    const { overflowChecks } = this.graph;
    const flagsType = /** @type {Descriptor} */ ({ dataType: 'int32', shape: [overflowChecks.length] });
    if (overflowChecks.length) named.overflow = nextResult(flagsType);

    const createTensors = (/** @type {Port[]} */ ports) => Promise.all(ports.map(({ tensor }) =>
      tensor && context.createTensor({ ...tensor, readable: true, writable: true })));
    const [graph, overflowFlags, inputTensors, outputTensors] = await Promise.all([
      // A model whose outputs are all empty has nothing to compute.
      Object.keys(named).length ? builder.build(named) : null,
      overflowChecks.length ? context.createTensor({ ...flagsType, readable: true }) : null,
      createTensors(inputs),
      createTensors(outputs),
    ]);
    return new Session({ context, graph, inputs, outputs, inputTensors, outputTensors, overflowChecks, overflowFlags });
  }

  /**
   * Core ML takes no 8-bit ports, so there they are int32.
   * @param {'input' | 'output'} side
   * @param {Port[]} ports
   * @returns {Port[]}
   */
  #asDeviceTakes(side, ports) {
    const { dataTypes } = this.#context.opSupportLimits()[side];
    return ports.map((each) => {
      const { tensor } = each;
      if (!tensor?.dataType.endsWith('int8') || dataTypes.includes(tensor.dataType)) return each;
      return { ...each, tensor: { ...tensor, dataType: 'int32' } };
    });
  }

  /**
   * @param {MLOperand} operand
   * @param {Descriptor | null} tensor
   */
  #cast(operand, tensor) {
    return tensor && operand.dataType !== tensor.dataType ? this.#builder.cast(operand, tensor.dataType) : operand;
  }
}
