// The constants that a graph makes as it is built.
import { convert } from '../arrays.js';

/**
 * @param {MLGraphBuilder} builder
 * @param {DataType} dataType
 * @param {number[]} shape
 * @param {ArrayLike<number | bigint>} values
 */
export function constant(builder, dataType, shape, values) {
  return builder.constant({ dataType, shape }, convert(values, dataType, 'a tensor of sizes'));
}

/**
 * @param {MLGraphBuilder} builder
 * @param {DataType} dataType
 * @param {number} length
 */
export function iota(builder, dataType, length) {
  return constant(builder, dataType, [length], new Int32Array(length).map((_, index) => index));
}
