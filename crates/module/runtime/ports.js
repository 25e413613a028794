// Inputs and outputs: their shapes, and their conversion between the caller's arrays and the declared types.
import { ARRAYS, convert, elementCount } from './arrays.js';

/**
 * @param {string} name
 * @param {DataType} dataType
 * @param {number[]} shape
 * @param {DataType | null} [tensorType] null if WebNN's graph has no tensor for it
 * @param {number[]} [tensorShape]
 * @returns {Port}
 */
export function port(name, dataType, shape, tensorType = dataType, tensorShape = shape) {
  return { name, dataType, shape, tensor: tensorType && { dataType: tensorType, shape: tensorShape } };
}

/**
 * Names come from the model's file, so they become own properties whatever they are, even `__proto__`.
 * @template T
 * @param {Port[]} ports
 * @param {(port: Port, index: number) => T} value
 */
export const byName = (ports, value) => Object.fromEntries(ports.map((each, index) => [each.name, value(each, index)]));

/**
 * An input's elements in its declared type.
 * @param {Port} input
 * @param {unknown} data
 */
function checkedData({ name, dataType, shape }, data) {
  const subject = `The input "${name}"`;
  const expected = () => `a ${ARRAYS[dataType].name} of ${elementCount(shape)} elements, for ${dataType}[${shape}]`;
  if (dataType === 'float16' && data instanceof Uint16Array) {
    data = new ARRAYS.float16(/** @type {ArrayBuffer} */ (data.buffer), data.byteOffset, data.length);
  } else if (!dataType.startsWith('float') && (data instanceof Int32Array || Array.isArray(data))) {
    // As a plain array, a negative number is not taken for the bits of an unsigned one.
    data = convert(dataType.startsWith('u') ? Array.from(data) : data, dataType, subject);
  }
  if (!(data instanceof ARRAYS[dataType])) {
    throw new TypeError(`${subject} must be ${expected()}, not ${Object(data).constructor?.name}`);
  }
  const array = /** @type {NumberArray} */ (data);
  if (array.length !== elementCount(shape)) {
    throw new RangeError(`${subject} must be ${expected()}, but has ${array.length}`);
  }
  return array;
}

/**
 * What the caller gave to `run`, checked. An input without a shape takes it from the sizes of its dimensions.
 * @param {Definition} definition
 * @param {Record<string, any>} feeds
 * @param {Record<string, number>} loadedDims
 * @returns {Feeds}
 */
export function checkedFeeds(definition, feeds, loadedDims) {
  const sizes = definition.dims.map((name) => (Object.hasOwn(loadedDims, name) ? loadedDims[name] : NaN));
  const given = definition.inputs(sizes).map(({ name }) => (Object.hasOwn(feeds, name) ? feeds[name] : undefined));
  /** @type {number[]} */
  const seen = [];
  let agrees = true;
  definition.axes?.forEach((axes, index) => axes.forEach((dim, axis) => {
    const size = given[index]?.shape?.[axis];
    if (dim >= 0 && size !== undefined && (sizes[dim] = seen[dim] ??= size) !== size) agrees = false;
  }));
  const inputs = definition.inputs(sizes).map((input, index) => {
    const [feed, { name, dataType }, axes] = [given[index], input, definition.axes?.[index] ?? []];
    const declared = () => `[${input.shape.map((size, axis) => definition.dims[axes[axis]] ?? size)}]`;
    if (feed === undefined && !definition.unread.includes(name) && !definition.state.some(([, fed]) => fed === name)) {
      throw new TypeError(`The input "${name}" is missing: it must be a ${ARRAYS[dataType].name} for ${declared()}`);
    }
    const shape = feed?.shape ? [...feed.shape] : input.shape;
    const fits = (/** @type {number} */ size, /** @type {number} */ axis) =>
      axes[axis] >= 0 ? Number.isInteger(size) && size >= 0 && size < 2 ** 31 : size === input.shape[axis];
    if (feed?.shape && (shape.length !== input.shape.length || !shape.every(fits))) {
      throw new RangeError(`The input "${name}" has the shape [${shape}], but must have ${declared()}`);
    }
    const open = definition.dims[axes[shape.findIndex(Number.isNaN)]];
    if (open !== undefined) {
      const advice = `give it as { data, shape }, or pass { dims: { ${JSON.stringify(open)}: N } } to load()`;
      throw new TypeError(`The dimension "${open}" of the input "${name}" needs a size: ${advice}`);
    }
    if (feed === undefined) return { name, shape, dataType };
    if (feed?.slot === undefined) {
      return { name, shape, dataType, data: checkedData({ ...input, shape }, feed?.data ?? feed) };
    }
    if (feed.dataType !== dataType) throw new TypeError(`The input "${name}" is ${dataType}, not ${feed.dataType}`);
    return { name, shape, dataType, slot: feed.slot };
  });
  const dims = Object.fromEntries(definition.dims.map((name, index) => [name, sizes[index]]));
  return { inputs, dims, agrees };
}

/**
 * The same feeds, safe from the caller's later changes.
 * @param {Feeds} feeds
 */
export const snapshot = (feeds) => ({
  ...feeds,
  inputs: feeds.inputs.map((input) => ({ ...input, data: input.data?.slice() })),
});
