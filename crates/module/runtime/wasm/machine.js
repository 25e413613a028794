// What a schedule calls.
import { ARRAYS, convert } from '../arrays.js';
import { seededRandom } from '../random.js';

/** Where a kernel reports an index that is out of range: a flag, and eight bytes on, the index. */
const FAULT = 16;

/** The sizes do not suit one case of the model, but may suit another. */
export class WrongCase extends RangeError {}

/**
 * @param {string} rule
 * @param {(string | number)[]} given the name and the value of each size in it
 */
function brokenRule(rule, given) {
  const sizes = given.flatMap((name, index) => (index % 2 ? [] : `${name} = ${given[index + 1]}`));
  return `${sizes.join(', ')} breaks the rule ${rule}`;
}

/**
 * @param {object} parts
 * @param {import('./arena.js').Arena} parts.arena
 * @param {import('./threads.js').Threads} parts.threads
 * @param {import('./pacer.js').Pacer} parts.pacer
 * @param {number} [parts.seed]
 */
export function createMachine({ arena, threads, pacer, seed }) {
  const random = seed === undefined ? Math.random : seededRandom(seed);
  const view = () => new DataView(arena.bytes.buffer);
  /** @type {{ ms: number, operations: number }[]} */
  const laps = [];
  let lastLap = 0;
  /** @type {Scratch} */
  let scratch = { address: 0, stride: 0 };

  const growScratch = (/** @type {number} */ bytes) => {
    const stride = Math.ceil(bytes / 4096) * 4096;
    const address = arena.allocate(stride * threads.count);
    arena.keep([address]);
    if (scratch.address) arena.free(scratch.address);
    scratch = { address, stride };
  };

  return {
    laps,

    /** An aborted run may have left a fault that nothing has read. */
    begin() {
      arena.bytes[FAULT] = 0;
      lastLap = performance.now();
    },

    allocate: (/** @type {number} */ length) => arena.allocate(length),
    free: (/** @type {number[]} */ ...addresses) => addresses.forEach((address) => arena.free(address)),
    isPauseDue: () => pacer.isPauseDue(),

    /**
     * Runs a kernel, and answers whether a pause is due.
     * @type {(kernel: number, units: number, cost: number, scratchBytes: number, ...given: number[]) => boolean}
     */
    call(kernel, units, cost, scratchBytes, ...given) {
      if (!(units > 0)) return false;
      if (scratchBytes > scratch.stride) growScratch(scratchBytes);
      threads.call(kernel, units, cost, scratch, given);
      return pacer.isPauseDue();
    },

    /** @type {(address: number, dataType: DataType, values: (number | bigint)[]) => void} */
    fill(address, dataType, values) {
      const target = new ARRAYS[dataType](arena.bytes.buffer, address, values.length);
      target.set(/** @type {any} */ (convert(values, dataType, 'A tensor of sizes')));
    },

    /**
     * Adds a row to a stack, which doubles whenever it is full. Answers with its address.
     * @type {(stack: number, count: number, row: number, length: number) => number}
     */
    append(stack, count, row, length) {
      const target = count & (count - 1) ? stack : arena.allocate(Math.max(2 * count, 1) * length);
      if (target !== stack) {
        arena.bytes.copyWithin(target, stack, stack + count * length);
        arena.free(stack);
      }
      arena.bytes.copyWithin(target + count * length, row, row + length);
      return target;
    },

    /** @type {(address: number, count: number) => void} */
    randomize(address, count) {
      const target = new Float32Array(arena.bytes.buffer, address, count);
      // With more bits than a float32 has, a number could round up to 1.
      for (let index = 0; index < count; index++) target[index] = Math.floor(random() * 2 ** 24) / 2 ** 24;
    },

    readFlag: (/** @type {number} */ address) => arena.bytes[address],

    /** @type {(address: number, least: number) => number} */
    readSize: (address, least) => Math.min(Math.max(Number(view().getBigInt64(address, true)), least), 2 ** 31 - 1),

    /** @type {(node: string, size: number) => void} */
    checkIndices(node, size) {
      if (!arena.bytes[FAULT]) return;
      arena.bytes[FAULT] = 0;
      const index = view().getBigInt64(FAULT + 8, true);
      throw new RangeError(`${node}: the index ${index} is out of range for a size of ${size}`);
    },

    /** @type {(rule: string, ...given: (string | number)[]) => never} */
    refuse(rule, ...given) {
      throw new RangeError(brokenRule(rule, given));
    },

    /** @type {(rule: string, ...given: (string | number)[]) => never} */
    rejectCase(rule, ...given) {
      throw new WrongCase(brokenRule(rule, given));
    },

    /** @type {(message: string) => never} */
    fail(message) {
      throw new RangeError(`The model took a branch that cannot run. ${message}`);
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
