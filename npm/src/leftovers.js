// Noticing ONNX Runtime Web in a build that was meant to do without it.

/** Every build of the runtime's script calls this function of its WebAssembly. */
const RUNTIME_MARK = '_OrtCreateSession';
const RUNTIME_BINARY = /(^|\/)ort-wasm[^/]*\.wasm/;
const TRANSFORMERS_MARK = 'transformers-cache';

/**
 * @param {import('../types/options.js').Options} options
 * @param {boolean} hasTransformers
 */
function advise({ models, transformers }, hasTransformers) {
  if (hasTransformers && !transformers) {
    return 'The option models does not reach Transformers.js: name its repositories in the option transformers';
  }
  if (!models) return 'Name the models of the code that imports onnxruntime-web in the option models';
  return 'Some package has a copy of its own, imports it by a path, or has its files copied: use its unbundled build';
}

/**
 * A warning, if one is due.
 * @param {import('../types/options.js').Options} options
 * @param {string[]} names of the files that a build has written
 * @param {(name: string) => string | Buffer} read
 */
export function leftoverWarning(options, names, read) {
  if (options.fallback || !(options.models || options.transformers)) return undefined;
  const scripts = names.filter((name) => /\.m?js(\?|$)/.test(name));
  const holding = (/** @type {string} */ mark) => scripts.filter((name) => read(name).includes(mark));
  const leftovers = [...names.filter((name) => RUNTIME_BINARY.test(name)), ...holding(RUNTIME_MARK)];
  if (!leftovers.length) return undefined;
  const advice = advise(options, holding(TRANSFORMERS_MARK).length > 0);
  const fact = `The build still holds ONNX Runtime Web, in ${leftovers.join(', ')}`;
  return `${fact}. ${advice}. To keep it on purpose, set fallback: true`;
}
