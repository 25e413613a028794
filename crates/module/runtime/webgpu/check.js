// The check of a visitor's GPU. Drivers have faults, so each kind of kernel computes a case with a known answer.
import { ARRAYS } from '../arrays.js';
import { isRefusal, refusal } from '../errors.js';
import { GpuInstance } from './instance.js';
import { KernelCache } from './kernels.js';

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
 * @param {import('./gpu.js').Gpu} gpu
 * @param {KernelCache} cache
 */
async function checkKernels(check, gpu, cache) {
  const instance = new GpuInstance(check, gpu);
  try {
    await instance.load(sourceOf(check.weightBytes), check.weightLengths, instance.compile(cache));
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
      const fault = `wrong results for the kernel ${kernel}: ${sum} in place of ${expected}`;
      throw refusal(new Error(`This GPU gives ${fault}`));
    });
  } finally {
    await instance.dispose();
  }
}

/**
 * Gives a model the fastest kernels that this GPU has, or the baseline if it fails their check.
 * @param {GpuInstance} instance
 * @param {GpuProgram} program
 * @param {import('./gpu.js').Gpu} gpu
 */
export async function compileChecked(instance, { check, declarations }, gpu) {
  const attempt = async (/** @type {KernelCache} */ cache) => {
    const outcomes = [checkKernels(check, gpu, cache), instance.compile(cache)];
    await Promise.allSettled(outcomes);
    await Promise.all(outcomes);
  };
  const fastest = new KernelCache(gpu, declarations, gpu.features);
  await attempt(fastest).catch((error) => {
    if (!fastest.hasVariants || !isRefusal(error)) throw error;
    return attempt(new KernelCache(gpu, declarations, []));
  });
}
