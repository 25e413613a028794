// Choosing the next token where the logits are. The compiler has written a graph for each step of `sampling.js`.

/** The places of those graphs among a generator's rests. */
const CHOOSERS = { penalize: 0, greedy: 1, draw: 2, drawFromLikeliest: 3 };

/**
 * Records the choice, and gives the token and the logits that it is chosen from.
 * @param {import('./instance.js').GpuInstance} instance
 * @param {GpuInput} raw the logits
 * @param {Choice} choice
 * @returns {Generator<any, { token: Allocation, logits: Allocation }>}
 */
export function* chooseOnGpu(instance, raw, choice) {
  const { temperature, topK, topP, minP, draw, repetitionPenalty, seen, suppressTokens } = choice;
  const [vocabulary] = raw.shape;
  const lastRank = Math.min(topK || vocabulary, vocabulary) - 1;
  const data = Float32Array.of(repetitionPenalty, 1 / repetitionPenalty, temperature, lastRank, topP ?? 1, minP, draw);
  /** @type {GpuInput} */
  const settings = { dataType: 'float32', shape: [data.length], data };

  /** @type {(chooser: number, ...inputs: GpuInput[]) => Generator<any, Allocation>} */
  const apply = function* (chooser, logits, ...more) {
    const entries = [instance.schedule.rest[chooser]];
    return (yield* instance.compute({ entries, inputs: [logits, settings, ...more], inputNames: [] }))[0][0];
  };

  let logits = /** @type {Allocation} */ (raw.allocation);
  if (seen.length || [...suppressTokens].length) {
    const marks = new Uint8Array(vocabulary);
    for (const id of seen) marks[id] = 1;
    for (const id of suppressTokens) marks[id] = 2;
    logits = yield* apply(CHOOSERS.penalize, raw, { dataType: 'uint8', shape: raw.shape, data: marks });
  }
  // A temperature that a float32 cannot hold is as good as none.
  const isGreedy = temperature < 2 ** -126;
  const drawer = topK || topP || minP ? CHOOSERS.drawFromLikeliest : CHOOSERS.draw;
  return { token: yield* apply(isGreedy ? CHOOSERS.greedy : drawer, { ...raw, allocation: logits }), logits };
}
