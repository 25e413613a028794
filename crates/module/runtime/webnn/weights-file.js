// The interface of webnn-graph's `emit-js`: the page fetches the weights, and gets an `MLGraph`.

import { elementCount } from '../arrays.js';
import { checkedSizes } from '../sizes.js';

/** @param {string | URL} url */
async function fetchWhole(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`Cannot load ${url}: the server answered ${response.status}`);
  return response;
}

export class WeightsFile {
  /**
   * @param {ArrayBuffer} buffer
   * @param {Manifest} manifest
   */
  constructor(buffer, manifest) {
    this.buffer = buffer;
    this.manifest = manifest;
  }

  /**
   * @param {string | URL} weightsUrl
   * @param {string | URL} manifestUrl
   */
  static async load(weightsUrl, manifestUrl) {
    const [buffer, manifest] = await Promise.all([
      fetchWhole(weightsUrl).then((response) => response.arrayBuffer()),
      fetchWhole(manifestUrl).then((response) => response.json()),
    ]);
    const { format = 'wg-weights-manifest', version = 1, endianness = 'little' } = manifest;
    if (format !== 'wg-weights-manifest' || version !== 1 || endianness !== 'little' || !manifest.tensors) {
      throw new Error(`${manifestUrl} is not a little-endian weights manifest of version 1`);
    }
    const weights = new this(buffer, manifest);
    // Offsets count from the start of the file, so the first shows whether there should be a header.
    const entries = Object.values(weights.manifest.tensors);
    const first = entries.reduce((least, entry) => Math.min(least, entry.byteOffset), Infinity);
    const hasHeader = String.fromCharCode(...new Uint8Array(buffer.slice(0, 8))) === 'WGWT\x01\0\0\0';
    if (hasHeader ? first < 8 : first === 8) {
      throw new Error(`${weightsUrl} is not the file that ${manifestUrl} describes`);
    }
    return weights;
  }

  getTensorNames() {
    return Object.keys(this.manifest.tensors ?? {});
  }

  /** @param {string} name */
  getSlice(name) {
    if (Object.hasOwn(this.manifest.tensors ?? {}, name)) return this.manifest.tensors[name];
    const renamed = this.getTensorNames().filter((key) => key.replaceAll('::', '__').replaceAll('.', '_') === name);
    if (renamed.length !== 1) throw new Error(`The manifest has no tensor "${name}"`);
    return this.manifest.tensors[renamed[0]];
  }

  /** @param {string} name */
  getData(name) {
    return weightBytes(this, name).slice().buffer;
  }
}

/**
 * @param {WeightsFile} weights
 * @param {string} key
 */
function weightBytes(weights, key) {
  const { byteOffset, byteLength: length } = weights.getSlice(key);
  if (byteOffset + length > weights.buffer.byteLength) {
    throw new RangeError(`The weights end inside the tensor "${key}"`);
  }
  return new Uint8Array(weights.buffer, byteOffset, length);
}

/**
 * Few devices take four-bit tensors, so each value gets a byte. Some files store them so already.
 * @param {Uint8Array} bytes
 * @param {number} count
 * @param {boolean} signed
 */
function widenNibbles(bytes, count, signed) {
  return new Uint8Array(count).map((_, index) => {
    const nibble = (bytes.length === count ? bytes[index] : bytes[index >> 1] >> (4 * (index & 1))) & 15;
    return signed && nibble > 7 ? nibble - 16 : nibble;
  });
}

/**
 * @param {MLGraphBuilder} builder
 * @param {WeightsFile | undefined} weights
 * @param {GraphInput} input
 */
function inputOrWeight(builder, weights, [name, declared, shape, key]) {
  const dataType = /** @type {DataType} */ (declared.replace('int4', 'int8'));
  if (key === undefined) return builder.input(name, { dataType, shape });
  if (!weights) throw new TypeError(`The graph needs a WeightsFile, for the tensor "${key}"`);
  const stored = weights.getSlice(key);
  const found = `${stored.dataType ?? declared}[${stored.shape ?? shape}]`;
  const wanted = `${declared}[${shape}]`;
  if (found !== wanted) throw new TypeError(`The tensor "${key}" is ${found}, but the graph declares ${wanted}`);
  const bytes = weightBytes(weights, key);
  const data = dataType === declared ? bytes : widenNibbles(bytes, elementCount(shape), declared === 'int4');
  return builder.constant({ dataType, shape }, data);
}

/**
 * @param {GraphDefinition} definition
 * @param {MLGraphBuilder} builder
 * @param {MLOperand[]} inputs
 * @param {number[]} sizes
 */
function namedResults(definition, builder, inputs, sizes) {
  const results = definition.build(builder, inputs, [], sizes);
  return Object.fromEntries(definition.outputs.map((name, index) => [name, results[index]]));
}

/**
 * Runs a graph that reads only weights, and hands over each of its outputs.
 * @param {GraphDefinition} expansion
 * @param {MLContext} context
 * @param {WeightsFile | undefined} weights
 * @param {(name: string, descriptor: Descriptor, bytes: Uint8Array) => void} accept
 */
async function expandWeights(expansion, context, weights, accept) {
  const builder = new MLGraphBuilder(context);
  const inputs = expansion.inputs([]).map((input) => inputOrWeight(builder, weights, input));
  const results = namedResults(expansion, builder, inputs, []);
  const descriptors = Object.values(results).map(({ dataType, shape }) => ({ dataType, shape: [...shape] }));
  const graph = await builder.build(results);
  /** @type {Record<string, MLTensor>} */
  const tensors = {};
  try {
    for (const [index, name] of expansion.outputs.entries()) {
      tensors[name] = await context.createTensor({ ...descriptors[index], readable: true });
    }
    context.dispatch(graph, {}, tensors);
    for (const [index, name] of expansion.outputs.entries()) {
      accept(name, descriptors[index], new Uint8Array(await context.readTensor(tensors[name])));
    }
  } finally {
    for (const resource of [graph, ...Object.values(tensors)]) resource.destroy();
  }
}

/**
 * @param {GraphDefinition} definition
 * @param {GraphDefinition[]} expansions whose outputs are constants of the graph, and among its inputs
 * @param {MLContext} context
 * @param {WeightsFile | undefined} weights
 * @param {Record<string, number>} dims
 */
export async function buildDefined(definition, expansions, context, weights, dims) {
  const sizes = checkedSizes(definition, { ...Object.fromEntries(definition.bounds), ...dims });
  const builder = new MLGraphBuilder(context);
  /** @type {Map<string, MLOperand>} */
  const expanded = new Map();
  for (const expansion of expansions) {
    await expandWeights(expansion, context, weights, (name, descriptor, bytes) => {
      expanded.set(name, builder.constant(descriptor, bytes));
    });
  }
  const operand = (/** @type {GraphInput} */ input) => expanded.get(input[0]) ?? inputOrWeight(builder, weights, input);
  return builder.build(namedResults(definition, builder, definition.inputs(sizes).map(operand), sizes));
}
