// Which back ends to try for a visitor, and in what order. Nothing here reads the page or the network.

/** @type {BackendName[]} */
export const BACKEND_NAMES = ['webnn', 'wasm'];

const NO_WEBNN =
  'This browser has no WebNN. In Chrome or Edge, turn it on at chrome://flags, and use HTTPS or localhost';

/** @returns {Visitor} */
export function currentVisitor() {
  return { hasWebnn: Boolean(globalThis.navigator?.ml), hasWebAssembly: Boolean(globalThis.WebAssembly) };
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
  if (backend.name === 'wasm' && !visitor.hasWebAssembly) return 'There is no WebAssembly here';
  return undefined;
}

/**
 * WebNN comes first only on request. Its default device is the CPU, where it is neither faster than WebAssembly nor
 * exact.
 * @param {Backend[]} backends those of the module
 * @param {LoadOptions} options
 * @param {Visitor} visitor
 * @returns {Ranking}
 */
export function rank(backends, options, visitor) {
  const find = (/** @type {BackendName} */ name) => backends.find((backend) => backend.name === name);
  const inOrder = (/** @type {BackendName[]} */ names) => names
    .flatMap((name) => find(name) ?? [])
    .map((backend) => ({ backend, obstacle: obstacleTo(backend, options, visitor) }));

  const { backend: asked = 'auto' } = options;
  if (asked !== 'auto') {
    const backend = find(asked);
    if (!backend) throw new Error(`The module has no "${asked}" back end: compile it with --backend both`);
    // The compiler has left the whole model to WebAssembly, and said so.
    return { candidates: inOrder(backend.load ? [asked] : [asked, 'wasm']) };
  }
  const webnn = find('webnn');
  if (!webnn) return { candidates: inOrder(['wasm']), reason: 'The module was compiled without WebNN' };
  if (options.context || options.device || !find('wasm')) return { candidates: inOrder(['webnn', 'wasm']) };
  const reason = obstacleTo(webnn, options, visitor) ?? 'WebNN was not asked for';
  return { candidates: inOrder(['wasm', 'webnn']), reason };
}
