// Inputs and outputs: their sizes, and their conversion between declared types and the graph's.

import { ARRAYS, convert, elementCount } from './arrays.js';

/**
 * @param {string} name
 * @param {DataType} dataType
 * @param {number[]} shape
 * @param {DataType | null} [tensorType] null if the graph has no tensor for it
 * @param {number[]} [tensorShape]
 * @returns {Port}
 */
export function port(name, dataType, shape, tensorType = dataType, tensorShape = shape) {
  return { name, dataType, shape, tensor: tensorType && { dataType: tensorType, shape: tensorShape } };
}

/**
 * The size of each open dimension, checked against the model's rules.
 * @param {Pick<Definition, 'dims' | 'guards'>} definition
 * @param {Record<string, number>} dims
 */
export function checkedSizes(definition, dims) {
  const sizes = definition.dims.map((name) => {
    if (!Object.hasOwn(dims, name)) {
      throw new TypeError(`The dimension "${name}" needs a size: pass { dims: { ${JSON.stringify(name)}: N } }`);
    }
    if (!Number.isInteger(dims[name]) || dims[name] < 1 || dims[name] >= 2 ** 31) {
      throw new RangeError(`The dimension "${name}" must be an integer from 1 to 2³¹ - 1, not ${dims[name]}`);
    }
    return dims[name];
  });
  for (const [holds, rule, names] of definition.guards(sizes)) {
    const given = names.map((name) => `${name} = ${dims[name]}`).join(', ');
    if (!holds) throw new RangeError(`${given} breaks the rule ${rule}`);
  }
  return sizes;
}

/**
 * What the caller gave for an input, in the type of its tensor.
 * @param {Port} input
 * @param {Record<string, unknown>} feeds
 */
export function feed({ name, dataType, shape, tensor }, feeds) {
  const subject = `The input "${name}"`;
  const expected = `a ${ARRAYS[dataType].name} of ${elementCount(shape)} elements, for ${dataType}[${shape}]`;
  let data = Object.hasOwn(feeds, name) ? feeds[name] : undefined;
  if (data === undefined) {
    if (tensor) throw new TypeError(`${subject} is missing: it must be ${expected}`);
    return undefined;
  }
  if (dataType === 'float16' && data instanceof Uint16Array) {
    data = new Float16Array(data.buffer, data.byteOffset, data.length);
  }
  if (!(data instanceof ARRAYS[dataType])) {
    throw new TypeError(`${subject} must be ${expected}, not ${Object(data).constructor?.name}`);
  }
  const { length } = /** @type {NumberArray} */ (data);
  if (length !== elementCount(shape)) throw new RangeError(`${subject} must be ${expected}, but has ${length}`);
  return tensor ? convert(/** @type {NumberArray} */ (data), tensor.dataType, subject) : undefined;
}

/**
 * An output as the caller sees it.
 * @param {Port} output
 * @param {ArrayBuffer} bytes
 */
export function result({ name, dataType, shape, tensor }, bytes) {
  const data = convert(new ARRAYS[tensor?.dataType ?? dataType](bytes), dataType, `The output "${name}"`);
  return { data, shape: [...shape], dataType };
}

/**
 * Names come from the model's file, so they become own properties whatever they are, even `__proto__`.
 * @template T
 * @param {Port[]} ports
 * @param {(port: Port, index: number) => T} value
 */
export const byName = (ports, value) => Object.fromEntries(ports.map((each, index) => [each.name, value(each, index)]));
