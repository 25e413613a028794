// ONNX's Resize with its defaults: half-pixel coordinates, no antialiasing, and edges that repeat.
import { along } from './shapes.js';

/** @type {(distance: number) => number} Keys's cubic convolution, with a = -0.75. */
const cubic = (d) => (d <= 1 ? (1.25 * d - 2.25) * d * d + 1 : ((3.75 - 0.75 * d) * d - 6) * d + 3);

/** @type {Record<string, (at: number, below: number) => [position: number, weight: number][]>} */
const TAPS = {
  nearest: (at) => [[Math.ceil(at - 0.5), 1]],
  linear: (at, below) => [[below, 1 - (at - below)], [below + 1, at - below]],
  cubic: (at, below) => [below - 1, below, below + 1, below + 2].map((from) => [from, cubic(Math.abs(at - from))]),
};

/**
 * @param {import('./operators.js').Floats} x
 * @param {number[]} sizes
 * @param {string} mode
 */
export function resize(x, sizes, mode) {
  // The last axis goes first, while the others are few, since its elements are handled one by one.
  return sizes.reduceRight((resized, length, axis) => {
    const size = x.dims[axis];
    if (length === size) return resized;
    return along(resized, axis, Array.from({ length }, (_, to) => {
      const at = ((to + 0.5) * size) / length - 0.5;
      return TAPS[mode](at, Math.floor(at)).map(([from, weight]) => [Math.min(Math.max(from, 0), size - 1), weight]);
    }));
  }, x);
}
