// What Transformers.js gets in place of ONNX Runtime Web and of its downloads from the hub.
import repositories from '#webnnc/repositories';

import { parseGraphName } from './dtypes.js';
import { operatorSession } from './operators.js';
import { warn } from './options.js';
import { Session } from './session.js';

export { Tensor, env } from 'onnxruntime-common';

/** The library names it, but only in the function that `adapt` replaces. */
export const InferenceSession = undefined;

/** @typedef {import('./session.js').Graph} Graph */
/** @typedef {(status: string, counts?: object) => void} Report */

/** @type {WeakMap<Uint8Array, { graph: Graph, report: Report }>} What the library holds in place of a graph's bytes. */
const stubs = new WeakMap();

/** @type {Map<URL, Promise<Uint8Array>>} A pipeline reads its configuration several times. */
const configurations = new Map();

/** The compiler has read a graph's external data. */
const isExternalData = (/** @type {string} */ file) => /\.onnx[._]data(_\d+)?$/.test(file);

/** What the library asks for where the page names no revision. */
const DEFAULT_REVISION = 'main';

/**
 * @param {string} name of a repository
 * @param {string} file
 * @param {{ revision?: string }} options
 */
function find(name, file, { revision } = {}) {
  const repository = repositories.get(name);
  if (repository && revision && revision !== DEFAULT_REVISION && revision !== repository.revision) {
    const line = `transformers: { ${JSON.stringify(name)}: { revision: ${JSON.stringify(revision)} } }`;
    const fault = `The revision ${revision} of ${name} has not been compiled, only ${repository.revision}`;
    throw new Error(`${fault}. Give webnnc's plugin the option ${line}`);
  }
  return repository?.files.find((each) => each.name === file.replace(/^\//, ''));
}

/**
 * @param {string} name
 * @param {string} file
 */
function notCompiled(name, file) {
  const { graph, dtype } = parseGraphName(file);
  const others = repositories.get(name)?.files.filter((each) => 'module' in each).map((each) => each.name) ?? [];
  const lacksGraph = others.length && others.every((other) => parseGraphName(other).graph !== graph);
  const graphs = lacksGraph ? `, graphs: ["${graph}"]` : '';
  const line = `transformers: { ${JSON.stringify(name)}: { dtype: "${dtype}"${graphs} } }`;
  const found = others.length ? `, only ${others.join(', ')}` : '';
  return new Error(`${name}/${file} has not been compiled${found}. Give webnnc's plugin the option ${line}`);
}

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
  return Object.assign(session, { config });
}

/**
 * Takes the library's `env` and some of its functions, and returns those that replace them.
 * @param {Record<string, any>} library
 */
export function adapt(library) {
  return {
    /** @type {(name: string, file: string, isNeeded?: boolean, options?: any) => Promise<Uint8Array | null>} */
    async getModelFile(name, file, isNeeded = true, options = {}) {
      const found = find(name, file, options);
      if (isExternalData(file)) return new Uint8Array();
      if (!found && file.endsWith('.onnx')) throw notCompiled(name, file);
      if (!repositories.has(name)) {
        // A tokenizer or a configuration alone needs no compiling.
        return library.getModelFile(name, file, isNeeded, options).catch((/** @type {Error} */ error) => {
          const line = `transformers: { ${JSON.stringify(name)}: { from, dtype } }`;
          error.message += ` (To load it from this site, give webnnc's plugin the option ${line})`;
          throw error;
        });
      }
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
    },

    /** @type {(name: string, file: string, options?: object) => Promise<object>} */
    async get_file_metadata(name, file, options) {
      if (!repositories.has(name)) return library.get_file_metadata(name, file, options);
      const found = find(name, file, options);
      return { exists: !!found, size: found?.size, fromCache: false };
    },

    /**
     * The library would start one session at a time. Ours load side by side.
     * @type {(bytes: Uint8Array, options: object, config: { device: string }) => Promise<object>}
     */
    async createInferenceSession(bytes, options, config) {
      const [stub, { useBrowserCache, cacheKey }] = [stubs.get(bytes), library.env];
      return stub ? createSession(stub, options, config, useBrowserCache && cacheKey) : operatorSession(bytes);
    },

    // A model never holds the page for long, and its inputs are never taken away.
    isONNXProxy: () => false,

    // Float16 weights are widened as they are read, which takes no feature of the GPU.
    isWebGpuFp16Supported: async () => true,
  };
}
