// Timing each dispatch by the GPU's own clock. Only a module that was compiled to profile has this.
import { refusal } from '../errors.js';
import { COPY_SOURCE, QUERY_RESOLVE } from './gpu.js';

/** A set holds the start and the end of this many passes. */
const PASSES_IN_SET = 2048;

export class GpuProfiler {
  /** @type {GPUQuerySet[]} */
  #sets = [];
  /** @type {number[]} The call that each pass belongs to. */
  #owners = [];
  #passes = 0;
  /** @type {number[]} By call. */
  #operations = [];
  #device;

  /** @param {GPUDevice} device */
  constructor(device) {
    if (!device.features.has('timestamp-query')) {
      throw refusal(new Error('This GPU has no timestamp queries to profile by'));
    }
    this.#device = device;
  }

  /** @returns {GPUComputePassDescriptor} */
  nextPass() {
    const number = this.#passes++;
    const querySet = (this.#sets[Math.floor(number / PASSES_IN_SET)] ??=
      this.#device.createQuerySet({ type: 'timestamp', count: 2 * PASSES_IN_SET }));
    const start = 2 * (number % PASSES_IN_SET);
    return { timestampWrites: { querySet, beginningOfPassWriteIndex: start, endOfPassWriteIndex: start + 1 } };
  }

  /** @type {(call: number, operations: number) => void} The call takes the passes since the last lap. */
  lap(call, operations) {
    while (this.#owners.length < this.#passes) this.#owners.push(call);
    this.#operations[call] = (this.#operations[call] ?? 0) + operations;
  }

  /**
   * The time of each call since this was last asked.
   * @param {import('./instance.js').GpuInstance} instance
   */
  async report(instance) {
    const owners = this.#owners.splice(0);
    const operations = this.#operations.splice(0);
    this.#passes = 0;
    const calls = (instance.schedule.calls ?? []).map(([node, operator, kernel], call) =>
      ({ node, operator, kernel, ms: 0, operations: operations[call] ?? 0 }));
    for (const set of this.#sets.splice(0)) {
      const own = owners.splice(0, PASSES_IN_SET);
      const stamps = await this.#read(set, 2 * own.length, instance);
      own.forEach((call, pass) => {
        calls[call].ms += Math.max(Number(stamps[2 * pass + 1] - stamps[2 * pass]), 0) / 1e6;
      });
    }
    return calls;
  }

  /**
   * @param {GPUQuerySet} set
   * @param {number} count
   * @param {import('./instance.js').GpuInstance} instance
   */
  async #read(set, count, instance) {
    const buffer = this.#device.createBuffer({ size: 8 * set.count, usage: QUERY_RESOLVE | COPY_SOURCE });
    const encoder = this.#device.createCommandEncoder();
    encoder.resolveQuerySet(set, 0, count, buffer, 0);
    this.#device.queue.submit([encoder.finish()]);
    const bytes = await instance.read(instance.pool.borrow(buffer), 8 * count);
    buffer.destroy();
    set.destroy();
    return new BigUint64Array(bytes);
  }
}
