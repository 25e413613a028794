// Running one module on tensors that come and go as text.
/* global Buffer */
import { pathToFileURL } from 'node:url';

function arrayOf(dataType) {
  const name = { bool: 'uint8', float16: 'uint16' }[dataType] ?? dataType;
  return globalThis[`${name.endsWith('int64') ? 'Big' : ''}${name[0].toUpperCase()}${name.slice(1)}Array`];
}

function feed([name, dataType, shape, text]) {
  return [name, { shape, data: new (arrayOf(dataType))(new Uint8Array(Buffer.from(text, 'base64')).buffer) }];
}

async function outputsOf({ folder, inputs }, options) {
  const { load } = await import(pathToFileURL(`${folder}/model.js`));
  const model = await load(options);
  const results = await model.run(Object.fromEntries(inputs.map(feed))).finally(() => model.dispose());
  return Object.entries(results).map(([name, { dataType, shape, data }]) =>
    [name, dataType, shape, Buffer.from(data.buffer).toString('base64')]);
}

/** Answers as Rust's `Result` is written in JSON. */
export const runModule = (order, options) =>
  outputsOf(order, options).then((Ok) => ({ Ok }), (error) => ({ Err: `${error}` }));
