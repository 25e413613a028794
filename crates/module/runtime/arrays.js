// Typed arrays for each data type.

export const ARRAYS = {
  float64: Float64Array,
  float32: Float32Array,
  // Where JavaScript has no array of them, float16s are their bits.
  float16: globalThis.Float16Array ?? Uint16Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int8: Int8Array,
  uint8: Uint8Array,
  bool: Uint8Array,
};

/** @param {number[]} shape */
export const elementCount = (shape) => shape.reduce((count, size) => count * size, 1);

/** @param {Descriptor} descriptor */
export const byteLength = ({ dataType, shape }) => elementCount(shape) * ARRAYS[dataType].BYTES_PER_ELEMENT;

/** @param {ArrayBufferView} array */
export const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

/**
 * Views a typed array of a frame, of a test runner or of a subclass as a plain one. A Buffer's `slice` does not copy.
 * @param {any} data
 * @returns {unknown}
 */
export function inThisRealm(data) {
  const Plain = data?.BYTES_PER_ELEMENT && Reflect.get(globalThis, data[Symbol.toStringTag]);
  return Plain ? new Plain(data.buffer, data.byteOffset, data.length) : data;
}

/** @type {(a: readonly number[], b: readonly number[]) => boolean} */
export const isSameShape = (a, b) => `${a}` === `${b}`;

/**
 * An int32 holds a wide unsigned integer as the signed one with the same bits.
 * @param {ArrayLike<number | bigint>} values
 * @param {DataType} dataType
 * @param {string} subject names the values, if one does not fit
 * @returns {NumberArray}
 */
export function convert(values, dataType, subject) {
  if (values instanceof ARRAYS[dataType]) return /** @type {NumberArray} */ (values);
  if (values instanceof Uint32Array && dataType === 'int32') return new Int32Array(values);
  if (values instanceof Int32Array && dataType === 'uint32') return new Uint32Array(values);
  if (values instanceof Int32Array && dataType === 'uint64') return BigUint64Array.from(values, BigInt);
  const exact = values instanceof BigUint64Array ? new BigInt64Array(values) : values;
  const result = new ARRAYS[dataType](values.length);
  // What is no integer becomes one that differs from it.
  const toBigInt = (/** @type {any} */ value) => (Number.isInteger(Number(value)) ? BigInt(value) : 0n);
  const cast = !dataType.endsWith('int64') ? Number : Array.isArray(values) ? toBigInt : BigInt;
  const isExact = !dataType.startsWith('float');
  for (let index = 0; index < values.length; index++) {
    result[index] = cast(exact[index]);
    // Loose equality compares a number with a BigInt by value.
    if (isExact && result[index] != exact[index]) {
      throw new RangeError(`${subject} holds ${values[index]} at index ${index}, which does not fit in ${dataType}`);
    }
  }
  return result;
}
