// Whether an output agrees with its reference, by the limits that `webnnc verify` has.

/** @typedef {ArrayLike<number | bigint>} Elements */
/** @typedef {{ data: Elements, dataType: string, shape: number[] }} Tensor */
/** @typedef {{ kind: 'equal' | 'norm' | 'elements', relative: number, absolute: number }} Limit */
/** @typedef {{ maxError: number, relativeError: number, mismatch?: string }} Comparison */

/** @param {number} bits */
function fromFloat16(bits) {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const sign = bits >> 15 ? -1 : 1;
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14);
}

/** @type {(tensor: Tensor) => Elements} Where a browser has no array for float16, a result is its bits. */
export const elementsOf = ({ data, dataType }) =>
  (dataType === 'float16' && data instanceof Uint16Array ? Float32Array.from(data, fromFloat16) : data);

/** @type {(got: number | bigint, wanted: number | bigint) => number} Equal infinities, and two NaNs, are no error. */
function errorOf(got, wanted) {
  if (got === wanted || Object.is(got, wanted)) return 0;
  const error = Math.abs(Number(got) - Number(wanted));
  return Number.isNaN(error) ? Infinity : error;
}

/**
 * @param {Tensor} actual
 * @param {Tensor} expected
 * @param {Limit} limit
 * @returns {Comparison}
 */
export function compare(actual, { data: wanted, shape }, { kind, relative, absolute }) {
  if (String(actual.shape) !== String(shape)) {
    return { maxError: NaN, relativeError: NaN, mismatch: `its shape is [${actual.shape}], not [${shape}]` };
  }
  const got = elementsOf(actual);
  let maxError = 0;
  let squaredErrors = 0;
  let squaredSizes = 0;
  const wrong = [];
  for (let index = 0; index < wanted.length; index++) {
    const error = errorOf(got[index], wanted[index]);
    const size = Math.abs(Number(wanted[index]));
    maxError = Math.max(maxError, error);
    squaredErrors += error ** 2;
    squaredSizes += Number.isFinite(size) ? size ** 2 : 0;
    const isFar = error === Infinity || error > absolute + relative * size;
    if (kind === 'equal' ? got[index] !== wanted[index] : kind === 'elements' && isFar) wrong.push(index);
  }
  const relativeError = squaredErrors && Math.sqrt(squaredErrors / squaredSizes);
  const errors = { maxError, relativeError };
  if (kind === 'norm' && relativeError > relative) {
    return { ...errors, mismatch: `the relative error is above ${relative}` };
  }
  if (!wrong.length) return errors;
  const [first] = wrong;
  const example = `[${first}] is ${got[first]}, not ${wanted[first]}`;
  return { ...errors, mismatch: `${wrong.length} of ${wanted.length} elements differ: ${example}` };
}

/** @param {number[]} logits */
function logProbabilities(logits) {
  const most = logits.reduce((a, b) => Math.max(a, b));
  const shift = most + Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - most), 0));
  return logits.map((logit) => logit - shift);
}

/**
 * How a decoder's predictions differ from the original's.
 * @param {Tensor} actual
 * @param {Tensor} expected
 */
export function describeNextToken(actual, expected) {
  const vocabulary = expected.shape[2];
  const positions = expected.data.length / vocabulary;
  const sides = [actual, expected].map((tensor) => Array.from(elementsOf(tensor), Number));
  const top = (/** @type {number[]} */ row) => row.reduce((best, value, at) => (value >= row[best] ? at : best), 0);
  let divergence = 0;
  let equal = 0;
  for (let start = 0; start < positions * vocabulary; start += vocabulary) {
    const [own, original] = sides.map((logits) => logProbabilities(logits.slice(start, start + vocabulary)));
    original.forEach((log, token) => (divergence += log > -Infinity ? Math.exp(log) * (log - own[token]) : 0));
    equal += Number(top(own) === top(original));
  }
  const share = ((100 * equal) / positions).toFixed(1);
  return `divergence ${(divergence / positions).toFixed(4)} nats, and ${share}% of ${positions} top tokens equal`;
}
