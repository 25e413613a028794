// Choosing the next token from a decoder's logits.
import { seededRandom } from './random.js';

/** @param {ArrayLike<number>} logits */
function likeliest(logits) {
  let best = 0;
  for (let id = 1; id < logits.length; id++) if (logits[id] > logits[best]) best = id;
  return best;
}

/**
 * Greedy, unless a temperature above 0 is given, or `topK` or `topP` without one.
 * @param {Sampling} options
 * @returns {(logits: ArrayLike<number>) => number}
 */
export function sampler({ topK, topP, temperature = topK || topP !== undefined ? 1 : 0, seed }) {
  if (!(temperature >= 0)) throw new RangeError(`temperature must be at least 0, not ${temperature}`);
  if (!Number.isInteger(topK ?? 0) || (topK ?? 0) < 0) throw new RangeError(`topK must be a count, not ${topK}`);
  if (topP !== undefined && !(topP > 0 && topP <= 1)) throw new RangeError(`topP must be in (0, 1], not ${topP}`);
  if (temperature === 0) return likeliest;
  const random = seed === undefined ? Math.random : seededRandom(seed);

  return (logits) => {
    const peak = logits[likeliest(logits)];
    // Tokens this unlikely have a millionth of the weight between them, so they are not worth sorting.
    const floor = peak + temperature * Math.log(1e-6 / logits.length);
    let ids = [];
    for (let id = 0; id < logits.length; id++) if (logits[id] >= floor) ids.push(id);
    if (topK || topP) ids = ids.sort((a, b) => logits[b] - logits[a]).slice(0, topK || undefined);

    let total = 0;
    const cumulative = ids.map((id) => (total += Math.exp((logits[id] - peak) / temperature)));
    const drawn = random() * (cumulative.find((sum) => sum >= total * (topP ?? 1)) ?? total);
    return ids[cumulative.findIndex((sum) => sum > drawn)] ?? ids[0];
  };
}
