// How numbers, shapes and operators are put into words.

/** @import { Item, Picture, Step, Tensor } from './types.js' */

/** Matched against WebNN's and ONNX's operator names alike. The first match counts. */
const KINDS = Object.entries({
  quantize: /quantizelinear/i,
  layer: /conv|gemm|matmul|einsum|attention|gru|lstm|rnn/i,
  normalize: /norm|lrn/i,
  pool: /pool|reduce|^arg|resample|resize|cum/i,
  activation: /elu$|sigmoid|tanh|soft|swish|mish|clamp|clip/i,
  index: /gather|scatter|slice|where|triangular|trilu/i,
  shape: /shape|transpose|concat|split|expand|tile|pad|squeeze|flatten|cast|identity|reverse|iota|dims|range/i,
});

/** @param {Step} step */
export function isPort({ role }) {
  return role === 'input' || role === 'output';
}

/** @param {Step} step */
export function kindOf({ role, op }) {
  return role === 'operator' ? (KINDS.find(([, pattern]) => pattern.test(op))?.[0] ?? 'math') : role;
}

/**
 * @param {number} amount
 * @param {string} unit
 */
export function scaled(amount, unit) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, amount)) / 3));
  return `${Number((amount / 1000 ** power).toPrecision(3))} ${['', 'k', 'M', 'G', 'T'][power]}${unit}`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * Keeps the end, where names differ.
 * @param {string} text
 * @param {number} length
 */
export function clipped(text, length) {
  return text.length > length ? `…${text.slice(1 - length)}` : text;
}

/** @param {Tensor} tensor */
export function typeText({ dtype, shape }) {
  return shape ? `${dtype}[${shape.join(', ')}]` : 'unknown type';
}

/**
 * A shape short enough for an edge: `past_sequence_length` becomes `past_seq`.
 * @param {Tensor} tensor
 */
export function shapeText({ shape }) {
  const short = (/** @type {string} */ size) =>
    size.replace(/_(size|length|len)\b/g, '').replace(/[a-z]{7,}/gi, (word) => word.slice(0, 3));
  return shape?.length === 0 ? 'scalar' : (shape ?? []).map((size) => clipped(short(size), 26)).join(' × ');
}

/**
 * The lines of text on an item's box.
 * @param {Item} item
 * @param {Picture} picture
 */
export function linesOf({ step, label, children, isSeries, steps, bytes, problems }, { tensors }) {
  if (!step) {
    const totals = [counted(steps, 'node'), bytes && scaled(bytes, 'B'), problems && `${problems} blocked`];
    return [clipped(label, 36) + (isSeries ? ` × ${children.length}` : ''), totals.filter(Boolean).join(' · ')];
  }
  if (isPort(step)) return [clipped(step.name, 36)];
  const weights = step.inputs.flatMap(([parameter, index]) => {
    const { weight, shape } = tensors[index];
    const values = weight?.values ?? [];
    const isShown = values.length > 0 && !weight?.more && values.join().length < 16;
    return weight ? [`${parameter} ${isShown ? `= ${values.join(', ')}` : `⟨${shape?.join('×')}⟩`}`] : [];
  });
  return [clipped(step.op, 36), ...(label ? [clipped(label, 28)] : []), ...weights.slice(0, 5)];
}
