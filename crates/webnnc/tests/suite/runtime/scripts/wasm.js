// What only WebAssembly does.
import { fails, load, multiplies, same, stopsARunawayLoop } from './check.js';

export async function aSignalStopsARunawayLoopOnOneThread() {
  await stopsARunawayLoop(await load('spinner', { threads: 1 }));
}

export async function takesAnyNumberOfThreads() {
  for (const threads of [1, 3]) {
    const model = await load('product', { threads });
    await Promise.all([1, 2, 3].map(() => multiplies(model)));
  }
  await fails(load('product', { threads: 0 }), 'RangeError', 'threads');
}

export async function givesTheSameBitsOnAnyNumberOfThreads() {
  const matrix = (...shape) => ({ data: new Float32Array(shape[0] * shape[1]).map((_, at) => Math.sin(at)), shape });
  const [one, three] = [await load('product', { threads: 1 }), await load('product', { threads: 3 })];
  for (const rows of [1, 67]) {
    const inputs = { a: matrix(rows, 1000), b: matrix(1000, 301) };
    same(await three.run(inputs), await one.run(inputs));
  }
}
