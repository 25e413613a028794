// What a schedule calls.
import { ARRAYS, convert } from '../arrays.js';
import { FAILURES, indexFault, randomFloats, saturatedSize } from '../schedule.js';

/** Where a kernel reports an index that is out of range: a flag, and eight bytes on, the index. */
const FAULT = 16;

/**
 * @param {object} parts
 * @param {import('./arena.js').Arena} parts.arena
 * @param {import('./memory.js').LinearMemory} parts.memory
 * @param {import('./pacer.js').Pacer} parts.pacer
 * @param {number} [parts.seed]
 */
export function createMachine({ arena, memory, pacer, seed }) {
  const random = randomFloats(seed);
  const view = () => new DataView(arena.bytes.buffer);
  /** @type {{ ms: number, operations: number }[]} */
  const laps = [];
  let lastLap = 0;
  /** @type {Scratch} */
  let scratch = { address: 0, stride: 0 };

  const growScratch = (/** @type {number} */ bytes) => {
    const stride = Math.ceil(bytes / 4096) * 4096;
    const address = arena.allocate(stride * memory.threads.count);
    arena.keep([address]);
    if (scratch.address) arena.free(scratch.address);
    scratch = { address, stride };
  };

  return {
    ...FAILURES,
    laps,

    /** An aborted run may have left a fault that nothing has read. */
    begin() {
      arena.bytes[FAULT] = 0;
      lastLap = performance.now();
    },

    allocate: (/** @type {number} */ length) => arena.allocate(length),
    free(/** @type {number[]} */ ...addresses) {
      for (let index = 0; index < addresses.length; index++) arena.free(addresses[index]);
    },
    isPauseDue: () => pacer.isPauseDue(),

    /**
     * Runs a kernel, and answers whether a pause is due.
     * @type {(kernel: number, units: number, cost: number, scratchBytes: number, ...given: number[]) => boolean}
     */
    call(kernel, units, cost, scratchBytes, ...given) {
      if (!(units > 0)) return false;
      if (scratchBytes > scratch.stride) growScratch(scratchBytes);
      memory.threads.call(kernel, units, cost, scratch, given);
      return pacer.isPauseDue();
    },

    /** @type {(address: number, dataType: DataType, values: (number | bigint)[]) => void} */
    fill(address, dataType, values) {
      const target = new ARRAYS[dataType](arena.bytes.buffer, address, values.length);
      target.set(/** @type {any} */ (convert(values, dataType, 'A tensor of sizes')));
    },

    /**
     * Makes room for a row in a stack, which doubles whenever it is full. Answers with its address.
     * @type {(stack: number, count: number, rowBytes: number) => number}
     */
    grow(stack, count, rowBytes) {
      if (count & (count - 1)) return stack;
      const larger = arena.allocate(Math.max(2 * count, 1) * rowBytes);
      arena.bytes.copyWithin(larger, stack, stack + count * rowBytes);
      arena.free(stack);
      return larger;
    },

    /** @type {(address: number, count: number) => void} */
    randomize(address, count) {
      const target = new Float32Array(arena.bytes.buffer, address, count);
      for (let index = 0; index < count; index++) target[index] = random();
    },

    /** @type {(address: number, offset: number) => number} */
    readFlag: (address, offset) => arena.bytes[address + offset],

    /** @type {(address: number, offset: number, least: number) => number} */
    readSize: (address, offset, least) => saturatedSize(view().getBigInt64(address + offset, true), least),

    /** @type {(node: string, size: number) => void} */
    checkIndices(node, size) {
      if (!arena.bytes[FAULT]) return;
      arena.bytes[FAULT] = 0;
      throw indexFault(node, view().getBigInt64(FAULT + 8, true), size);
    },

    /** @type {(call: number, operations: number) => void} The call takes the time since the last lap. */
    lap(call, operations) {
      const now = performance.now();
      const lap = (laps[call] ??= { ms: 0, operations: 0 });
      lap.ms += now - lastLap;
      lap.operations += operations;
      lastLap = now;
    },
  };
}
