// What the benchmarks' scripts share. Each of them runs in a fresh browser.

/** @typedef {{ name: string, dataType: keyof typeof ARRAYS, shape: number[] }} Port */
/** @typedef {{ dims: Record<string, number>, inputs: Port[], output: Port, externalData: string[] }} Case */
/** @typedef {Port & { data: InstanceType<typeof ARRAYS[keyof typeof ARRAYS]> }} Tensor */

const ARRAYS = { float32: Float32Array, int64: BigInt64Array, int32: Int32Array, bool: Uint8Array };
const PROVIDERS = { 'ort-wasm': 'wasm', 'ort-webnn': { name: 'webnn', deviceType: 'cpu' } };

/** @param {string} path */
export const url = (path) => new URL(path, import.meta.url).href;

/**
 * @param {Port} port
 * @param {string} file
 * @returns {Promise<Tensor>}
 */
export async function read(port, file) {
  return { ...port, data: new ARRAYS[port.dataType](await (await fetch(url(file))).arrayBuffer()) };
}

/** @param {Case} model */
export const readInputs = (model) => Promise.all(model.inputs.map((port, index) => read(port, `input${index}`)));

/**
 * @param {Tensor[]} tensors
 * @param {(tensor: Tensor) => unknown} wrap
 */
export const byName = (tensors, wrap = ({ data, shape }) => ({ data, shape })) =>
  Object.fromEntries(tensors.map((tensor) => [tensor.name, wrap(tensor)]));

/** @param {'wasm' | 'webnn'} backend */
export const loadModule = async (backend) => (await import(url('module/model.js'))).load({ backend });

/**
 * @param {keyof typeof PROVIDERS} engine
 * @param {Pick<Case, 'dims' | 'externalData'>} model
 */
export async function onnxRuntime(engine, { dims, externalData }) {
  const ort = await import(url(engine === 'ort-wasm' ? 'ort.wasm.min.mjs' : 'ort.jspi.min.mjs'));
  Object.assign(ort.env, { logLevel: 'fatal' }).wasm.numThreads = navigator.hardwareConcurrency;
  const session = await ort.InferenceSession.create(url('model.onnx'), {
    executionProviders: [PROVIDERS[engine]],
    freeDimensionOverrides: dims,
    externalData: externalData.map((path) => ({ path, data: url(path) })),
    logSeverityLevel: 4,
  });
  const wrap = (/** @type {Omit<Tensor, 'name'>} */ { dataType, data, shape }) => new ort.Tensor(dataType, data, shape);
  return { session, wrap };
}
