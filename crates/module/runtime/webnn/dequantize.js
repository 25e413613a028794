// Quantized weights, expanded once here and not by the device on every run.

import { ARRAYS, elementCount } from '../arrays.js';

/**
 * The stored bytes are float32 scales, their zero points unless all are `zero`, and the integers.
 * All integers are stored unsigned, with four-bit ones in pairs, low half first.
 * @param {'float32' | 'float16'} dataType of the result
 * @param {number} count of elements
 * @param {4 | 8} bits
 * @param {number} run how many consecutive elements share a scale; the runs take the scales in turn
 * @param {number} scaleCount
 * @param {number} [zero]
 * @returns {Decoder}
 */
export function dequantizer(dataType, count, bits, run, scaleCount, zero) {
  const header = scaleCount * (zero === undefined ? 5 : 4);
  return {
    stored: header + (count * bits) / 8,
    decode(bytes, buffer) {
      const scales = new Float32Array(bytes.buffer, 0, scaleCount);
      const zeros = zero === undefined ? bytes.subarray(4 * scaleCount) : new Uint8Array(scaleCount).fill(zero);
      const expand = bits === 4 ? expandNibbles : expandBytes;
      expand(bytes.subarray(header), scales, zeros, run, new ARRAYS[dataType](buffer, 0, count));
    },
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
