// Reading tensors back. All that are wanted at one time share one buffer, and so one wait.
import { COPY_TARGET, MAP_READ } from './gpu.js';
import { spansOf } from './pool.js';

export class Reader {
  /** @type {GPUBuffer[]} The largest buffer that no read is using, if there is one. */
  #spare = [];
  /** @type {Promise<unknown>} */
  #reading = Promise.resolve();
  #gpu;
  #pool;
  #recorder;

  /**
   * @param {import('./gpu.js').Gpu} gpu
   * @param {import('./pool.js').Pool} pool
   * @param {import('./recorder.js').Recorder} recorder
   */
  constructor(gpu, pool, recorder) {
    this.#gpu = gpu;
    this.#pool = pool;
    this.#recorder = recorder;
  }

  /**
   * Submits all that is recorded. The tensors are free to change as soon as this returns.
   * @param {GpuRegion[]} regions
   * @returns {Promise<ArrayBuffer[]>}
   */
  read(regions) {
    const results = regions.map(({ length }) => new Uint8Array(length));
    const pieces = regions.flatMap(({ allocation, start, length }, index) => {
      if (!length) return [];
      // Copies move whole words.
      const skipped = start % 4;
      const spans = spansOf(this.#pool.use(allocation), start - skipped, Math.ceil((skipped + length) / 4) * 4);
      return spans.map((span) => ({
        ...span,
        skipped: span.at ? 0 : skipped,
        target: results[index].subarray(Math.max(span.at - skipped, 0)),
      }));
    });
    const batches = inBatches(pieces, this.#gpu.bindingBytes).map((batch) => this.#stage(batch));
    this.#recorder.endEpoch();

    const reads = batches.length ? batches.map((collect) => collect()) : [this.#gpu.device.queue.onSubmittedWorkDone()];
    const done = Promise.all(reads).then(() => results.map(({ buffer }) => buffer));
    this.#reading = Promise.allSettled([this.#reading, done]).then(() => {});
    return done;
  }

  /**
   * Records the copies, and answers with what to call once they are submitted.
   * @param {GpuPiece[]} pieces
   */
  #stage(pieces) {
    let size = 0;
    const starts = pieces.map(({ length }) => (size += length) - length);
    const staging = this.#take(size);
    pieces.forEach(({ buffer, offset, length }, index) =>
      this.#recorder.encoder.copyBufferToBuffer(buffer, offset, staging, starts[index], length));
    return async () => {
      await staging.mapAsync(MAP_READ, 0, size).catch((error) => {
        staging.destroy();
        throw error;
      });
      const mapped = staging.getMappedRange(0, size);
      pieces.forEach(({ length, skipped, target }, index) =>
        target.set(new Uint8Array(mapped, starts[index] + skipped, Math.min(length - skipped, target.length))));
      staging.unmap();
      this.#spare.push(staging);
      this.#spare.sort((a, b) => b.size - a.size).splice(1).forEach((smaller) => smaller.destroy());
    };
  }

  /** @param {number} size */
  #take(size) {
    const spare = this.#spare.pop();
    if (spare && spare.size >= size) return spare;
    spare?.destroy();
    return this.#gpu.device.createBuffer({ size: Math.max(size, 256), usage: MAP_READ | COPY_TARGET });
  }

  /** Waits for the reads that have started. */
  async dispose() {
    await this.#reading;
    this.#spare.pop()?.destroy();
  }
}

/**
 * @param {GpuPiece[]} pieces
 * @param {number} most bytes in a batch
 */
function inBatches(pieces, most) {
  /** @type {GpuPiece[][]} */
  const batches = [];
  let room = 0;
  for (const piece of pieces) {
    if (piece.length > room) {
      batches.push([]);
      room = most;
    }
    batches[batches.length - 1].push(piece);
    room -= piece.length;
  }
  return batches;
}
