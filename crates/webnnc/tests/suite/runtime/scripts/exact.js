// What WebAssembly and WebGPU promise, and WebNN does not.
import { fails, floats, load, looksUp, multiplies, same, setting, stopsARunawayLoop } from './check.js';

const ids = (...data) => ({ ids: { data, shape: [data.length] } });

export async function keepsResultsInItsMemory() {
  const [model, other] = [await load('lookup'), await load('lookup')];
  const { rows, negated } = await model.run(ids(1, 2), { keep: ['negated'] });
  same([negated.data, negated.shape, rows.data[0]], [undefined, [2], 1]);
  const kept = (await other.run(ids(8, 9), { keep: ['negated', 'rows'] })).rows;
  await looksUp(model);
  await fails(model.run({ ids: { ...negated, shape: [1] } }), 'TypeError', 'another shape');
  await fails(other.run({ ids: { ...kept, shape: [2] } }), 'TypeError', '"ids" is int64, not float32');
  const [read, again] = [negated.read(), model.run({ ids: negated })];
  negated.dispose();
  same([await read, (await again).negated.data], [[-1n, -2n], [1n, 2n]]);
  await fails(negated.read(), 'disposed');
  await fails(model.run({ ids: negated }), 'disposed');
}

export async function hasNoContext() {
  const model = await load('lookup', { dims: { n: 1 } });
  same(model.backend, setting.backend.replace('auto', 'wasm'));
  same(model.inputs.ids, { dataType: 'int64', shape: [1], tensor: null });
  await fails(() => model.context, 'context needs', 'WebNN');
  await fails(() => model.dispatch({}, {}), 'dispatch() needs', 'WebNN', 'load()');
}

export async function namesTheNodeOfAnIndexOutOfRange() {
  const model = await load('lookup');
  for (const id of [100, -101, 2 ** 40]) await fails(model.run(ids(0, id)), 'RangeError', '"embed"', `index ${id} `);
  same((await model.run(ids(-100, 99))).rows.data[64], 99);
}

export async function hasTrueInt64() {
  same((await (await load('wide')).run({ x: [2n ** 60n + 1n] })).y.data, [2n ** 60n + 2n ** 40n + 1n]);
  same((await (await load('cube')).run({ x: [2 ** 20] })).y.data, [2n ** 40n]);
}

export async function refusesATensorPastTheLimit() {
  const size = 46_500;
  const columns = await load('columns');
  const run = (count) => columns.run({
    x: { data: new Uint8Array(count).fill(7), shape: [count, 1] },
    at: { data: new Int32Array(count), shape: [count] },
  });
  await fails(run(size), 'RangeError', `= ${size}`, '2³¹ - 1 bytes', 'Gather node "pick"');
  same((await run(2)).y.data, [7, 7, 7, 7]);

  const filler = await load('filler');
  await fails(filler.run({ shape: [2 ** 32 + 3] }), 'RangeError', '2³¹ - 1', 'Expand');
  same((await filler.run({ shape: [3] })).y.data, [1, 1, 1]);

  const product = await load('product');
  const [a, b] = [[30_000, 1], [1, 30_000]].map((shape) => ({ data: new Float32Array(30_000), shape }));
  await fails(product.run({ a, b }), 'RangeError', '2³¹ - 1 bytes', 'MatMul');
  await multiplies(product);
}

export async function aSignalStopsARunawayLoop() {
  await stopsARunawayLoop(await load('spinner', { threads: 2 }));
}

export async function keepsItsStateThroughAFailedRun() {
  const model = await load('counter');
  await model.run({ x: floats(2) });
  const { y } = await model.run({ x: floats() }, { keep: ['y'] });
  y.dispose();
  await fails(model.run({ x: y }), 'kept tensor');
  same((await model.run({ x: floats() })).y.data, [2]);
}
