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
  return role === 'input' || role === 'output' || role === 'parameter';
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

/** @param {number} ms */
export function timeText(ms) {
  return `${ms >= 100 ? Math.round(ms).toLocaleString('en') : Number(ms.toPrecision(3))} ms`;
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
 * Whether a size has an operator outside all of its brackets.
 * @param {string} size
 */
function isCompound(size) {
  let depth = 0;
  return [...size].some((sign) => {
    depth += Number(sign === '(') - Number(sign === ')');
    return depth === 0 && '+-*/'.includes(sign);
  });
}

/**
 * Keeps the start of a long size, and closes the brackets that are then left open.
 * @param {string} size
 */
function abridged(size) {
  if (size.length <= 32) return size;
  const start = size.slice(0, 28);
  return `${start}…${')'.repeat(Math.max(0, start.split('(').length - start.split(')').length))}`;
}

/**
 * A shape short enough for an edge: `past_sequence_length + 1` becomes `(past_seq + 1)`.
 * @param {Tensor} tensor
 */
export function shapeText({ shape = [''] }) {
  const sizes = shape.map((size) => {
    const short = size.replace(/_(size|length|len)\b/g, '').replace(/[a-z]{7,}/gi, (word) => word.slice(0, 3));
    return shape.length > 1 && isCompound(size) ? `(${abridged(short)})` : abridged(short);
  });
  return sizes.length ? sizes.join(' × ') : 'scalar';
}

/**
 * What a box is called.
 * @param {Item} item
 */
export function labelOf({ step, label }) {
  return step ? (isPort(step) ? step.name : step.op) : label;
}

/**
 * The dearest operators among some steps, to tell one nameless part from another.
 * @param {Step[]} steps
 */
export function mainOperators(steps) {
  const cost = (/** @type {Step[]} */ alike) => alike.reduce((sum, { flops = 0 }) => sum + flops + 1, 0);
  const byCost = [...Map.groupBy(steps, ({ op }) => op)].sort(([, a], [, b]) => cost(b) - cost(a));
  const named = byCost.slice(0, 2).map(([op, { length }]) => `${length.toLocaleString('en')} ${clipped(op, 20)}`);
  return named.join(', ') + (byCost.length > 2 ? ', …' : '');
}

/**
 * The lines of text on an item's box.
 * @param {Item} item
 * @param {Picture} picture
 */
export function linesOf(item, { tensors }) {
  const { step, label, count } = item;
  const { steps, bytes, ms, problems } = item.totals;
  const name = clipped(labelOf(item), 36);
  if (!step) {
    const totals = [counted(steps, 'node'), bytes && scaled(bytes, 'B'), ms && timeText(ms)];
    const details = [...totals, problems && `${problems} blocked`].filter(Boolean).join(' · ');
    return [count ? `${name} × ${count}` : name, details];
  }
  if (isPort(step)) return [name];
  const weights = step.inputs.flatMap(([parameter, index]) => {
    const { weight, shape } = tensors[index];
    const values = weight?.values ?? [];
    const isShown = values.length > 0 && !weight?.more && values.join().length < 16;
    return weight ? [`${parameter} ${isShown ? `= ${values.join(', ')}` : `⟨${shape?.join('×')}⟩`}`] : [];
  });
  return [name, ...(label ? [clipped(label, 28)] : []), ...weights.slice(0, 5), ...(ms ? [timeText(ms)] : [])];
}
