// Results as ONNX Runtime's tensors. One that stays where it was computed is, to its callers, on a GPU.
import { Tensor } from 'onnxruntime-common';

/** @typedef {{ dataType: any, shape: number[], buffer?: object, read(): Promise<any>, dispose(): void }} Kept */

/** Frees one that nobody has disposed of. */
const forgotten = new FinalizationRegistry((/** @type {Kept} */ kept) => kept.dispose());

/** @type {WeakMap<object, Kept>} By the tensor that stands for each. */
export const keptResults = new WeakMap();

/**
 * @param {Kept} kept
 * @param {() => Promise<any>} download
 * @returns {Tensor}
 */
export function tensorFor(kept, download = () => kept.read()) {
  const dispose = () => {
    forgotten.unregister(kept);
    kept.dispose();
  };
  const buffer = /** @type {any} */ (kept.buffer ?? kept);
  const tensor = Tensor.fromGpuBuffer(buffer, { dataType: kept.dataType, dims: kept.shape, download, dispose });
  keptResults.set(tensor, kept);
  forgotten.register(tensor, kept, kept);
  return tensor;
}

/**
 * Copies a result into the caller's tensor, if one is given.
 * @param {string} name
 * @param {Tensor | null | undefined} given
 * @param {Tensor} result
 */
export function fill(name, given, result) {
  if (!given) return result;
  const [wanted, found] = [result, given].map(({ type, dims }) => `${type}[${dims}]`);
  if (wanted !== found) throw new TypeError(`The output "${name}" is ${wanted}, but the tensor for it is ${found}`);
  /** @type {Float32Array} */ (given.data).set(/** @type {Float32Array} */ (result.data));
  return given;
}
