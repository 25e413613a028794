// What Transformers.js gets in place of ONNX Runtime Web and of its downloads from the hub.
import { FallbackSession, hasFallback } from '#webnnc/fallback';

import { EXTERNAL_DATA, filesOf, notCompiled, optionFor } from './catalogue.js';
import { operatorSession } from './operators.js';
import { warn } from './options.js';
import { Session } from './session.js';

export { Tensor, env } from 'onnxruntime-common';

/** The library's own `createInferenceSession` calls it, for a model that has not been compiled. */
export const InferenceSession = FallbackSession;

/** @type {Record<string, any>} The library puts its `env` here, and the functions that those below replace. */
export const library = {};

/** @typedef {import('./session.js').Graph} Graph */
/** @typedef {(status: string, counts?: object) => void} Report */

/** @type {WeakMap<Uint8Array, { graph: Graph, report: Report }>} What the library holds in place of a graph's bytes. */
const stubs = new WeakMap();

/** @type {Map<URL, Promise<Uint8Array>>} A pipeline reads its configuration several times. */
const configurations = new Map();

/** @param {URL} url */
async function download(url) {
  const response = await fetch(url);
  const isPage = response.headers.get('content-type')?.startsWith('text/html');
  if (!response.ok || isPage) {
    throw new Error(`Cannot load ${url}: the server answered ${isPage ? 'with an HTML page' : response.status}`);
  }
  return new Uint8Array(await response.arrayBuffer());
}

/** @param {URL} url */
function downloadOnce(url) {
  const bytes = configurations.get(url) ?? download(url);
  configurations.set(url, bytes);
  bytes.catch(() => configurations.delete(url));
  return bytes;
}

/**
 * @param {{ graph: Graph, report: Report }} stub
 * @param {import('./options.js').SessionOptions} options
 * @param {{ device: string }} config
 * @param {string | false} cache
 */
async function createSession({ graph, report }, { preferredOutputLocation, ...options }, config, cache) {
  const hasCache = graph.inputs.some(([name]) => name.startsWith('past'));
  if (config.device === 'auto' || config.device === 'gpu') {
    const gpu = 'ml' in navigator ? { name: 'webnn', deviceType: 'gpu' } : 'webgpu';
    options.executionProviders = config.device === 'gpu' ? [gpu] : [];
  }
  const isOnWebnn = options.executionProviders?.some((each) => (Object(each).name ?? each) === 'webnn');
  if (isOnWebnn && hasCache && !options.freeDimensionOverrides) {
    const [backend, title] = config.device === 'gpu' ? ['webgpu', 'WebGPU'] : ['wasm', 'WebAssembly'];
    warn(`a decoder runs on ${title}, since its cache grows and WebNN would build a graph for each token`);
    options.executionProviders = [backend];
  }
  const onProgress = (/** @type {{ loaded: number, total: number }} */ counts) =>
    report('progress', { ...counts, progress: (100 * counts.loaded) / counts.total });
  const session = await Session.create(graph, options, { onProgress, cache });
  if (hasCache && preferredOutputLocation !== 'cpu') {
    session.keep = session.outputNames.filter((name) => name.startsWith('present'));
  }
  report('done');
  return session;
}

/**
 * The site's copy of a file, or whether the library should look for one itself.
 * @param {string} name of a repository
 * @param {string} file
 * @param {import('./catalogue.js').Request} [request]
 */
function find(name, file, request) {
  const files = filesOf(name, request);
  // The compiler has read a graph's external data, so that goes with the graph.
  const wanted = file.replace(/^\//, '').replace(EXTERNAL_DATA, '');
  const found = files?.find((each) => each.name === wanted);
  const isGraph = wanted.endsWith('.onnx');
  // A tokenizer or a configuration alone needs no compiling.
  return { found, isGraph, isLibrarys: !found && (isGraph ? hasFallback() : !files) };
}

/** @type {(name: string, file: string, isNeeded?: boolean, options?: any) => Promise<Uint8Array | null>} */
export async function getModelFile(name, file, isNeeded = true, options = {}) {
  const { found, isGraph, isLibrarys } = find(name, file, options);
  if (isLibrarys) {
    return library.getModelFile(name, file, isNeeded, options).catch((/** @type {Error} */ error) => {
      error.message += ` (To load it from this site, give ${optionFor(name, 'from, dtype')})`;
      throw error;
    });
  }
  if (EXTERNAL_DATA.test(file)) return new Uint8Array();
  if (!found && isGraph) throw notCompiled(name, file, options);
  if (!found) return isNeeded ? Promise.reject(new Error(`${name} has no ${file}`)) : null;
  /** @type {Report} */
  const report = (status, counts) => options.progress_callback?.({ status, name, file, ...counts });
  report('initiate');
  report('download');
  if ('module' in found) {
    const stub = new Uint8Array();
    stubs.set(stub, { graph: found, report });
    return stub;
  }
  const bytes = await (file === 'config.json' ? downloadOnce : download)(found.url);
  report('progress', { progress: 100, loaded: found.size, total: found.size });
  report('done');
  return bytes;
}

/** @type {(name: string, file: string, options?: object) => Promise<object>} */
export async function get_file_metadata(name, file, options) {
  const { found, isLibrarys } = find(name, file, options);
  if (isLibrarys) return library.get_file_metadata(name, file, options);
  const copy = EXTERNAL_DATA.test(file) ? undefined : found;
  return { exists: Boolean(copy), size: copy?.size, fromCache: false };
}

/**
 * The library would start one session at a time. Ours load side by side.
 * @type {(bytes: Uint8Array, options: object, config?: { device: string }) => Promise<object>}
 */
export async function createInferenceSession(bytes, options, config) {
  if (!config) return operatorSession(bytes);
  const stub = stubs.get(bytes);
  const { useBrowserCache, cacheKey = 'transformers-cache' } = library.env;
  const session = stub
    ? await createSession(stub, options, config, useBrowserCache && cacheKey)
    : await library.createInferenceSession(bytes, options, config);
  // Version 3 frees a session through its `handler`.
  return Object.assign(session, { config, handler: session });
}

/** A compiled model never holds the page for long, and its inputs are never taken away. */
export const isONNXProxy = () => hasFallback() && library.isONNXProxy();

/** Float16 weights are widened as they are read, which takes no feature of the GPU. */
export const isWebGpuFp16Supported = async () => true;
