// Fetching and compiling a model's kernels.
import { refusal, refusalTo } from '../errors.js';
import { fetchFile, retrying } from '../files.js';

/** A module whose one function has a relaxed multiply-add. */
const RELAXED_PROBE = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 4, 1, 96, 0, 0, 3, 2, 1, 0, 10, 9, 1, 7, 0, 0, 253, 133, 2, 26, 11,
];

/** The bit of a memory's flags that makes it shared. */
const SHARED_BIT = 2;

/**
 * @param {EngineSetting<WasmProgram>} setting
 * @param {{ sharesMemory: boolean }} variant
 * @returns {Promise<Kernels>}
 */
export async function compileKernels({ backend, program, options }, { sharesMemory }) {
  if (!globalThis.WebAssembly) throw refusal(new Error('There is no WebAssembly here'));
  const { signal } = options;
  const { plain, relaxed = plain } = backend.files;
  const url = WebAssembly.validate(new Uint8Array(RELAXED_PROBE)) ? relaxed : plain;
  const download = async () => new Uint8Array(await (await fetchFile(url, { signal })).arrayBuffer());
  const bytes = await retrying(download, signal).catch((cause) => {
    signal?.throwIfAborted();
    throw refusalTo(`load the kernels in ${url}`, cause);
  });
  const unsharedBinary = bytes.slice();
  if (sharesMemory) bytes[program.memoryFlagsAt] |= SHARED_BIT;
  const module = await WebAssembly.compile(bytes).catch((cause) => {
    const isBlocked = /Content.Security|CSP|unsafe-eval/i.test(cause.message);
    const advice = isBlocked ? "add 'wasm-unsafe-eval' to script-src in the Content-Security-Policy" : cause.message;
    throw refusalTo(`compile the kernels in ${url}`, cause, advice);
  });
  return { module, unsharedBinary };
}
