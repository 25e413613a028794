// The graphs of one operator that Transformers.js carries for its own use. Most declare no rank, so none is compiled.
import { Tensor } from 'onnxruntime-common';

import { realFourier } from './fourier.js';
import { resize } from './resize.js';
import { along, product } from './shapes.js';

/** @typedef {{ data: Float32Array, dims: readonly number[] }} Floats */

const numbers = (/** @type {{ data: BigInt64Array }} */ { data }) => Array.from(data, Number);

/**
 * The largest along the last axis. Of equal ones, the earlier comes first.
 * @param {Floats} x
 * @param {number} k
 */
function topK({ data, dims }, k) {
  const width = /** @type {number} */ (dims.at(-1));
  if (!(k >= 0 && k <= width)) throw new RangeError(`Cannot take the top ${k} of ${width}`);
  const shape = dims.with(-1, k);
  const [values, indices] = [new Float32Array(product(shape)), new BigInt64Array(product(shape))];
  for (let row = 0; row * k < values.length; row++) {
    const own = data.subarray(row * width, (row + 1) * width);
    /** @type {(a: number, b: number) => number} */
    const order = (a, b) => own[b] - own[a] || a - b;
    // Sampling wants a few of a whole vocabulary, so the candidates are cut back to k whenever they have doubled.
    let [best, least] = [/** @type {number[]} */ ([]), NaN];
    for (let index = 0; index < width; index++) {
      if (own[index] <= least || best.push(index) < 2 * k) continue;
      best = best.sort(order).slice(0, k);
      least = own[best[k - 1]];
    }
    best.sort(order).slice(0, k).forEach((index, rank) => {
      values[row * k + rank] = own[index];
      indices[row * k + rank] = BigInt(index);
    });
  }
  return { v: new Tensor(values, shape), i: new Tensor(indices, shape) };
}

/**
 * As NumPy's.
 * @param {Floats} a
 * @param {Floats} b
 */
function matmul(a, b) {
  const [left, right] = [a.dims.length === 1 ? [1, ...a.dims] : a.dims, b.dims.length === 1 ? [...b.dims, 1] : b.dims];
  const [[rows, depth], [inner, columns]] = [left.slice(-2), right.slice(-2)];
  const rank = Math.max(left.length, right.length);
  const [ofA, ofB] = [left, right].map((dims) => [...Array(rank - dims.length).fill(1), ...dims.slice(0, -2)]);
  const batch = ofA.map((size, axis) => (size === 1 ? ofB[axis] : size));
  if (depth !== inner || ofB.some((size, axis) => size !== 1 && size !== batch[axis])) {
    throw new RangeError(`Cannot multiply [${a.dims}] by [${b.dims}]`);
  }
  /** @type {(own: number[], index: number) => number} Which of an operand's matrices goes into one of the result's. */
  const matrix = (own, index) =>
    own.reduce((at, size, axis) => at * size + (Math.floor(index / product(batch.slice(axis + 1))) % size), 0);
  const [result, sums] = [new Float32Array(product(batch) * rows * columns), new Float64Array(columns)];
  // A bank of mel filters is nearly all zeros. They add nothing, unless they meet an infinity or a NaN.
  const skipsZeros = isFinite(b.data);
  for (let index = 0; index < product(batch); index++) {
    const x = a.data.subarray(matrix(ofA, index) * rows * depth);
    const y = b.data.subarray(matrix(ofB, index) * depth * columns);
    for (let row = 0; row < rows; row++) {
      sums.fill(0);
      for (let k = 0; k < depth; k++) {
        if (x[row * depth + k] !== 0 || !skipsZeros) addScaled(sums, x[row * depth + k], y, k * columns);
      }
      result.set(sums, (index * rows + row) * columns);
    }
  }
  return new Tensor(result, [...batch, ...(a.dims.length > 1 ? [rows] : []), ...(b.dims.length > 1 ? [columns] : [])]);
}

/** @param {Float32Array} data */
function isFinite(data) {
  let sum = 0;
  for (let index = 0; index < data.length; index++) sum += data[index];
  return Number.isFinite(sum);
}

/** @type {(sums: Float64Array, factor: number, data: Float32Array, start: number) => void} */
function addScaled(sums, factor, data, start) {
  for (let index = 0; index < sums.length; index++) sums[index] += factor * data[start + index];
}

/** @type {(x: Floats, starts: number[], ends: number[], axes: number[], steps: number[]) => Floats} */
function slice(x, starts, ends, axes, steps) {
  return axes.reduce((sliced, axis, index) => {
    const [size, step] = [x.dims.at(axis), steps[index]];
    if (size === undefined || !step) throw new RangeError(`Cannot slice axis ${axis} of [${x.dims}] by ${step}`);
    /** @type {(at: number, least: number) => number} */
    const clamp = (at, least) => Math.min(Math.max(at < 0 ? at + size : at, least), step > 0 ? size : size - 1);
    const [start, end] = [clamp(starts[index], 0), clamp(ends[index], step > 0 ? 0 : -1)];
    const length = Math.max(Math.ceil((end - start) / step), 0);
    return along(sliced, axis, Array.from({ length }, (_, at) => [[start + at * step, 1]]));
  }, x);
}

const floats = (/** @type {Floats} */ { data, dims }) => new Tensor(data.slice(), dims);

/** @type {Record<string, (inputs: Record<string, any>, text: string) => Record<string, Tensor>>} */
const OPERATORS = {
  TopK: ({ x, k }) => topK(x, numbers(k)[0]),
  MatMul: ({ a, b }) => ({ c: matmul(a, b) }),
  Slice: ({ x, s, e, a, t }) => ({ y: floats(slice(x, numbers(s), numbers(e), numbers(a), numbers(t))) }),
  Resize: ({ x, s }, text) => ({ y: floats(resize(x, numbers(s), `${text.match(/nearest|linear|cubic/)}`)) }),
  DFT: ({ x, a }) => ({ y: floats(realFourier(x, numbers(a)[0])) }),
};

/** @param {Uint8Array} graph */
export function operatorSession(graph) {
  const text = new TextDecoder('latin1').decode(graph);
  // A node's operator is its field 4, whose tag is a quotation mark, and follows its length.
  const name = Object.keys(OPERATORS).find((each) => text.includes(`"${String.fromCharCode(each.length)}${each}`));
  if (!name) throw new Error('Transformers.js has asked for a graph of its own that webnnc does not know');
  return {
    /** @param {Record<string, Tensor>} inputs */
    async run(inputs) {
      const wrong = [inputs.x ?? inputs.a, inputs.b].find((input) => input && input.type !== 'float32');
      if (wrong) throw new TypeError(`${name} takes float32, not ${wrong.type}`);
      return OPERATORS[name](inputs, text);
    },
  };
}
