// The blocks in a model's memory, which starts small and grows with the tensors that are live.

/** The kernels' literals and the threads' shared words come first. */
const HEAP_START = 2 ** 14;

/** A cache line. Kernels may read this far past a tensor's end, and so past the heap's. */
const ALIGNMENT = 64;

/** Gives each request the first gap that holds it. */
export class Arena {
  /** @type {number[]} The start and the end of each gap, in order. The last has no end. */
  #gaps = [HEAP_START, Infinity];
  /** @type {Map<number, number>} The size of each block that is neither free nor kept. */
  #live = new Map();
  /** @type {Map<number, number>} */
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
    if ((gaps[at] += size) === gaps[at + 1]) gaps.splice(at, 2);
    this.#live.set(address, size);
    return address;
  }

  /** @param {number} address */
  free(address) {
    const gaps = this.#gaps;
    const blocks = this.#live.has(address) ? this.#live : this.#kept;
    const size = blocks.get(address);
    if (size === undefined) throw new Error(`webnnc freed ${address}, which is no buffer: please report it`);
    const end = address + size;
    blocks.delete(address);
    let at = 0;
    while (gaps[at] < address) at += 2;
    const joinsPrevious = at > 0 && gaps[at - 1] === address;
    const joinsNext = gaps[at] === end;
    if (joinsPrevious && joinsNext) gaps.splice(at - 1, 2);
    else if (joinsPrevious) gaps[at - 1] = end;
    else if (joinsNext) gaps[at] = address;
    else gaps.splice(at, 0, address, end);
  }

  /** @param {number[]} addresses of blocks that outlive the run. By default, all that are live */
  keep(addresses = [...this.#live.keys()]) {
    for (const address of addresses) {
      this.#kept.set(address, this.#live.get(address) ?? 0);
      this.#live.delete(address);
    }
  }

  /** Frees what a run has left, whether it ended or failed. */
  sweep() {
    for (const address of this.#live.keys()) this.free(address);
  }
}
