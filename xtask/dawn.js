// Calls one of the page's scripts on Node.js and Dawn, and prints its answer: node dawn.js SCRIPT JOB
import { readFile } from 'node:fs/promises';
import { pathToFileURL } from 'node:url';
import { create, globals } from 'webgpu';

const [script, job] = process.argv.slice(2);
const navigator = { gpu: create([]), hardwareConcurrency: 1, userAgent: 'Node.js' };
Object.defineProperty(globalThis, 'navigator', { value: navigator });
Object.assign(globalThis, globals, {
  fetch: async (/** @type {string | URL} */ address) => new Response(await readFile(new URL(address))),
});

// Dawn's binding takes no shared memory, which is all that the peer has.
const { prototype } = Reflect.get(globals, 'GPUQueue');
const { writeBuffer } = prototype;
prototype.writeBuffer = function (/** @type {any[]} */ ...[buffer, offset, data, ...range]) {
  const unshared = data.buffer instanceof SharedArrayBuffer ? data.slice() : data;
  return writeBuffer.call(this, buffer, offset, unshared, ...range);
};

const answer = await (await import(pathToFileURL(script).href)).default(JSON.parse(job));
process.stdout.write(`\n${JSON.stringify(answer)}`, () => process.exit());
