// The values of the inputs that a caller may leave out.
import { ARRAYS, bytesOf, elementCount } from './arrays.js';
import { WeightFiles } from './weights/download.js';

/**
 * @param {WeightFile[]} files they hold the values back to back
 * @param {Port[]} inputs
 * @param {LoadOptions} options
 * @returns {Promise<Map<string, Tensor>>}
 */
export function readDefaults(files, inputs, options) {
  return new WeightFiles(files, { ...options, onProgress: undefined }).read(async (source) => {
    const defaults = new Map();
    for (const { name, dataType, shape } of inputs) {
      const data = new ARRAYS[dataType](elementCount(shape));
      await source.read(bytesOf(data));
      defaults.set(name, { data, shape, dataType });
    }
    return defaults;
  });
}
