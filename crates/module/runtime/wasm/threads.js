// Sharing a kernel's units among threads. Each takes the next chunk that is left, so faster cores do more.

/** Where the shared words are, after the kernels' literals. */
const CONTROL = 4096;
const CONTROL_WORDS = 3072;

// The counts of chunks, which every thread writes, have a cache line each.
const UNCLAIMED = 0;
const UNFINISHED = 16;

const SLEEPERS = 32;
const IS_RUNNING = 33;
const IS_WAITING = 34;
const IS_STOPPED = 35;

// The call in progress.
const KERNEL = 48;
const UNITS = 49;
const CHUNKS = 50;
const SCRATCH = 51;
const SCRATCH_STRIDE = 52;
const ARGUMENTS = 64;

/** Work of fewer cycles than this is not worth handing over. */
const GRAIN = 12_000;

/** A run works alone for this many cycles, since waking a helper on a busy machine may take longer than that. */
const SOLO = 2_000_000;

/** An engine swaps in a function's optimised code only between calls, so even one thread makes several. */
const CHUNKS_PER_THREAD = 12;

/** How often a thread looks for work, or for the others' end, before it sleeps. */
const SPINS = 100_000;

const HOST = { remainder: (/** @type {number} */ a, /** @type {number} */ b) => a % b };

export class Threads {
  count = 1;
  /** The cycles of the current run. */
  #spent = 0;

  /**
   * @param {WebAssembly.Module} module
   * @param {WebAssembly.Memory} memory
   */
  constructor(module, memory) {
    const host = Object.assign(Object.create(Math), HOST, { memory });
    const { exports } = new WebAssembly.Instance(module, { host });
    this.kernels = /** @type {((...given: number[]) => void)[]} */ (Object.values(exports));
    this.memory = memory;
    this.words = new Int32Array(memory.buffer, CONTROL, CONTROL_WORDS);
  }

  /**
   * Calls the helpers to a memory, which may be a copy of one that they were asleep in.
   * @param {WebAssembly.Module} module
   * @param {WebAssembly.Memory} memory
   * @param {MessagePort[]} helpers
   */
  static lead(module, memory, helpers) {
    const threads = new Threads(module, memory);
    threads.words[SLEEPERS] = 0;
    for (const helper of helpers) helper.postMessage({ module, memory, thread: threads.count++ });
    return threads;
  }

  /**
   * @param {number} kernel
   * @param {number} units
   * @param {number} cost of a unit
   * @param {Scratch} scratch
   * @param {number[]} given
   */
  call(kernel, units, cost, scratch, given) {
    // Memory that is not shared gets a new buffer when it grows.
    if (!this.words.length) this.words = new Int32Array(this.memory.buffer, CONTROL, CONTROL_WORDS);
    const { words, count } = this;
    for (let index = 0; index < given.length; index++) words[ARGUMENTS + index] = given[index];
    this.#spent += units * cost;
    const chunks = Math.min(units, Math.floor((units * cost) / GRAIN), count * CHUNKS_PER_THREAD);
    if (chunks < 2) return this.kernels[kernel](CONTROL + 4 * ARGUMENTS, 0, units, scratch.address);
    words[KERNEL] = kernel;
    words[UNITS] = units;
    words[CHUNKS] = chunks;
    words[SCRATCH] = scratch.address;
    words[SCRATCH_STRIDE] = scratch.stride;
    Atomics.store(words, UNFINISHED, chunks);
    Atomics.store(words, UNCLAIMED, chunks);
    if (this.#spent > SOLO && Atomics.load(words, SLEEPERS)) Atomics.notify(words, UNCLAIMED);
    this.#work(0);
    for (let spins = 0, left; (left = Atomics.load(words, UNFINISHED)); spins++) {
      if (spins < SPINS) continue;
      Atomics.store(words, IS_WAITING, 1);
      Atomics.wait(words, UNFINISHED, left, 1);
      Atomics.store(words, IS_WAITING, 0);
    }
  }

  /**
   * A call cannot end while a thread holds a chunk, so its words are read only after claiming one.
   * @param {number} thread
   */
  #work(thread) {
    const { words } = this;
    for (let left; Atomics.load(words, UNCLAIMED) > 0 && (left = Atomics.sub(words, UNCLAIMED, 1)) > 0; ) {
      const chunk = words[CHUNKS] - left;
      const share = words[UNITS] / words[CHUNKS];
      const scratch = words[SCRATCH] + thread * words[SCRATCH_STRIDE];
      const first = Math.round(chunk * share);
      const end = Math.round((chunk + 1) * share);
      this.kernels[words[KERNEL]](CONTROL + 4 * ARGUMENTS, first, end, scratch);
      if (Atomics.sub(words, UNFINISHED, 1) === 1 && Atomics.load(words, IS_WAITING)) Atomics.notify(words, UNFINISHED);
    }
  }

  /** @param {boolean} isRunning between runs, helpers sleep and do not spin */
  setRunning(isRunning) {
    this.#spent = 0;
    if (this.count > 1) Atomics.store(this.words, IS_RUNNING, Number(isRunning));
  }

  /** A browser gives a Worker that is waiting some seconds before it ends it, and the memory would last as long. */
  stop() {
    if (this.count === 1) return;
    Atomics.store(this.words, IS_STOPPED, 1);
    Atomics.sub(this.words, UNCLAIMED, 1);
    Atomics.notify(this.words, UNCLAIMED);
  }

  /**
   * A helper's life in this memory.
   * @param {number} thread
   */
  help(thread) {
    const { words } = this;
    for (let spins = 0; ; spins++) {
      const left = Atomics.load(words, UNCLAIMED);
      if (Atomics.load(words, IS_STOPPED)) return;
      if (left > 0) {
        this.#work(thread);
        spins = 0;
      } else if (spins > SPINS || !Atomics.load(words, IS_RUNNING)) {
        Atomics.add(words, SLEEPERS, 1);
        Atomics.wait(words, UNCLAIMED, left);
        Atomics.sub(words, SLEEPERS, 1);
        spins = 0;
      }
    }
  }
}
