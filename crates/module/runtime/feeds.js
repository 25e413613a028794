// What a caller gives for a model's inputs, checked and brought into the declared types.
import { ARRAYS, convert, elementCount, inThisRealm } from './arrays.js';
import { isState, portsAt } from './ports.js';

/**
 * An input's elements in its declared type.
 * @param {Feed} input
 * @param {unknown} given
 */
function checkedData({ name, dataType, shape }, given) {
  let data = inThisRealm(given);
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
 * The sizes that the inputs' own shapes give, over those that were loaded. The first to give one counts.
 * @param {Definition} definition
 * @param {any[]} given for each input
 * @param {Dims} loaded
 */
function sizesOfRun(definition, given, loaded) {
  /** @type {number[]} */
  const seen = [];
  let namesAgree = true;
  definition.axes?.forEach((axes, input) => axes.forEach((dim, axis) => {
    const size = given[input]?.shape?.[axis];
    if (dim < 0 || size === undefined) return;
    seen[dim] ??= size;
    namesAgree &&= seen[dim] === size;
  }));
  const sizeOf = (/** @type {string} */ name) => (Object.hasOwn(loaded, name) ? loaded[name] : NaN);
  const dims = Object.fromEntries(definition.dims.map((name, dim) => [name, seen[dim] ?? sizeOf(name)]));
  return { dims, namesAgree };
}

/**
 * @param {Definition} definition
 * @param {Port} input with the run's sizes
 * @param {number[]} axes for each, its place among the dimensions, or -1
 * @param {any} given
 * @param {Engine} [engine] the one that will take a picture or a buffer
 * @returns {Feed}
 */
function checkedFeed(definition, input, axes, given, engine) {
  const { name, dataType } = input;
  const declared = () => `[${input.shape.map((size, axis) => definition.dims[axes[axis]] ?? size)}]`;
  if (given === undefined && !definition.unread.includes(name) && !isState(definition.state, 'inputs', name)) {
    throw new TypeError(`The input "${name}" is missing: it must be a ${ARRAYS[dataType].name} for ${declared()}`);
  }
  const shape = given?.shape ? [...given.shape] : input.shape;
  const fits = (/** @type {number} */ size, /** @type {number} */ axis) =>
    axes[axis] >= 0 ? Number.isInteger(size) && size >= 0 && size < 2 ** 31 : size === input.shape[axis];
  if (given?.shape && (shape.length !== input.shape.length || !shape.every(fits))) {
    throw new RangeError(`The input "${name}" has the shape [${shape}], but must have ${declared()}`);
  }
  const open = definition.dims[axes[shape.findIndex(Number.isNaN)]];
  if (open !== undefined) {
    const advice = `give it as { data, shape }, or pass { dims: { ${JSON.stringify(open)}: N } } to load()`;
    throw new TypeError(`The dimension "${open}" of the input "${name}" needs a size: ${advice}`);
  }

  const feed = { name, dataType, shape };
  if (given === undefined) return feed;
  if (given?.image && definition.readPicture) return definition.readPicture(feed, given, engine);
  if (!given?.read && given?.buffer?.mapAsync) {
    if (engine?.gpuDevice) return { ...feed, buffer: given.buffer };
    throw new TypeError(`The input "${name}" is a GPUBuffer, but the model is not on WebGPU. Give it as { data }`);
  }
  if (given?.data || !given?.read) return { ...feed, data: checkedData(feed, given?.data ?? given) };
  if (given.dataType !== dataType) throw new TypeError(`The input "${name}" is ${dataType}, not ${given.dataType}`);
  return { ...feed, kept: given };
}

/**
 * An input without a shape takes it from the sizes of its dimensions.
 * @param {ModelSetting} setting
 * @param {Record<string, unknown>} inputs
 * @param {Dims} loadedDims
 * @param {Engine} [engine]
 * @returns {Feeds}
 */
export function checkedFeeds({ definition, defaults, checker }, inputs, loadedDims, engine) {
  const names = portsAt(definition, 'inputs', loadedDims).map(({ name }) => name);
  const constant = definition.constants?.find((name) => Object.hasOwn(inputs, name));
  if (constant !== undefined) {
    throw new TypeError(`"${constant}" was compiled as a constant, so it cannot be fed. Leave it out of the inputs`);
  }
  checker.names('input', Object.keys(inputs), names);

  const given = names.map((name) => {
    const own = Object.hasOwn(inputs, name) ? inputs[name] : undefined;
    return own === undefined ? defaults.get(name) : own;
  });
  const { dims, namesAgree } = sizesOfRun(definition, given, loadedDims);
  const feeds = portsAt(definition, 'inputs', dims).map((input, index) =>
    checkedFeed(definition, input, definition.axes?.[index] ?? [], given[index], engine));
  return { inputs: feeds, dims, namesAgree };
}

/**
 * Copies that are safe from the caller's later changes. A kept result is read, unless it can stay in place.
 * @param {Feed[]} inputs
 * @param {(kept: KeptTensor) => boolean} staysInPlace
 * @returns {Promise<Feed[]>}
 */
export function copyFeeds(inputs, staysInPlace) {
  const copies = Promise.all(inputs.map(async (feed) => {
    if (!feed.kept || staysInPlace(feed.kept)) return { ...feed, data: feed.data?.slice() };
    return { ...feed, kept: undefined, data: checkedData(feed, await feed.kept.read()) };
  }));
  // A failure is reported when its turn comes.
  copies.catch(() => {});
  return copies;
}
