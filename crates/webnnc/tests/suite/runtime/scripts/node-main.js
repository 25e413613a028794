// Prints the checks that fail in Node.js, and ends with a model still loaded.
/* global process */
import { once } from 'node:events';
import { pathToFileURL } from 'node:url';
import { fails, failures, multiplies, same, until } from './check.js';
import { load } from './product/model.js';

const found = await failures(['model', 'wasm', 'network'].map((script) => [script, 'auto']), process.argv[2]);

const workers = [];
process.on('worker', (worker) => workers.push(worker));
const doomed = await load({ threads: 2 });
await until(() => workers.length === 2);
await Promise.all([once(workers[0], 'exit'), workers[0].terminate()]);
await fails(multiplies(doomed), 'Worker', 'died');

// As on a phone, which refuses to reserve much.
const { Memory } = WebAssembly;
WebAssembly.Memory = function (limits) {
  if (limits.maximum > 5000) throw new RangeError('Out of memory');
  return new Memory(limits);
};
const { Arena, createMemory } = await import(pathToFileURL(process.argv[3]));
const arena = new Arena(createMemory(true));
arena.allocate(250e6);
same(arena.bytes.buffer instanceof SharedArrayBuffer, true);
await fails(() => arena.allocate(50e6), 'RangeError', 'needs 301 MB', '251 MB');
WebAssembly.Memory = Memory;

await multiplies(await load({ threads: 3 }));
console.log(JSON.stringify(found));
