// A model's linear memory, and the threads that share it.
//
// Shared memory reserves its maximum at once, and a phone has little to grant. So a model reserves what it is likely
// to need, moves to a larger memory if it outgrows that, and goes on alone in unshared memory if it is refused.
import { Threads } from './threads.js';

const PAGE_BYTES = 2 ** 16;
const MAX_PAGES = 2 ** 16;

const pagesFor = (/** @type {number} */ bytes) => Math.ceil(bytes / PAGE_BYTES);

/**
 * @template T
 * @param {() => T} request for memory
 */
function unlessRefused(request) {
  try {
    return request();
  } catch {
    return undefined;
  }
}

/** @param {WebAssembly.MemoryDescriptor} limits */
const createMemory = (limits) => unlessRefused(() => new WebAssembly.Memory(limits));

/** @param {number} initial in pages */
function createUnshared(initial) {
  let memory;
  for (let maximum = MAX_PAGES; !memory && maximum >= initial; maximum /= 2) {
    memory = createMemory({ initial, maximum });
  }
  return memory;
}

export class LinearMemory {
  bytes = new Uint8Array();
  threads = /** @type {Threads} */ (/** @type {unknown} */ (undefined));
  /** In pages. */
  #maximum = MAX_PAGES;
  #kernels;
  #helpers;
  #onAlone;

  /**
   * @param {Launch} launch
   * @param {() => void} onAlone is called if the helpers are lost for want of shared memory
   */
  constructor({ kernels, helpers, reservation }, onAlone) {
    this.#kernels = kernels;
    this.#helpers = helpers;
    this.#onAlone = onAlone;
    if (!this.#move(1, pagesFor(reservation))) throw new RangeError('The model gets no memory');
  }

  /**
   * Copies everything to a new memory, at the same addresses, and answers whether it got one.
   * @param {number} initial
   * @param {number} wanted the pages to reserve, if it is shared
   */
  #move(initial, wanted) {
    const maximum = Math.min(wanted, MAX_PAGES);
    const hasHelpers = this.#helpers.length > 0;
    const shared = hasHelpers ? createMemory({ initial, maximum, shared: true }) : undefined;
    const memory = shared ?? createUnshared(initial);
    if (!memory) return false;
    let { module } = this.#kernels;
    if (hasHelpers && !shared) {
      module = new WebAssembly.Module(this.#kernels.unsharedBinary);
      this.#helpers = [];
      this.#onAlone();
    }
    const bytes = new Uint8Array(memory.buffer);
    bytes.set(this.bytes);
    this.threads?.stop();
    this.bytes = bytes;
    this.threads = Threads.lead(module, memory, this.#helpers);
    this.#maximum = shared ? maximum : MAX_PAGES;
    return true;
  }

  /** @param {number} needed in bytes */
  grow(needed) {
    const { memory } = this.threads;
    const available = pagesFor(this.bytes.length);
    const least = pagesFor(needed);
    const ample = Math.max(least, Math.min(Math.ceil(1.5 * available), this.#maximum));
    if ([ample, least].some((pages) => unlessRefused(() => memory.grow(pages - available)))) {
      this.bytes = new Uint8Array(memory.buffer);
    } else if (!(this.#helpers.length && least <= MAX_PAGES && this.#move(least, 2 * least))) {
      const inMegabytes = (/** @type {number} */ bytes) => `${Math.ceil(bytes / 1e6)} MB`;
      const limit = `gets no more than the ${inMegabytes(this.bytes.length)} that it has`;
      throw new RangeError(`The model needs ${inMegabytes(needed)} of memory, but ${limit}`);
    }
  }
}
