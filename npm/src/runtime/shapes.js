// Walking a tensor along one axis.

/** @typedef {import('./operators.js').Floats} Floats */

export const product = (/** @type {readonly number[]} */ dims) => dims.reduce((count, size) => count * size, 1);

/**
 * Makes each position of an axis a weighted sum of the old ones.
 * @param {Floats} x
 * @param {number} axis
 * @param {[position: number, weight: number][][]} taps for each new position
 * @returns {Floats}
 */
export function along({ data, dims }, axis, taps) {
  const at = axis < 0 ? axis + dims.length : axis;
  const [outer, size, inner] = [product(dims.slice(0, at)), dims[at], product(dims.slice(at + 1))];
  // Adding to negative zero keeps the sign of a zero.
  const result = new Float32Array(outer * taps.length * inner).fill(-0);
  taps.forEach((own, to) => own.forEach(([from, weight]) => {
    for (let block = 0; block < outer; block++) {
      const source = (block * size + from) * inner;
      const target = (block * taps.length + to) * inner;
      for (let index = 0; index < inner; index++) result[target + index] += weight * data[source + index];
    }
  }));
  return { data: result, dims: dims.with(at, taps.length) };
}
