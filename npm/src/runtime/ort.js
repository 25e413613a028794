// `webnnc/ort`: the classes of ONNX Runtime Web, with compiled models as their back end.
import { InferenceSession, Tensor, env, registerBackend } from 'onnxruntime-common';
import { FALLBACK_ADVICE, FallbackSession, hasFallback } from '#webnnc/fallback';
import models from '#webnnc/models';

import { Session } from './session.js';
import { STUB } from './stub.js';

/** @param {string} url */
const absolute = (url) => new URL(url, globalThis.location?.href ?? 'file:///').href;

/**
 * The model that these bytes stand in for, or that they are.
 * @param {Uint8Array} bytes
 */
async function recognise(bytes) {
  const text = new TextDecoder().decode(bytes.slice(0, 4096));
  if (text.startsWith(STUB)) return models.find(({ url }) => text === STUB + url);
  const hash = models.length ? await crypto.subtle?.digest('SHA-256', bytes.slice()) : undefined;
  const digits = hash && Array.from(new Uint8Array(hash), (byte) => byte.toString(16).padStart(2, '0')).join('');
  return models.find(({ digest }) => digest === digits);
}

/**
 * The model's entry in `models`, or else what ONNX Runtime should be given for it.
 * @param {string | Uint8Array} source
 * @returns {Promise<(typeof models)[number] | string | Uint8Array>}
 */
async function find(source) {
  if (typeof source !== 'string') return (await recognise(source)) ?? source;
  const listed = models.find(({ url }) => absolute(url) === absolute(source));
  if (listed) return listed;
  const response = await fetch(source).catch(() => undefined);
  return response?.ok ? find(new Uint8Array(await response.arrayBuffer())) : source;
}

/** @param {string | Uint8Array} source */
function notCompiled(source) {
  const isUrl = typeof source === 'string';
  const subject = isUrl ? `The model ${source}` : `A model of ${source.length} bytes`;
  const line = `models: { ${JSON.stringify(isUrl ? source : '/URL/OF/model.onnx')}: "./PATH/TO/model.onnx" }`;
  const advice = `Add it to the options of webnnc's plugin: ${line}`;
  return new Error(`${subject} has not been compiled. ${advice}. ${FALLBACK_ADVICE}`);
}

/** @type {import('onnxruntime-common').Backend} */
const backend = {
  async init() {},
  async createInferenceSessionHandler(source, options = {}) {
    const found = await find(source);
    if (typeof found === 'object' && 'module' in found) return Session.create(found, options);
    if (!hasFallback()) throw notCompiled(source);
    return FallbackSession.create(found, options);
  },
};

// A name that is not registered would fail before the session could fall back with a warning.
for (const name of ['cpu', 'wasm', 'webnn', 'webgpu', 'webgl']) registerBackend(name, backend, 20);

export { InferenceSession, Tensor, env };
export default { InferenceSession, Tensor, env };
