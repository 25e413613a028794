// What only WebNN does.
/* global ML, MLContext, MLGraph */
import { fails, floats, load, looksUp, replace, requests, same, spy, until } from './check.js';

const run = (model, size) => model.run({ ids: { data: Array(size).fill(1), shape: [size] } });

export async function keepsTheLastFewGraphs() {
  const [built, destroyed] = [spy(MLGraphBuilder.prototype, 'build'), spy(MLGraph.prototype, 'destroy')];
  const [downloads, ended] = [requests(/\.bin$/), spy(MLContext.prototype, 'destroy')];
  const [model, counts] = [await load('lookup'), []];
  for (const size of [1, 2, 3, 1, 2, 3, 1, 4, 1, 2]) counts.push(await run(model, size).then(() => built.length));
  same([counts, downloads()], [[1, 2, 3, 3, 3, 3, 3, 4, 4, 5], 3]);
  await Promise.all([model.resize({ n: 9 }), run(model, 9)]);
  same(built.length, 6);
  model.dispose();
  await until(() => destroyed.length >= 6 && ended.length);
}

export async function fetchesNothingOfWebAssemblys() {
  const others = requests(/(?<!\.bin)$/);
  await looksUp(await load('lookup', { backend: 'auto', device: 'cpu', dims: { n: 100 } }));
  same(others(), 0);
}

export async function refusesSizesThatOnlyWebAssemblyTakes() {
  const model = await load('pair');
  await fails(model.run({ a: floats(), b: floats(), c: floats() }), 'RangeError', '"m"', 'from 1');
  await fails(model.run({ a: floats(1, 2), b: floats(1), c: floats(1, 2) }), 'RangeError', 'm = 1', 'Add');
  await fails(model.run({ a: floats(1), b: floats(1), c: floats(1, 2) }), 'RangeError', 'one name');
  await fails(() => model.dispatch({}, {}), 'needs sizes');
}

export async function throwsWhereAnIntegerPassesInt32() {
  await fails((await load('cube')).run({ x: [2 ** 20] }), 'RangeError', 'Mul', 'int32');
  const model = await load('lookup', { dims: { n: 1 } });
  await fails(model.run({ ids: [2n ** 31n] }), 'RangeError', '"ids"', '2147483648');
}

export async function dispatchSuppliesADefault() {
  const model = await load('amplifier');
  const x = await model.context.createTensor({ ...model.inputs.x.tensor, writable: true });
  const y = await model.context.createTensor({ ...model.outputs.y.tensor, readable: true });
  model.context.writeTensor(x, Float32Array.of(1, 3));
  await model.run({ x: new Float32Array(2), gain: Float32Array.of(10) });
  model.dispatch({ x }, { y });
  same(new Float32Array(await model.context.readTensor(y)), [2, 6]);
}

export async function asksForTheDevice() {
  const asked = [];
  replace(ML.prototype, 'createContext', (create) => function (options) {
    asked.push(options);
    return create.call(this);
  });
  for (const device of [undefined, 'cpu', 'npu']) await load('lookup', { device });
  same(asked, [undefined, { deviceType: 'cpu', accelerated: false }, { deviceType: 'npu', accelerated: true }]);
}

export async function namesTheNodeThatItRefuses() {
  replace(MLGraphBuilder.prototype, 'gather', (gather) => function (table, indices, options) {
    return gather.call(this, table, indices, { ...options, axis: 7 });
  });
  await fails(load('lookup', { dims: { n: 1 } }), 'WebNN refuses the Gather node "embed"', 'axis', '"wasm"');
}

export async function reportsALostContext() {
  const context = await navigator.ml.createContext();
  const model = await load('lookup', { context, dims: { n: 1 } });
  const started = run(model, 1);
  context.destroy();
  await fails(started, 'context was lost');
  for (const size of [1, 2]) await fails(run(model, size), 'context was lost', 'load the model again');
}

export async function leavesTheCallersContextAlive() {
  const [context, destroyed] = [await navigator.ml.createContext(), spy(MLGraph.prototype, 'destroy')];
  (await load('lookup', { context, dims: { n: 1 } })).dispose();
  await until(() => destroyed.length);
  await looksUp(await load('lookup', { context }));
}

export async function widensThePortsThatCoreMlLacks() {
  same((await load('bytes')).inputs.flags.tensor.dataType, 'uint8');
  const dataTypes = ['float32', 'float16', 'int32'];
  replace(MLContext.prototype, 'opSupportLimits', () => () => ({ input: { dataTypes }, output: { dataTypes } }));
  const [model, tensors] = [await load('bytes'), spy(MLContext.prototype, 'createTensor')];
  const { y, not } = await model.run({ flags: Uint8Array.of(1, 0), x: Int8Array.of(-5, 7) });
  same([y.data, y.data.constructor.name, not.data, not.dataType], [[5, -7], 'Int8Array', [0, 1], 'bool']);
  const ports = [model.inputs, model.outputs].flatMap(Object.values);
  same(ports.map(({ tensor }) => tensor.dataType), Array(4).fill('int32'));
  await fails((await load('cube')).run({ x: [2 ** 20] }), 'RangeError', 'Mul');
  same([...new Set(tensors.map(({ given }) => given[0].dataType))], ['int32']);
}
