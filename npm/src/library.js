// Joining Transformers.js to the adapter as it is bundled. Its files stay as they are.

/** The library's build for browsers. */
export const LIBRARY = /[\\/]@huggingface[\\/]transformers[\\/]dist[\\/]transformers\.web\.js(\?|$)/;

/** Also its predecessor, and its builds that are minified or hold ONNX Runtime. */
export const ANY_BUILD = /[\\/]@(xenova|huggingface)[\\/]transformers[\\/](src|dist)[\\/]transformers[\w.]*\.js(\?|$)/;

export const ADAPTER = 'webnnc/transformers-adapter';

const SUPPORTED = /^4\.[0-3]\.\d+$/;
const ADVICE = 'The option transformers needs @huggingface/transformers 4.0 to 4.3, imported by that name';

/** The library's functions that the adapter takes over. */
const REPLACED = [
  'getModelFile',
  'get_file_metadata',
  'createInferenceSession',
  'isONNXProxy',
  'isWebGpuFp16Supported',
];

/**
 * Every line keeps its number, so source maps stay good.
 * @param {string} code
 * @param {string} file
 */
export function adaptLibrary(code, file) {
  const version = code.match(/\bVERSION = ["']([^"']+)["']/)?.[1];
  if (!LIBRARY.test(file) || !SUPPORTED.test(version ?? '')) {
    throw new Error(`${ADVICE}, but the bundle has ${version ? `version ${version} in ` : ''}${file}`);
  }
  const missing = REPLACED.find((name) => !code.includes(`function ${name}(`) && !code.includes(`var ${name} =`));
  if (missing) throw new Error(`${ADVICE}, but ${file} has been changed: it has no function ${missing}`);
  const names = REPLACED.join(', ');
  return `${code.replace(/ from "onnxruntime-(web\/webgpu|common)";/g, ` from "${ADAPTER}";`)}
import { adapt as webnncAdapt } from "${ADAPTER}";
({ ${names} } = webnncAdapt({ env, ${names} }));
`;
}
