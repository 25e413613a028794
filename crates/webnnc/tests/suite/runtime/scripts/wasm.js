// What only WebAssembly does.
import { fails, floats, load, looksUp, multiplies, same, spy, stopsARunawayLoop } from './check.js';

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

export async function largeTensorsStayWholeOverALoopOfFrames() {
  const model = await load('pair');
  const frame = (length, number) => ({ data: new Float32Array(length).map((_, at) => at + number), shape: [length] });
  const run = (length, number) => model.run({ a: frame(length, number), b: floats(1), c: frame(length, -number) });
  // Each is over two pieces long. The steady ones get buffers that were made ahead, and the last two overlap.
  const lengths = [600_001, 600_001, 600_001, 600_001, 600_001, 550_000, 700_000, 700_000];
  const results = [];
  for (const length of lengths.slice(0, -2)) results.push(await run(length, results.length));
  results.push(...(await Promise.all([6, 7].map((number) => run(lengths[number], number)))));
  results.forEach(({ sum, negated }, number) => {
    same([sum.data.length, sum.data.findIndex((value, at) => value !== at + number + 1)], [lengths[number], -1]);
    same(negated.data.findIndex((value, at) => value !== number - at), -1);
  });
}

export async function shortRunsLeaveTheWorkerUntilTheirSizesChange() {
  const model = await load('lookup');
  const { Worker } = globalThis.process?.getBuiltinModule('worker_threads') ?? globalThis;
  const posts = spy(Worker.prototype, 'postMessage');
  const newTrips = () => posts.splice(0).filter(({ given: [[method]] }) => method === 'run').length;
  const lookUp = async (id) => (await model.run({ ids: { data: [id], shape: [1] } })).rows.data[63];
  do same(await lookUp(7), 7);
  while (newTrips());
  await fails(lookUp(100), 'RangeError', 'embed');
  same(await Promise.all([1, 2, 3].map(lookUp)), [1, 2, 3]);
  newTrips();
  await looksUp(model);
  same(newTrips(), 1);
}
