// Runs the modules that a file lists on WebAssembly, and prints their outputs.
/* global process */
import { readFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';

import { runModule } from './tensors.js';

const { validate } = WebAssembly;
// Node.js 20 has relaxed SIMD only behind a flag, and its first compiler gets the dot product of bytes wrong.
if (parseInt(process.versions.node) < 21) ['--experimental-wasm-relaxed-simd', '--no-liftoff'].map(setFlagsFromString);

function run(order, isPlain) {
  WebAssembly.validate = (probe) => {
    if (!validate(probe)) throw new Error('This Node.js has no relaxed SIMD');
    return !isPlain;
  };
  return runModule(order, { threads: isPlain ? 1 : 2 });
}

const answers = [];
for (const order of JSON.parse(readFileSync(process.argv[2]))) {
  const variants = [];
  for (const isPlain of order.variants) variants.push(await run(order, isPlain));
  answers.push(variants);
}
console.log(JSON.stringify(answers));
