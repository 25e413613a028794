// Choosing the next token from a decoder's logits.

/**
 * Numbers from 0 to 1 that depend only on the seed: a counter, scrambled by multiplying and shifting.
 * @param {number} seed
 */
function seededRandom(seed) {
  let counter = seed >>> 0;
  return () => {
    counter = (counter + 0x9e3779b9) >>> 0;
    const once = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b);
    const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
    return ((twice ^ (twice >>> 16)) >>> 0) / 2 ** 32;
  };
}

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
