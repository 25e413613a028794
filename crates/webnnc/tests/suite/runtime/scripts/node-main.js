// Prints the checks that fail in Node.js, and ends with a model still loaded.
/* global process */
import { once } from 'node:events';
import { fails, failures, multiplies, until } from './check.js';
import { load } from './product/model.js';

const found = await failures(['model', 'exact', 'wasm', 'network'].map((script) => [script, 'auto']), process.argv[2]);

const workers = [];
process.on('worker', (worker) => workers.push(worker));
const doomed = await load({ threads: 2 });
await until(() => workers.length === 2);
await Promise.all([once(workers[0], 'exit'), workers[0].terminate()]);
await fails(multiplies(doomed), 'Worker', 'died');

await multiplies(await load({ threads: 3 }));
console.log(JSON.stringify(found));
