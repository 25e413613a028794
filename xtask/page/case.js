// What the benchmarks' scripts share. Each of them runs in a fresh browser.

/** @typedef {{ name: string, dataType: keyof typeof ARRAYS, shape: number[] }} Port */
/**
 * @typedef {object} Case
 * @property {Record<string, number>} dims
 * @property {Port[]} inputs
 * @property {Port} output
 * @property {string[]} externalData
 * @property {boolean} isMadeUp whether its weights are random
 */
/** @typedef {Port & { data: InstanceType<typeof ARRAYS[keyof typeof ARRAYS]> }} Tensor */

const ARRAYS = { float32: Float32Array, int64: BigInt64Array, int32: Int32Array, bool: Uint8Array };
const PEERS = {
  'ort-wasm': { script: 'ort.wasm.min.mjs', provider: 'wasm' },
  'ort-webgpu': { script: 'ort.webgpu.min.mjs', provider: 'webgpu' },
  'ort-webnn': { script: 'ort.jspi.min.mjs', provider: { name: 'webnn', deviceType: 'cpu' } },
};

/** @typedef {'wasm' | 'webgpu' | 'webnn'} Backend */
/** @typedef {keyof typeof PEERS} Peer */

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

/** @param {Backend} backend */
export const loadModule = async (backend) => (await import(url('module/model.js'))).load({ backend });

/**
 * In Node.js the peer takes no URL.
 * @param {string} path
 */
const sourceOf = async (path) =>
  ('process' in globalThis ? new Uint8Array(await (await fetch(url(path))).arrayBuffer()) : url(path));

/**
 * @param {Peer} engine
 * @param {Pick<Case, 'dims' | 'externalData'>} model
 * @param {object} [options] of the session
 */
export async function onnxRuntime(engine, { dims, externalData }, options) {
  const ort = await import(url(PEERS[engine].script));
  Object.assign(ort.env, { logLevel: 'fatal' }).wasm.numThreads = navigator.hardwareConcurrency;
  ort.env.webgpu.powerPreference = 'high-performance';
  const session = await ort.InferenceSession.create(await sourceOf('model.onnx'), {
    ...options,
    executionProviders: [PEERS[engine].provider],
    freeDimensionOverrides: dims,
    externalData: await Promise.all(externalData.map(async (path) => ({ path, data: await sourceOf(path) }))),
    logSeverityLevel: 4,
  });
  const wrap = (/** @type {Omit<Tensor, 'name'>} */ { dataType, data, shape }) => new ort.Tensor(dataType, data, shape);
  return { session, wrap };
}

/**
 * The median of 5 to 40 runs, as many as fit in three seconds.
 * @param {() => Promise<unknown>} run
 */
export async function medianMs(run) {
  const times = [];
  while (times.length < 5 || (times.length < 40 && times.reduce((a, b) => a + b) < 3000)) {
    const before = performance.now();
    await run();
    times.push(performance.now() - before);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}
