// The check of a visitor's GPU. Drivers have faults, so each kind of kernel computes a case with a known answer.
import { ARRAYS } from '../arrays.js';
import { refusal } from '../errors.js';
import { GpuInstance } from './instance.js';

/** As a share of the sum of magnitudes. It is far above any rounding, and below one wrong element. */
const CHECK_TOLERANCE = 2e-5;

/**
 * As the compiler made them: eighths from -1 to 1.
 * @param {number} length
 * @param {number} number of the input
 * @returns {GpuInput}
 */
function checkInput(length, number) {
  const data = Float32Array.from({ length }, (_, index) => ((index * index + 7 * index + 5 * number) % 17) / 8 - 1);
  return { dataType: 'float32', shape: [length], data };
}

/**
 * @param {number[]} bytes
 * @returns {WeightSource}
 */
function sourceOf(bytes) {
  return {
    remaining: bytes.length,
    async read(target) {
      const start = bytes.length - this.remaining;
      target.set(bytes.slice(start, start + target.length));
      this.remaining -= target.length;
    },
  };
}

/**
 * @param {GpuCheck} check
 * @param {ConstructorParameters<typeof GpuInstance>[1]} setting
 */
export async function checkGpu(check, setting) {
  const instance = new GpuInstance(check, setting);
  try {
    await instance.load(sourceOf(check.weightBytes), check.weightLengths);
    const results = await instance.run({
      entries: instance.schedule.cases,
      inputs: check.inputLengths.map(checkInput),
      inputNames: [],
      outputs: check.outputs.map(([, dataType]) => ({ dataType, isRead: true })),
    });
    check.outputs.forEach(([kernel, dataType, expected, magnitude], output) => {
      const values = Array.from(/** @type {ArrayLike<number>} */ (new ARRAYS[dataType](results[output].bytes)));
      const sum = values.reduce((total, value, index) => total + value * (1 + (index % 7)), 0);
      if (Math.abs(sum - expected) <= CHECK_TOLERANCE * magnitude) return;
      throw refusal(new Error(`This GPU gives wrong results for the kernel ${kernel}: ${sum} in place of ${expected}`));
    });
  } finally {
    await instance.dispose();
  }
}
