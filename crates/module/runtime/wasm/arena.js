// The blocks in a model's memory, which starts small and grows with the tensors that are live.

/** The kernels' literals and the threads' shared words come first. */
const HEAP_START = 2 ** 14;

/** A cache line. Kernels may read this far past a tensor's end, and so past the heap's. */
const ALIGNMENT = 64;

/** @type {(list: number[], at: number) => void} As `splice`, which would take most of a short loop's time. */
function removePair(list, at) {
  for (let index = at + 2; index < list.length; index++) list[index - 2] = list[index];
  list.pop();
  list.pop();
}

/** @type {(list: number[], at: number, first: number, second: number) => void} */
function insertPair(list, at, first, second) {
  for (let index = list.push(0, 0) - 1; index > at + 1; index--) list[index] = list[index - 2];
  list[at] = first;
  list[at + 1] = second;
}

/** Gives each request the first gap that holds it. */
export class Arena {
  /** @type {number[]} The start and the end of each gap, in order. The last has no end. */
  #gaps = [HEAP_START, Infinity];
  /** @type {number[]} The blocks that are neither free nor kept. Few are, and a loop frees the latest. */
  #live = [];
  /** @type {number[]} */
  #liveSizes = [];
  /** @type {Map<number, number>} The size of each. */
  #kept = new Map();
  #memory;

  /** @param {Pick<import('./memory.js').LinearMemory, 'bytes' | 'grow'>} memory */
  constructor(memory) {
    this.#memory = memory;
  }

  /** An allocation may replace them. */
  get bytes() {
    return this.#memory.bytes;
  }

  /** @param {number} length in bytes */
  allocate(length) {
    if (!(length >= 0)) throw new RangeError(`These sizes give a tensor of ${length} bytes`);
    const gaps = this.#gaps;
    const size = Math.max(Math.ceil(length / ALIGNMENT), 1) * ALIGNMENT;
    let at = 0;
    while (gaps[at + 1] - gaps[at] < size) at += 2;
    const address = gaps[at];
    if (address + size + ALIGNMENT > this.bytes.length) this.#memory.grow(address + size + ALIGNMENT);
    if ((gaps[at] += size) === gaps[at + 1]) removePair(gaps, at);
    this.#live.push(address);
    this.#liveSizes.push(size);
    return address;
  }

  /**
   * Forgets a block, and gives its size.
   * @param {number} address
   */
  #take(address) {
    const live = this.#live;
    const sizes = this.#liveSizes;
    let at = live.length - 1;
    while (at >= 0 && live[at] !== address) at--;
    const size = at < 0 ? this.#kept.get(address) : sizes[at];
    if (size === undefined) throw new Error(`webnnc has no buffer at ${address}: please report it`);
    if (at < 0) {
      this.#kept.delete(address);
    } else {
      live[at] = live[live.length - 1];
      sizes[at] = sizes[sizes.length - 1];
      live.pop();
      sizes.pop();
    }
    return size;
  }

  /** @param {number} address */
  free(address) {
    const gaps = this.#gaps;
    const end = address + this.#take(address);
    let at = 0;
    while (gaps[at] < address) at += 2;
    const joinsPrevious = at > 0 && gaps[at - 1] === address;
    const joinsNext = gaps[at] === end;
    if (joinsPrevious && joinsNext) removePair(gaps, at - 1);
    else if (joinsPrevious) gaps[at - 1] = end;
    else if (joinsNext) gaps[at] = address;
    else insertPair(gaps, at, address, end);
  }

  /** @param {number[]} addresses of blocks that outlive the run. By default, all that are live */
  keep(addresses = [...this.#live]) {
    for (const address of addresses) this.#kept.set(address, this.#take(address));
  }

  /** Frees what a run has left, whether it ended or failed. */
  sweep() {
    for (const address of [...this.#live]) this.free(address);
  }
}
