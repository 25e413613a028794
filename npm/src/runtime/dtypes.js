// How Transformers.js names the file of a graph in each of its data types.

/** @type {Record<string, string>} */
export const SUFFIXES = {
  fp32: '',
  q8: '_quantized',
  ...Object.fromEntries('fp16 int8 uint8 q4 q4f16 q2 q2f16 q1 q1f16 bnb4'.split(' ').map((name) => [name, `_${name}`])),
};

/** @param {string} file such as onnx/encoder_model_q4.onnx */
export function parseGraphName(file) {
  const stem = file.replace(/^.*\/|\.onnx$/g, '');
  const [dtype, suffix] = Object.entries(SUFFIXES).find(([, end]) => end && stem.endsWith(end)) ?? ['fp32', ''];
  return { graph: stem.slice(0, stem.length - suffix.length), dtype };
}
