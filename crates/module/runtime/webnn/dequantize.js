// Quantized weights, expanded once here and not by the device on every run.

import { elementCount } from '../arrays.js';

/**
 * The stored bytes are the scales, their zero points unless all are `zero`, and the integers.
 * All integers are stored unsigned, with four-bit ones in pairs, low half first.
 * @param {4 | 8} bits
 * @param {number} run how many consecutive elements share a scale; the runs take the scales in turn
 * @param {number} scaleCount
 * @param {16 | 32} scaleBits
 * @param {number} [zero]
 * @returns {Conversion}
 */
export function dequantizing(bits, run, scaleCount, scaleBits, zero) {
  const scaleBytes = (scaleCount * scaleBits) / 8;
  const header = scaleBytes + (zero === undefined ? scaleCount : 0);
  const expand = bits === 4 ? expandNibbles : expandBytes;
  return (stored, result) => {
    const scales = new Float32Array(new (scaleBits === 16 ? Float16Array : Float32Array)(stored.buffer, 0, scaleCount));
    const zeros = zero === undefined ? stored.subarray(scaleBytes) : new Uint8Array(scaleCount).fill(zero);
    expand(stored.subarray(header), scales, zeros, run, /** @type {Floats} */ (result));
  };
}

/** @typedef {Float32Array | Float16Array} Floats */

/** @type {(integers: Uint8Array, scales: Float32Array, zeros: Uint8Array, run: number, result: Floats) => void} */
const expandBytes = (integers, scales, zeros, run, result) => {
  for (let at = 0, block = 0; at < result.length; block = block + 1 === scales.length ? 0 : block + 1) {
    const scale = scales[block];
    const zero = zeros[block];
    for (const end = at + run; at < end; at++) result[at] = (integers[at] - zero) * scale;
  }
};

/** @type {typeof expandBytes} */
const expandNibbles = (integers, scales, zeros, run, result) => {
  for (let at = 0, block = 0; at < result.length; block = block + 1 === scales.length ? 0 : block + 1) {
    const scale = scales[block];
    const zero = zeros[block];
    for (const end = at + run; at < end; at += 2) {
      const pair = integers[at >> 1];
      result[at] = ((pair & 15) - zero) * scale;
      result[at + 1] = ((pair >> 4) - zero) * scale;
    }
  }
};

/**
 * An int8 kernel wants its bias as a dequantized int32, which a device need not support.
 * @param {MLGraphBuilder & { bare?: MLGraphBuilder }} given
 * @param {MLOperand} integers
 * @param {MLOperand} scale
 */
export function dequantizeBias(given, integers, scale) {
  // These calls stand for no node, so they get no label.
  const builder = given.bare ?? given;
  const shape = [...scale.shape];
  try {
    const zero = builder.constant({ dataType: 'int32', shape }, new Int32Array(elementCount(shape)));
    return builder.dequantizeLinear(integers, scale, zero);
  } catch {
    return builder.cast(builder.mul(builder.cast(integers, 'float32'), builder.cast(scale, 'float32')), scale.dataType);
  }
}
