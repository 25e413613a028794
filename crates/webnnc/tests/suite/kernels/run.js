// Runs the modules that a file lists, and prints their outputs.
/* global process, Buffer */
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { setFlagsFromString } from 'node:v8';

const { validate } = WebAssembly;
// Node.js 20 has relaxed SIMD only behind this flag.
if (parseInt(process.versions.node) < 21) setFlagsFromString('--experimental-wasm-relaxed-simd');

function arrayOf(dataType) {
  const name = { bool: 'uint8', float16: 'uint16' }[dataType] ?? dataType;
  return globalThis[`${name.endsWith('int64') ? 'Big' : ''}${name[0].toUpperCase()}${name.slice(1)}Array`];
}

function feed([name, dataType, shape, text]) {
  return [name, { shape, data: new (arrayOf(dataType))(new Uint8Array(Buffer.from(text, 'base64')).buffer) }];
}

async function run({ folder, inputs }, isPlain) {
  WebAssembly.validate = (probe) => {
    if (!validate(probe)) throw new Error('This Node.js has no relaxed SIMD');
    return !isPlain;
  };
  const { load } = await import(pathToFileURL(`${folder}/model.js`));
  const model = await load({ threads: isPlain ? 1 : 2 });
  const results = await model.run(Object.fromEntries(inputs.map(feed))).finally(() => model.dispose());
  return Object.entries(results).map(([name, { dataType, shape, data }]) =>
    [name, dataType, shape, Buffer.from(data.buffer).toString('base64')]);
}

const answers = [];
for (const order of JSON.parse(readFileSync(process.argv[2]))) {
  const variants = [];
  for (const isPlain of order.variants) {
    variants.push(await run(order, isPlain).then((Ok) => ({ Ok }), (error) => ({ Err: `${error}` })));
  }
  answers.push(variants);
}
console.log(JSON.stringify(answers));
