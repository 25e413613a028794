// ONNX Runtime's session options, as options of a compiled module's `load`.
import { env } from 'onnxruntime-common';

/** @typedef {import('onnxruntime-common').InferenceSession.SessionOptions} SessionOptions */

/** Options that are met, or that the compiler has met: it read the external data, and a module logs nothing. */
const READ = ['executionProviders', 'freeDimensionOverrides', 'intraOpNumThreads', 'preferredOutputLocation'];
const MET = new RegExp(`^(${READ.join('|')}|externalData|log(Id|\\w+Level))$`);

/** Options that are met with this value. */
const MET_WITH = new Map(Object.entries({
  graphOptimizationLevel: 'all',
  executionMode: 'sequential',
  interOpNumThreads: 1,
  enableCpuMemArena: true,
  enableProfiling: false,
  enableGraphCapture: false,
}));

/** @param {string} message */
export const warn = (message) => console.warn(`webnnc: ${message}`);

/** @param {object} options of a session or of a run */
export function warnOfIgnored(options) {
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined && !MET.test(name) && MET_WITH.get(name) !== value) warn(`the option ${name} is ignored`);
  }
}

/** Kernels need none of these above its default, but large tensors are simpler with them. */
const GPU_LIMITS = ['maxBufferSize', 'maxStorageBufferBindingSize', 'maxStorageBuffersPerShaderStage'];

/** @type {Promise<any> | undefined} */
let ownDevice;

async function requestDevice() {
  const { gpu } = /** @type {any} */ (globalThis.navigator ?? {});
  const adapter = await gpu?.requestAdapter({ powerPreference: env.webgpu.powerPreference ?? 'high-performance' });
  if (!adapter) throw new Error('this browser offers no adapter');
  const requiredLimits = Object.fromEntries(GPU_LIMITS.map((name) => [name, adapter.limits[name]]));
  const requiredFeatures = ['shader-f16', 'subgroups'].filter((name) => adapter.features.has(name));
  const device = await adapter.requestDevice({ requiredFeatures, requiredLimits });
  device.lost.then(() => {
    ownDevice = undefined;
    if (env.webgpu.device === device) Reflect.deleteProperty(env.webgpu, 'device');
  });
  return (env.webgpu.device = device);
}

/** Sessions share one device, which is `env.webgpu.device`, so that a page's buffers suit them all. */
async function sharedDevice() {
  return env.webgpu.device ?? (ownDevice ??= requestDevice()).catch((error) => {
    ownDevice = undefined;
    throw error;
  });
}

/**
 * The first provider that can be had. Without one, the module chooses.
 * @param {SessionOptions['executionProviders']} providers
 */
async function backendFor(providers = []) {
  for (const provider of providers) {
    /** @type {{ name: string, deviceType?: string, context?: unknown, device?: unknown, powerPreference?: string }} */
    const { name, context, device, deviceType = 'cpu', powerPreference } =
      typeof provider === 'string' ? { name: provider } : provider;
    if (name === 'wasm' || name === 'cpu') return { backend: 'wasm' };
    if (name !== 'webnn' && name !== 'webgpu') {
      warn(`the execution provider ${name} is ignored: a compiled model runs on webgpu, webnn or wasm`);
      continue;
    }
    try {
      // A device asks for WebGPU, and unlike `backend` lets WebAssembly take over if the GPU fails.
      if (name === 'webgpu') return { gpuDevice: device ?? (await sharedDevice()) };
      // A context asks for WebNN, and unlike `backend` lets WebAssembly take a model that WebNN refuses.
      const { ml } = /** @type {any} */ (navigator);
      if (!ml) throw new Error('this browser has none');
      return { context: context ?? (await ml.createContext({ deviceType, powerPreference })), ownsContext: !context };
    } catch (error) {
      const title = name === 'webgpu' ? 'WebGPU' : 'WebNN';
      warn(`the model does not run on ${title}: ${/** @type {Error} */ (error).message}`);
    }
  }
  return {};
}

/**
 * @param {SessionOptions} options
 * @param {import('./session.js').Ports} ports
 */
export async function loadOptions(options, { inputs }) {
  warnOfIgnored(options);
  // The graphs of one model often share their overrides.
  const names = inputs.flatMap(([, shape]) => shape);
  const dims = Object.entries(options.freeDimensionOverrides ?? {}).filter(([name]) => names.includes(name));
  const threads = options.intraOpNumThreads || env.wasm.numThreads || undefined;
  return { ...(await backendFor(options.executionProviders)), dims: Object.fromEntries(dims), threads };
}
