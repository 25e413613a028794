// A schedule on a GPU: its weights, and its runs, of which it takes one at a time.
import { byteLength, bytesOf } from '../arrays.js';
import { isRefusal } from '../errors.js';
import { nextTask } from '../host.js';
import { WrongCase, sizesOfEntry } from '../schedule.js';
import { PIECE_BYTES, skipBytes } from '../weights/sources.js';
import { createGpuMachine } from './machine.js';
import { Pool } from './pool.js';
import { Reader } from './reader.js';
import { Recorder } from './recorder.js';

/** The browser holds what is written until the GPU has taken it, so no more than this is written ahead. */
const BYTES_IN_FLIGHT = 2 ** 24;

export class GpuInstance {
  /** @type {Allocation[]} By place. */
  #weights = [];
  /** @type {Promise<unknown>[]} Each rejects if some recorded work has caused an error. */
  #verdicts = [];
  #gpu;
  #recorder;
  #reader;
  #machine;
  #rows;
  /** @type {import('./kernels.js').GpuKernel[]} */
  #kernels = [];

  /**
   * @param {GpuCode} code
   * @param {import('./gpu.js').Gpu} gpu
   * @param {number} [seed]
   */
  constructor(code, gpu, seed) {
    const pool = new Pool(gpu);
    const recorder = gpu.watch(() => new Recorder(gpu.device, pool), this.#verdicts);
    const reader = new Reader(gpu, pool, recorder);
    this.#gpu = gpu;
    this.#recorder = recorder;
    this.#reader = reader;
    this.#machine = createGpuMachine({ kernels: this.#kernels, pool, recorder, reader, seed });
    this.#rows = code.kernels;
    this.pool = pool;
    this.schedule = code.schedule(this.#machine, this.#weights);
  }

  /**
   * Takes its kernels from a cache, in place of any earlier ones.
   * @param {import('./kernels.js').KernelCache} cache
   */
  async compile(cache) {
    /** @type {Promise<unknown>[]} */
    const verdicts = [];
    const compileAll = () => this.#rows.map((row, number) => (this.#kernels[number] = cache.get(row)).compile());
    await this.#settle(Promise.all(this.#record(compileAll, verdicts)), verdicts);
  }

  /**
   * Records something and submits it, so that nothing is pending while the page's own code runs.
   * @template T
   * @param {() => T} work
   */
  #record(work, verdicts = this.#verdicts) {
    this.#gpu.checkAlive();
    return this.#gpu.watch(() => {
      try {
        return work();
      } finally {
        this.#recorder.submit();
      }
    }, verdicts);
  }

  /**
   * An error that the GPU has reported comes before the answer, which it may have spoilt.
   * @template T
   * @param {Promise<T>} answer
   */
  #settle(answer, verdicts = this.#verdicts) {
    answer.catch(() => {});
    const inOrder = async () => {
      for (const verdict of verdicts.splice(0)) await verdict;
      return answer;
    };
    return this.#gpu.wait(inOrder());
  }

  /**
   * Sends each weight on as it arrives. The set-up follows as soon as the kernels are ready.
   * @param {WeightSource} source
   * @param {number[]} lengths
   * @param {Promise<unknown>} kernelsReady if it fails, no more weights are read
   */
  async load(source, lengths, kernelsReady) {
    const { pool } = this;
    const needed = new Set(this.schedule.places);
    const piece = new Uint8Array(Math.min(source.remaining, PIECE_BYTES));
    const setUp = this.schedule.setUp();
    /** @type {IteratorResult<number, void>} Its latest step, with the place of the weight that it waits for. */
    let awaited = { value: -1 };
    let inFlight = 0;
    const pace = async (/** @type {number} */ bytes) => {
      if ((inFlight += bytes) < BYTES_IN_FLIGHT) return;
      await this.#finished();
      inFlight = 0;
    };
    // A weight at a time, so that few are held beside their copies.
    const catchUp = async (/** @type {number} */ place) => {
      await this.#gpu.wait(kernelsReady);
      while (!awaited.done && awaited.value <= place) {
        await pace(lengths[awaited.value] ?? 0);
        awaited = this.#record(() => setUp.next());
      }
    };
    let isSettled = false;
    kernelsReady.catch(() => {}).then(() => (isSettled = true));

    for (const [place, length] of lengths.entries()) {
      if (!needed.has(place)) {
        await skipBytes(source, length);
        continue;
      }
      const weight = (this.#weights[place] = pool.allocate(length));
      for (let start = 0; start < length; start += PIECE_BYTES) {
        const bytes = piece.subarray(0, length - start);
        await source.read(bytes);
        this.#record(() => pool.write(weight, bytes, start));
        await pace(bytes.length);
      }
      if (isSettled) await catchUp(place);
    }
    await catchUp(Infinity);
    pool.isSettingUp = false;
    await this.#settle(Promise.resolve());
  }

  #finished() {
    return this.#settle(this.#gpu.device.queue.onSubmittedWorkDone());
  }

  /**
   * State starts as zeros.
   * @param {GpuInput} input
   */
  #place(input) {
    if (input.allocation) return input.allocation;
    const allocation = this.pool.allocate(byteLength(input));
    this.#machine.upload(allocation, input.data ? bytesOf(input.data) : new Uint8Array(allocation.length));
    return allocation;
  }

  /**
   * Records the first case whose assumptions hold. It is a part of some work for `perform`.
   * @param {Pick<GpuRun, 'entries' | 'inputs' | 'inputNames'>} request
   * @returns {ReturnType<Entry<Allocation>[1]>}
   */
  *compute({ entries: [[axes, run], ...others], inputs, inputNames }) {
    try {
      const sizes = sizesOfEntry(axes, inputs, inputNames);
      return yield* run(inputs.map((input) => this.#place(input)), sizes);
    } catch (error) {
      if (!(error instanceof WrongCase && others.length)) throw error;
      this.pool.sweep();
      return yield* this.compute({ entries: others, inputs, inputNames });
    }
  }

  /**
   * Starts to read, within some work for `perform`. The read fails if an index has been out of range.
   * @param {GpuRegion[]} regions
   */
  readBack(regions) {
    return this.#machine.read(regions);
  }

  /** Forgets the checks of earlier work. */
  forgetFaults() {
    this.#machine.begin();
  }

  /**
   * @param {GpuRun} request
   * @returns {Generator<any, GpuResult[]>}
   */
  *#computeAndRead(request) {
    this.forgetFaults();
    const results = yield* this.compute(request);
    const regions = results.map(([allocation, shape], index) => {
      const { dataType, isRead } = request.outputs[index];
      return { allocation, start: 0, length: isRead ? byteLength({ dataType, shape }) : 0 };
    });
    const contents = yield this.readBack(regions);
    return results.map(([allocation, shape], index) => ({ allocation, shape, bytes: contents[index] }));
  }

  /** @param {GpuRun} request */
  run(request) {
    return this.perform(this.#computeAndRead(request), request.signal);
  }

  /**
   * Its tensors stay on the GPU until the next work starts, unless the pool is told to keep them.
   * @template T
   * @param {Generator<any, T>} work yields nothing for a pause, or a promise to wait for
   * @param {AbortSignal} [signal]
   */
  async perform(work, signal) {
    this.pool.sweep();
    this.pool.epoch++;
    /** @type {Promise<unknown> | undefined} The work up to the last pause. */
    let submitted;
    /** @type {unknown} */
    let answer;
    try {
      for (;;) {
        signal?.throwIfAborted();
        this.#machine.resume();
        const step = this.#record(() => untilWaiting(work, answer));
        if (step.done) return step.value;
        if (step.value) {
          answer = await this.#settle(step.value);
        } else {
          // Staying just ahead of the GPU keeps it busy, and lets a signal stop the run.
          const earlier = submitted;
          submitted = this.#gpu.device.queue.onSubmittedWorkDone().catch(() => {});
          await this.#settle(Promise.all([earlier, nextTask()]));
        }
      }
    } catch (error) {
      const hasGpuError = await this.#settle(Promise.resolve()).then(() => isRefusal(error), () => true);
      this.pool.sweep();
      if (hasGpuError) this.pool.dropFreeBlocks();
      throw error;
    } finally {
      this.#verdicts.length = 0;
      this.pool.trim();
    }
  }

  /**
   * Reads a tensor that a run has left, even while another is in progress.
   * @param {Allocation} allocation
   * @param {number} length
   */
  async read(allocation, length) {
    /** @type {Promise<unknown>[]} */
    const verdicts = [];
    const reading = this.#record(() => this.#reader.read([{ allocation, start: 0, length }]), verdicts);
    return (await this.#settle(reading, verdicts))[0];
  }

  /** @param {import('./profiler.js').GpuProfiler} profiler times every later dispatch */
  startProfiling(profiler) {
    this.#recorder.profiler = profiler;
  }

  async dispose() {
    await this.#reader.dispose();
    this.pool.dispose();
    this.#recorder.dispose();
  }
}

/**
 * Goes on past the readbacks that the script could answer itself.
 * @template T
 * @param {Generator<any, T>} work
 * @param {unknown} answer to what it last waited for
 */
function untilWaiting(work, answer) {
  let step = work.next(answer);
  while (!step.done && typeof step.value === 'number') step = work.next(step.value);
  return step;
}
