// Joining Transformers.js to the adapter as it is bundled. Its files stay as they are.

/** The library's builds, and its predecessor's. */
export const LIBRARY = /[\\/]@(xenova|huggingface)[\\/]transformers[\\/](src|dist)[\\/]transformers[\w.]*\.js(\?|$)/;

/** A suffix names the entry of ONNX Runtime Web that it stands for. */
export const ADAPTER = 'webnnc/transformers-adapter';

const SUPPORTED = /^(3\.\d+|4\.[0-3])\.\d+$/;
const ADVICE = 'The option transformers needs @huggingface/transformers 3.0 to 4.3, imported by that name';

/** Before 3.4, the build that a bundler gets has ONNX Runtime inside it. */
const HOLDS_RUNTIME = /^3\.[0-3]\./;

/** The library's functions that the adapter takes over, each with the major version that brought it. */
const REPLACED = { getModelFile: 3, get_file_metadata: 4, createInferenceSession: 3, isONNXProxy: 3 };

/** One of ONNX Runtime's modules in a bundle by webpack: its heading, and its function. */
const HELD_MODULE = /^(\/\*{3}\/ "\.\/node_modules\/onnxruntime-.*\n(?:.*\n){3})([^]*?^\/\*{3}\/ \}\))/gm;

const lineBreaksOf = (/** @type {string} */ text) => text.replace(/[^\n]+/g, '');

/**
 * Every line keeps its number, so source maps stay good.
 * @param {string} original
 * @param {string} file
 */
export function adaptLibrary(original, file) {
  const version = original.match(/\bVERSION = ["']([^"']+)["']/)?.[1] ?? '';
  const build = HOLDS_RUNTIME.test(version) ? /dist.transformers\.js(\?|$)/ : /dist.transformers\.web\.js(\?|$)/;
  if (!SUPPORTED.test(version) || !build.test(file)) {
    const found = `the bundle has ${version && `version ${version} in `}${file}`;
    const remedy = 'If a dependency asks for that one, choose another with "overrides" in package.json';
    throw new Error(`${ADVICE}, but ${found}. ${remedy}`);
  }

  const entry = original.match(/ from "onnxruntime-web(\/webgpu)?";/)?.[1] ?? '';
  const adapter = JSON.stringify(ADAPTER + entry);
  let code = original
    .replace(/ from "onnxruntime-(web|web\/webgpu|common)";/g, ` from ${adapter};`)
    .replace(HELD_MODULE, (_, heading, body) => `${heading}((own) => { own.exports = webnnc; })${lineBreaksOf(body)}`);

  /** @type {(name: string, declaration: string, replacement: string) => void} */
  const patch = (name, declaration, replacement) => {
    const pattern = new RegExp(`^${declaration}`, 'm');
    if (!pattern.test(code)) throw new Error(`${ADVICE}, but ${file} has been changed: it has no ${name}`);
    code = code.replace(pattern, replacement);
  };
  // In version 3 each file keeps a scope of its own, so a name can be replaced only where it is declared.
  for (const [name, since] of Object.entries(REPLACED)) {
    const swap = `webnnc.library.${name} = ${name}; ${name} = webnnc.${name};`;
    if (parseInt(version) >= since) patch(name, `(async )?function ${name}\\(`, `${swap} $&`);
  }
  patch('env', '(const|var) env = ', '$&webnnc.library.env = ');
  patch('test for float16', '(const|var) isWebGpuFp16Supported = ', '$&webnnc.isWebGpuFp16Supported, webnncUnused = ');
  // Before 3.5, a session is not told its device.
  code = code.replace(/(const session_config = \{[^}]*kv_cache_dtype,)(?=\s*\})/, '$1 device: selectedDevice,');
  return `${code}\nimport * as webnnc from ${adapter};\n`;
}
