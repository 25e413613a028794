// Which back ends to try for a visitor, and in what order. Only `currentVisitor` reads the page.

/** @type {BackendName[]} */
export const BACKEND_NAMES = ['webnn', 'webgpu', 'wasm'];

const NO_WEBNN =
  'This browser has no WebNN. In Chrome or Edge, turn it on at chrome://flags, and use HTTPS or localhost';

const NO_ADAPTER = 'This browser offers no WebGPU adapter';

const AGAINST_ADAPTER = {
  none: NO_ADAPTER,
  software: 'The WebGPU adapter is software, which is slower than WebAssembly',
  hardware: undefined,
};

/**
 * @param {{ asksForAdapter: boolean }} need since that takes a while, a visitor is otherwise taken to have one
 * @returns {Promise<Visitor>}
 */
export async function currentVisitor({ asksForAdapter }) {
  const { ml, gpu } = globalThis.navigator ?? {};
  /** @type {any} Older browsers have the flag on the adapter itself. */
  const adapter = gpu && (!asksForAdapter || (await gpu.requestAdapter().catch(() => null)));
  const isSoftware = adapter?.info?.isFallbackAdapter ?? adapter?.isFallbackAdapter;
  return {
    hasWebnn: Boolean(ml),
    hasWebAssembly: Boolean(globalThis.WebAssembly),
    gpu: adapter ? (isSoftware ? 'software' : 'hardware') : 'none',
  };
}

/**
 * Why a back end is sure to fail, so that its script need not be fetched.
 * @param {Backend} backend
 * @param {LoadOptions} options
 * @param {Visitor} visitor
 */
function obstacleTo(backend, options, visitor) {
  if (!backend.load) return backend.shortfall;
  if (backend.name === 'webnn' && !options.context && !visitor.hasWebnn) return NO_WEBNN;
  if (backend.name === 'webgpu' && !options.gpuDevice && visitor.gpu === 'none') return NO_ADAPTER;
  if (backend.name === 'wasm' && !visitor.hasWebAssembly) return 'There is no WebAssembly here';
  return undefined;
}

/**
 * Why `auto` would pass over WebGPU, whatever the visitor's adapter.
 * @param {Pick<Definition, 'backends' | 'dims'>} definition
 * @param {LoadOptions} options
 */
export function objectionToGpu({ backends, dims }, { gpuDevice, device, dims: sizes = {} }) {
  const backend = backends.find(({ name }) => name === 'webgpu');
  if (!backend?.suitability) return backend?.shortfall ?? 'The module was compiled without WebGPU';
  const { payoff, growth, caveat } = backend.suitability;
  if (gpuDevice) return undefined;
  if (device === 'cpu') return 'The CPU was asked for';
  if (caveat || device === 'gpu') return caveat;
  const factors = growth.map(([typical, exponent], dim) =>
    (Object.hasOwn(sizes, dims[dim]) ? (sizes[dims[dim]] / typical) ** exponent : 1));
  const repays = factors.reduce((a, b) => a * b, payoff) >= 1;
  return repays ? undefined : 'A run is too little work to repay a trip to the GPU';
}

/**
 * WebNN comes first only on request. Its default device is the CPU, where it is neither faster than WebAssembly nor
 * exact.
 * @param {Pick<Definition, 'backends' | 'dims'>} definition
 * @param {LoadOptions} options
 * @param {Visitor} visitor
 * @returns {Ranking}
 */
export function rank(definition, options, visitor) {
  const find = (/** @type {BackendName} */ name) => definition.backends.find((backend) => backend.name === name);
  const inOrder = (/** @type {BackendName[]} */ names) => [...new Set(names)]
    .flatMap((name) => find(name) ?? [])
    .map((backend) => ({ backend, obstacle: obstacleTo(backend, options, visitor) }));

  const { backend: asked = 'auto', context, device, gpuDevice } = options;
  if (asked !== 'auto') {
    const backend = find(asked);
    if (!backend) throw new Error(`The module has no "${asked}" back end: compile it without --backend`);
    // The compiler has left the whole model to WebAssembly, and said so.
    return { candidates: inOrder(backend.load ? [asked] : [asked, 'wasm']), reasons: [] };
  }

  const takesAnyAdapter = gpuDevice || device === 'gpu';
  const againstAdapter = takesAnyAdapter ? undefined : AGAINST_ADAPTER[visitor.gpu];
  const againstGpu = objectionToGpu(definition, options) ?? againstAdapter;
  const webnn = find('webnn');
  const againstWebnn = !webnn ? 'The module was compiled without WebNN'
    : context || device ? undefined : obstacleTo(webnn, options, visitor) ?? 'WebNN was not asked for';

  /** @type {BackendName[]} */
  const preferred = [];
  if (!againstWebnn) preferred.push('webnn');
  if (!againstGpu) preferred.push('webgpu');
  return {
    candidates: inOrder([...preferred, 'wasm', 'webgpu', 'webnn']),
    reasons: [againstGpu, againstWebnn].flatMap((reason) => reason ?? []),
  };
}
