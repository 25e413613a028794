// A model's memory on the GPU. Each tensor has a block to itself, which a later one reuses.
//
// A request takes the oldest free block that suits it. A run at the same sizes therefore gets the same blocks again,
// and creates no buffer and no bind group.
import { COPY_SOURCE, COPY_TARGET, STORAGE } from './gpu.js';

/** A block suits a tensor that fills at least this share of it. */
const LEAST_FILLING = 1 / 4;

/** Blocks for other sizes are kept until the pool is this many times as large as any run has needed. */
const HOARDING = 3;

/** @param {number} length */
const inWholeQuads = (length) => Math.max(Math.ceil(length / 16), 1) * 16;

/**
 * Rounds up by at most a sixteenth, so that a size that grows a little on each run keeps its block.
 * @param {number} length
 */
function withHeadroom(length) {
  const step = 2 ** Math.max(Math.floor(Math.log2(length)) - 4, 8);
  return Math.ceil(length / step) * step;
}

/**
 * The parts of a block's pages that hold a range of its bytes, with the place of each in that range.
 * @param {GpuBlock} block
 * @param {number} start
 * @param {number} length
 * @returns {GpuSpan[]}
 */
export function spansOf({ pages }, start, length) {
  return pages.flatMap(({ buffer, offset, size }, page) => {
    const first = page * pages[0].size;
    const from = Math.max(start, first);
    const to = Math.min(start + length, first + size);
    return from < to ? { buffer, offset: offset + from - first, length: to - from, at: from - start } : [];
  });
}

export class Pool {
  /** @type {GpuBlock[]} Those of runs, the oldest first. */
  #blocks = [];
  /** @type {Set<GpuBlock>} Those of the set-up, which fit exactly and are never reused. */
  #lasting = new Set();
  /** @type {GpuBlock[]} They wait until the commands that use them have been submitted. */
  #doomed = [];
  /** @type {Set<Allocation>} Those that end with the run. */
  #live = new Set();
  /** @type {WeakMap<GPUBuffer, GpuBlock>} */
  #borrowed = new WeakMap();
  #runs = 0;
  #greatestNeed = 0;
  #gpu;
  /** Whether new tensors are the set-up's. */
  isSettingUp = true;
  /** It advances when all that has been recorded is submitted. */
  epoch = 0;

  /** @param {import('./gpu.js').Gpu} gpu */
  constructor(gpu) {
    this.#gpu = gpu;
  }

  /**
   * It gets its block when it is first used, since that decides which will do.
   * @param {number} length in bytes
   */
  allocate(length, isLasting = this.isSettingUp) {
    if (!(length >= 0)) throw new RangeError(`These sizes give a tensor of ${length} bytes`);
    /** @type {Allocation} */
    const allocation = { length, isLasting, block: undefined, copy: undefined };
    if (!isLasting) this.#live.add(allocation);
    return allocation;
  }

  /**
   * A buffer of the caller's.
   * @param {GPUBuffer} buffer
   * @returns {Allocation}
   */
  borrow(buffer) {
    const bytes = buffer.size - (buffer.size % 4);
    const block = this.#borrowed.get(buffer) ?? this.#block(bytes, (offset, size) => ({ buffer, offset, size }));
    this.#borrowed.set(buffer, block);
    return { length: bytes, isLasting: true, block };
  }

  /**
   * @param {number} bytes
   * @param {(start: number, size: number) => GpuPage} page
   * @returns {GpuBlock}
   */
  #block(bytes, page) {
    const step = bytes > this.#gpu.bindingBytes ? this.#gpu.pageBytes : bytes;
    const pages = Array.from({ length: Math.ceil(bytes / step) }, (_, number) =>
      page(number * step, Math.min(step, bytes - number * step)));
    return { pages, bytes, isFree: false, epoch: -1, run: 0 };
  }

  /** @param {number} bytes */
  #create(bytes) {
    const usage = STORAGE | COPY_SOURCE | COPY_TARGET;
    const { device } = this.#gpu;
    return this.#block(bytes, (_, size) => ({ buffer: device.createBuffer({ size, usage }), offset: 0, size }));
  }

  /**
   * @param {Allocation} allocation
   * @param {boolean} isUploaded an upload overtakes recorded commands, so it needs a block that none of them uses
   */
  #acquire({ length, isLasting }, isUploaded) {
    const needed = inWholeQuads(length);
    if (isLasting) {
      const block = this.#create(needed);
      this.#lasting.add(block);
      return block;
    }
    const bytes = Math.min(withHeadroom(needed), Math.max(needed, this.#gpu.bindingBytes));
    const most = Math.min(bytes / LEAST_FILLING, Math.max(bytes, this.#gpu.bindingBytes));
    const suits = (/** @type {GpuBlock} */ block) =>
      block.isFree && block.bytes >= needed && block.bytes <= most && !(isUploaded && block.epoch === this.epoch);
    const block = this.#blocks.find(suits) ?? this.#blocks[this.#blocks.push(this.#create(bytes)) - 1];
    block.isFree = false;
    block.run = this.#runs;
    return block;
  }

  /**
   * The block of a tensor that a command is about to use.
   * @param {Allocation} allocation
   */
  use(allocation) {
    const block = (allocation.block ??= this.#acquire(allocation, false));
    block.epoch = this.epoch;
    return block;
  }

  /**
   * @param {Allocation} allocation that no command has used
   * @param {Uint8Array} bytes
   * @param {number} start a multiple of 4
   */
  write(allocation, bytes, start = 0) {
    const block = (allocation.block ??= this.#acquire(allocation, true));
    const { queue } = this.#gpu.device;
    const whole = bytes.length - (bytes.length % 4);
    const lastWord = new Uint8Array(whole < bytes.length ? 4 : 0);
    lastWord.set(bytes.subarray(whole));
    for (const [part, from] of /** @type {const} */ ([[bytes.subarray(0, whole), start], [lastWord, start + whole]])) {
      for (const { buffer, offset, length, at } of spansOf(block, from, part.length)) {
        queue.writeBuffer(buffer, offset, /** @type {ArrayBuffer} */ (part.buffer), part.byteOffset + at, length);
      }
    }
  }

  /** @param {Allocation} allocation */
  free(allocation) {
    const { block } = allocation;
    this.#live.delete(allocation);
    allocation.block = undefined;
    if (!block) return;
    if (this.#lasting.delete(block)) this.#doomed.push(block);
    else block.isFree = true;
  }

  /** @param {Allocation} allocation outlives the run */
  keep(allocation) {
    this.#live.delete(allocation);
  }

  /** @param {Allocation} allocation that was kept ends with this run after all */
  release(allocation) {
    this.#live.add(allocation);
  }

  /** Frees what a run has left, whether it ended or failed. */
  sweep() {
    this.#live.forEach((allocation) => this.free(allocation));
  }

  /** Comes after a run. It drops the blocks that have been idle for longest, if there are too many. */
  trim() {
    const total = (/** @type {GpuBlock[]} */ blocks) => blocks.reduce((sum, { bytes }) => sum + bytes, 0);
    this.#greatestNeed = Math.max(this.#greatestNeed, total(this.#blocks.filter(({ run }) => run === this.#runs)));
    this.#runs++;
    const idle = this.#blocks.filter(({ isFree }) => isFree).sort((a, b) => b.run - a.run);
    let room = HOARDING * this.#greatestNeed;
    this.#drop(idle.filter(({ bytes }) => (room -= bytes) < 0));
  }

  /** After an error from the GPU, a block may be one that it failed to make. */
  dropFreeBlocks() {
    this.#drop(this.#blocks.filter(({ isFree }) => isFree));
  }

  /** @param {GpuBlock[]} blocks */
  #drop(blocks) {
    if (!blocks.length) return;
    this.#blocks = this.#blocks.filter((block) => !blocks.includes(block));
    this.#doomed.push(...blocks);
    this.destroyDoomed();
  }

  /** Comes after a submission. */
  destroyDoomed() {
    this.#doomed.splice(0).forEach(({ pages }) => pages.forEach(({ buffer }) => buffer.destroy()));
  }

  dispose() {
    this.#doomed.push(...this.#blocks.splice(0), ...this.#lasting);
    this.#lasting.clear();
    this.destroyDoomed();
  }
}
