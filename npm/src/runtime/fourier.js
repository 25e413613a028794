// ONNX's one-sided DFT of a real signal.
import { product } from './shapes.js';

/**
 * Cooley and Tukey's transform, which splits by the length's smallest factor.
 * @param {number[]} signal
 * @returns {Float64Array} each frequency's real and imaginary part
 */
function transform(signal) {
  const { length } = signal;
  if (length < 2) return Float64Array.of(signal[0], 0);
  let factor = 2;
  while (length % factor) factor++;
  const [result, count] = [new Float64Array(2 * length), length / factor];
  for (let phase = 0; phase < factor; phase++) {
    const part = transform(Array.from({ length: count }, (_, index) => signal[index * factor + phase]));
    for (let bin = 0; bin < length; bin++) {
      const [angle, at] = [(-2 * Math.PI * phase * bin) / length, 2 * (bin % count)];
      const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
      result[2 * bin] += part[at] * cos - part[at + 1] * sin;
      result[2 * bin + 1] += part[at] * sin + part[at + 1] * cos;
    }
  }
  return result;
}

/**
 * @param {import('./operators.js').Floats} x whose last axis has size 1
 * @param {number} axis
 */
export function realFourier({ data, dims }, axis) {
  const [outer, length, inner] = [product(dims.slice(0, axis)), dims[axis], product(dims.slice(axis + 1))];
  const bins = Math.floor(length / 2) + 1;
  const result = new Float32Array(outer * bins * inner * 2);
  for (let block = 0; block < outer; block++) {
    for (let lane = 0; lane < inner; lane++) {
      const spectrum = transform(Array.from({ length }, (_, index) => data[(block * length + index) * inner + lane]));
      for (let bin = 0; bin < bins; bin++) {
        result.set(spectrum.subarray(2 * bin, 2 * bin + 2), 2 * ((block * bins + bin) * inner + lane));
      }
    }
  }
  return { data: result, dims: dims.with(axis, bins).with(-1, 2) };
}
