// Ways to read a stream of weights.

/** Weights move in pieces of up to this size, so that no file is ever held whole. */
export const PIECE_BYTES = 2 ** 20;

/**
 * @param {WeightSource} source
 * @param {number} count
 */
export async function skipBytes(source, count) {
  const piece = new Uint8Array(Math.min(count, PIECE_BYTES));
  for (let left = count; left > 0; left -= piece.length) await source.read(piece.subarray(0, left));
}

/**
 * Two readers of one stream. A piece is held until both have read it.
 * @param {WeightSource} source
 * @returns {WeightSource[]}
 */
export function tee(source) {
  /** @type {Uint8Array[][]} */
  const backlogs = [[], []];
  /** @type {Promise<void> | undefined} It stays if it fails, so that both readers see the failure. */
  let pulling;
  const pull = async () => {
    const piece = new Uint8Array(Math.min(PIECE_BYTES, source.remaining));
    await source.read(piece);
    backlogs.forEach((backlog) => backlog.push(piece));
    pulling = undefined;
  };
  return backlogs.map((backlog) => ({
    remaining: source.remaining,
    async read(target) {
      for (let filled = 0; filled < target.length; ) {
        if (!backlog.length) await (pulling ??= pull());
        const part = backlog[0].subarray(0, target.length - filled);
        target.set(part, filled);
        filled += part.length;
        backlog[0] = backlog[0].subarray(part.length);
        if (!backlog[0].length) backlog.shift();
      }
      this.remaining -= target.length;
    },
  }));
}
