// Choosing the next token from a decoder's logits, by the definitions of Hugging Face's `generate`.

/**
 * Lowers the logits of the tokens that the text has already, and of those that are suppressed.
 * @param {Float32Array} logits
 * @param {Choice} choice
 */
export function penalize(logits, { seen, repetitionPenalty, suppressTokens }) {
  for (const id of new Set(seen)) logits[id] *= logits[id] < 0 ? repetitionPenalty : 1 / repetitionPenalty;
  for (const id of suppressTokens) logits[id] = -Infinity;
  return logits;
}

/**
 * The likeliest of every `stride`th token.
 * @param {Float32Array} logits
 */
function likeliest(logits, first = 0, stride = 1) {
  let best = first;
  let peak = -Infinity;
  for (let id = first; id < logits.length; id += stride) {
    if (logits[id] <= peak) continue;
    if (Number.isNaN(logits[id])) throw new RangeError(`The logit of the token ${id} is NaN, so none can be chosen`);
    best = id;
    peak = logits[id];
  }
  return best;
}

/**
 * A bound that at least `count` logits reach, without sorting them: the least of that many groups' peaks.
 * @param {Float32Array} logits
 * @param {number} count
 */
function reachedBy(logits, count) {
  if (!count || count >= logits.length) return -Infinity;
  let bound = Infinity;
  for (let group = 0; group < count; group++) bound = Math.min(bound, logits[likeliest(logits, group, count)]);
  return bound;
}

/**
 * Applies the temperature, `topK`, `topP` and `minP` in that order, and picks by a number from 0 up to 1.
 * @param {Float32Array} logits
 * @param {Choice} choice
 */
export function sample(logits, { temperature, topK, topP, minP, draw }) {
  const best = likeliest(logits);
  if (logits[best] === -Infinity) throw new RangeError('Every token is masked or suppressed, so none can be chosen');
  if (!temperature) return best;
  const weight = (/** @type {number} */ id) => Math.exp((logits[id] - logits[best]) / temperature);
  // Tokens this unlikely have a millionth of the weight between them, so they are not worth sorting.
  const floor = Math.max(logits[best] + temperature * Math.log(1e-6 / logits.length), reachedBy(logits, topK));
  let ids = [];
  for (let id = 0; id < logits.length; id++) if (logits[id] >= floor) ids.push(id);
  if (topK || topP || minP) ids.sort((a, b) => logits[b] - logits[a]);
  const last = ids[topK - 1];
  if (last !== undefined) ids = ids.filter((id) => logits[id] >= logits[last]);

  let total = 0;
  const cumulative = ids.map((id) => (total += weight(id)));
  const nucleus = cumulative.find((sum) => sum >= total * (topP ?? 1)) ?? total;
  const likely = cumulative[ids.filter((id) => weight(id) >= minP).length - 1];
  const drawn = draw * Math.min(nucleus, likely);
  return ids[cumulative.findIndex((sum) => sum > drawn)] ?? best;
}
