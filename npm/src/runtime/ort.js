// `webnnc/ort`: the classes of ONNX Runtime Web, with compiled models as their back end.
import { InferenceSession, Tensor, env, registerBackend } from 'onnxruntime-common';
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

/** @param {string} source */
async function findByUrl(source) {
  const download = async () => new Uint8Array(await (await fetch(source)).arrayBuffer());
  return models.find(({ url }) => absolute(url) === absolute(source)) ?? download().then(recognise, () => undefined);
}

/** @param {string | Uint8Array} source */
async function find(source) {
  const isUrl = typeof source === 'string';
  const model = await (isUrl ? findByUrl(source) : recognise(source));
  if (model) return model;
  const subject = isUrl ? `The model ${source}` : `A model of ${source.length} bytes`;
  const line = `models: { ${JSON.stringify(isUrl ? source : '/URL/OF/model.onnx')}: "./PATH/TO/model.onnx" }`;
  throw new Error(`${subject} has not been compiled. Add it to the options of webnnc's plugin: ${line}`);
}

/** @type {import('onnxruntime-common').Backend} */
const backend = {
  async init() {},
  createInferenceSessionHandler: async (source, options = {}) => Session.create(await find(source), options),
};

// A name that is not registered would fail before the session could fall back with a warning.
for (const name of ['cpu', 'wasm', 'webnn', 'webgpu', 'webgl']) registerBackend(name, backend, 20);

export { InferenceSession, Tensor, env };
export default { InferenceSession, Tensor, env };
