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
  const [found, wanted] = [`${stored.dataType ?? declared}[${stored.shape ?? shape}]`, `${declared}[${shape}]`];
  if (found !== wanted) throw new TypeError(`The tensor "${key}" is ${found}, but the graph declares ${wanted}`);
  const bytes = weightBytes(weights, key);
  const data = dataType === declared ? bytes : widenNibbles(bytes, elementCount(shape), declared === 'int4');
  return builder.constant({ dataType, shape }, data);
}

/**
 * @param {GraphDefinition} definition
 * @param {MLContext} context
 * @param {WeightsFile | undefined} weights
 * @param {Record<string, number>} dims
 */
export function buildDefined(definition, context, weights, dims) {
  const sizes = checkedSizes(definition, { ...Object.fromEntries(definition.bounds), ...dims });
  const builder = new MLGraphBuilder(context);
  const inputs = definition.inputs(sizes).map((input) => inputOrWeight(builder, weights, input));
  const results = definition.build(builder, inputs, [], sizes);
  return builder.build(Object.fromEntries(definition.outputs.map((name, index) => [name, results[index]])));
}
