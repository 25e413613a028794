// What a schedule calls. It only records, and the GPU is waited for when a value must come back.
import { bytesOf, convert } from '../arrays.js';
import { FAILURES, indexFault, randomFloats, saturatedSize } from '../schedule.js';

/** The longest that a run holds the caller's thread, in milliseconds. */
const HOLD_MS = 10;

/** The clock is read once in this many calls. */
const CALLS_PER_GLANCE = 64;

/** The script keeps its own copy of an upload of up to this size, which may be a condition or a size. */
const COPIED_BYTES = 64;

/** The shaders' `Faults`: whether there is one, the number of its check, and the index. */
const FAULT_BYTES = 16;

/**
 * @param {object} parts
 * @param {import('./kernels.js').GpuKernel[]} parts.kernels
 * @param {import('./pool.js').Pool} parts.pool
 * @param {import('./recorder.js').Recorder} parts.recorder
 * @param {import('./reader.js').Reader} parts.reader
 * @param {number} [parts.seed]
 */
export function createGpuMachine({ kernels, pool, recorder, reader, seed }) {
  const random = randomFloats(seed);
  const faults = pool.allocate(FAULT_BYTES);
  /** @type {[node: string, size: number][]} The checks whose outcome has not been read. */
  const checks = [];
  /** Whether a check that is no longer listed may have left a fault. */
  let mayHaveFault = false;
  let calls = 0;
  let deadline = 0;

  const isPauseDue = () => recorder.isFarAhead || (++calls % CALLS_PER_GLANCE === 0 && performance.now() > deadline);

  /** @type {(allocation: Allocation, bytes: Uint8Array) => void} */
  const upload = (allocation, bytes) => {
    pool.write(allocation, bytes);
    if (bytes.length <= COPIED_BYTES) allocation.copy = bytes.slice().buffer;
  };

  /**
   * Any fault comes back with whatever is read.
   * @param {GpuRegion[]} regions
   */
  const read = async (regions) => {
    const made = checks.splice(0);
    const faultRegions = made.length ? [{ allocation: faults, start: 0, length: FAULT_BYTES }] : [];
    mayHaveFault ||= made.length > 0;
    const results = await reader.read([...regions, ...faultRegions]);
    const fault = new DataView(results[regions.length] ?? new ArrayBuffer(FAULT_BYTES));
    if (fault.getUint32(0, true)) {
      const [node, size] = made[fault.getInt32(4, true)];
      throw indexFault(node, fault.getBigInt64(8, true), size);
    }
    mayHaveFault = false;
    return results;
  };

  /** @type {(region: GpuRegion, decode: (bytes: DataView) => number) => number | Promise<number>} */
  const readNumber = (region, decode) => {
    const { copy } = region.allocation;
    if (copy) return decode(new DataView(copy, region.start));
    return read([region]).then(([bytes]) => decode(new DataView(bytes)));
  };

  return {
    ...FAILURES,
    isPauseDue,
    upload,
    read,

    /** A run that failed may have left a fault. */
    begin() {
      if (checks.length || mayHaveFault) pool.write(faults, new Uint8Array(FAULT_BYTES));
      checks.length = 0;
      mayHaveFault = false;
    },

    resume() {
      recorder.isFarAhead = false;
      deadline = performance.now() + HOLD_MS;
    },

    allocate: (/** @type {number} */ length) => pool.allocate(length),
    free: (/** @type {Allocation[]} */ ...allocations) => allocations.forEach((allocation) => pool.free(allocation)),

    /**
     * Records a dispatch, and answers whether a pause is due. The tensors come before the sizes.
     * @type {(kernel: number, groups: number, groupCost: number, ...given: any[]) => boolean}
     */
    call(number, groups, groupCost, ...given) {
      const kernel = kernels[number];
      const tensors = given.splice(0, kernel.tensorCount);
      if (kernel.reportsFaults) tensors.push(faults);
      recorder.dispatch({ kernel, groups, groupCost, tensors, sizes: given, checksSoFar: checks.length });
      return isPauseDue();
    },

    /** @type {(allocation: Allocation, dataType: DataType, values: (number | bigint)[]) => void} */
    fill: (allocation, dataType, values) => upload(allocation, bytesOf(convert(values, dataType, 'A tensor of sizes'))),

    /** @type {(allocation: Allocation, length: number) => void} */
    randomize: (allocation, length) => upload(allocation, bytesOf(Float32Array.from({ length }, random))),

    /**
     * Makes room for a row in a stack, which doubles whenever it is full.
     * @type {(stack: Allocation, count: number, rowBytes: number) => Allocation}
     */
    grow(stack, count, rowBytes) {
      if ((count + 1) * rowBytes <= stack.length) return stack;
      const larger = pool.allocate(Math.max(2 * count, 1) * rowBytes);
      if (count) recorder.copy({ from: stack, to: larger, length: count * rowBytes });
      pool.free(stack);
      return larger;
    },

    /** @type {(allocation: Allocation, start: number) => number | Promise<number>} */
    readFlag: (allocation, start) => readNumber({ allocation, start, length: 1 }, (bytes) => bytes.getUint8(0)),

    /** @type {(allocation: Allocation, start: number, least: number) => number | Promise<number>} */
    readSize: (allocation, start, least) =>
      readNumber({ allocation, start, length: 8 }, (bytes) => saturatedSize(bytes.getBigInt64(0, true), least)),

    /** @type {(node: string, size: number) => void} */
    checkIndices: (node, size) => void checks.push([node, size]),

    /** @type {(call: number, operations: number) => void} */
    lap: (call, operations) => recorder.profiler?.lap(call, operations),
  };
}
