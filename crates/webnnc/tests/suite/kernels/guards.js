// Added to a module's Worker. Buffers start and end as NaNs, and lie between guards that must stay as they are.
/* global Arena, WIDE_TILES */
{
  const GUARD = 64;
  const { allocate, free, keep, sweep } = Arena.prototype;
  /** The length and the pattern of each block, by the start of its first guard. */
  const blocks = new Map();
  let serial = 0;

  const poison = ({ bytes }, start, { length, pattern }) =>
    new Uint32Array(bytes.buffer, start, Math.ceil(length / 4) + GUARD / 2).fill(pattern);

  const check = ({ bytes }, start, { length, pattern }) => {
    for (let step = 0; step < 2 * GUARD; step++) {
      const at = step < GUARD ? step : step + length;
      if (bytes[start + at] === ((pattern >>> (8 * (at % 4))) & 255)) continue;
      throw new Error(`Something wrote byte ${at - GUARD} of a buffer of ${length}`);
    }
  };

  Object.assign(Arena.prototype, {
    allocate(length) {
      const start = allocate.call(this, length + 2 * GUARD);
      // Each has a NaN of its own, so that copying one guard over another shows.
      blocks.set(start, { length, pattern: 0x7fc00000 + (++serial % 0xffff) });
      poison(this, start, blocks.get(start));
      return start + GUARD;
    },
    // A sweep frees blocks by their true addresses.
    free(address) {
      const start = blocks.has(address) ? address : address - GUARD;
      if (!blocks.has(start)) throw new Error(`Something freed ${address}, which is no buffer`);
      check(this, start, blocks.get(start));
      poison(this, start, blocks.get(start));
      blocks.delete(start);
      free.call(this, start);
    },
    keep(addresses) {
      keep.call(this, addresses?.map((address) => address - GUARD));
    },
    sweep() {
      blocks.forEach((block, start) => check(this, start, block));
      sweep.call(this);
    },
  });
}

// With a 1 where kernels expect a 0, they take the wide tiles of ARM, and dot products of bytes.
{
  const { allocate } = Arena.prototype;
  Arena.prototype.allocate = function (length) {
    new Float32Array(this.bytes.buffer, 32, 1)[0] = WIDE_TILES;
    return allocate.call(this, length);
  };
}
