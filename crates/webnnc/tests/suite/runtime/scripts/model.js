// What holds on any back end.
import { fails, floats, load, looksUp, mentions, replace, same, setting } from './check.js';

export async function takesAnySizeAndEveryFormOfInput() {
  const model = await load('lookup');
  same([model.dims, model.inputs.ids.shape, model.outputs.rows.shape], [{}, [null], [null, 64]]);
  for (const data of [[3, 5n], Int32Array.of(3, 5), BigInt64Array.of(3n, 5n)]) {
    const { rows, negated } = await model.run({ ids: { data, shape: [2] } });
    same([rows.shape, rows.data[64], negated], [[2, 64], 5, { data: [-3n, -5n], shape: [2], dataType: 'int64' }]);
    same((await model.run({ ids: negated })).negated.data, [3n, 5n]);
  }
  await looksUp(model);
}

export async function namesABadInput() {
  const model = await load('lookup');
  await fails(model.run({}), 'TypeError', '"ids" is missing', 'BigInt64Array', '[n]');
  await fails(model.run({ ids: [1] }), 'TypeError', '"n"', '"ids"', '{ data, shape }');
  const run = (data, shape) => model.run({ ids: { data, shape } });
  await fails(run([1], [1, 1]), 'RangeError', '"ids" has the shape [1,1]', '[n]');
  for (const size of [-1, 0.5, 2 ** 31]) await fails(run([1], [size]), 'RangeError', '"ids" has the shape');
  await fails(run([1], [2]), 'RangeError', '"ids"', 'has 1');
  await fails(run(Float32Array.of(1), [1]), 'TypeError', '"ids"', 'not Float32Array');
  for (const value of [0.5, NaN, undefined, 2n ** 63n]) await fails(run([value], [1]), '"ids" holds', 'index 0');
  await looksUp(model);
}

export async function runsOverlapAndCopyTheirInputs() {
  const [model, data] = [await load('lookup', { dims: { n: 1 } }), new BigInt64Array(5)];
  const sizes = [1, 2, 1, 3, 4, 5, 2, 1];
  const runs = sizes.map((n, id) => model.run({ ids: { data: data.fill(BigInt(id)).subarray(-n), shape: [n] } }));
  same((await Promise.all(runs)).map(({ rows }) => [rows.shape[0], rows.data.at(-1)]), sizes.map((n, id) => [n, id]));
}

export async function stateOutlivesSizesAndFailuresUntilAReset() {
  const model = await load('counter', { dims: { n: 1 } });
  const add = async (...values) => (await model.run({ x: floats(...values) })).y.data[0];
  same([Object.keys(model.inputs), Object.keys(model.outputs)], [['x'], ['y']]);
  const sums = [add(1), add(1, 2), add(1, 1, 1), add(1, 1, 1, 1), add(5), model.reset(), add(2, 2), add(1)];
  same(await Promise.all(sums), [1, 4, 7, 11, 16, undefined, 4, 5]);
  await fails(model.run({}), '"x" is missing');
  same(await add(1), 6);
  same(Object.keys(await model.run({ x: floats(1), total: floats(100) })), ['y']);
  same(await add(1), 102);
  await model.resize({ n: 2 });
  same((await model.run({ x: Float32Array.of(1, 2) })).y.data, [3]);
  same(typeof (await load('lookup')).reset, 'undefined');
}

export async function resizesOrStaysAsItWas() {
  const model = await load('lookup', { dims: { n: 1 } });
  model.dims.n = 2;
  const [resized, meanwhile] = [model.resize(model.dims), model.run({ ids: [7] })];
  await resized;
  await fails(model.resize({ n: -1 }), 'RangeError', '"n"');
  same([model.dims, model.outputs.rows.shape, (await meanwhile).negated.data], [{ n: 2 }, [2, 64], [-7n]]);
  same((await model.run({ ids: [1, 2] })).negated.data, [-1n, -2n]);
}

export async function disposingLetsStartedRunsEnd() {
  for (const isAwaited of [true, false]) {
    const model = await load('lookup', { dims: { n: 1 } });
    const runs = [model.run({ ids: [1] }), model.run({ ids: { data: [2, 2, 2], shape: [3] } })];
    const resized = model.resize({ n: 2 });
    if (isAwaited) await resized;
    runs.push(model.run({ ids: { data: [3], shape: [1] } }));
    model[Symbol.dispose ?? Symbol.for('Symbol.dispose')]();
    model.dispose();
    same((await Promise.all(runs)).map(({ rows }) => rows.data[0]), [1, 2, 3]);
    await resized;
    for (const use of [() => model.run({}), () => model.resize({}), () => model.inputs]) await fails(use, 'disposed');
  }
}

export async function reportsProgressAndAborts() {
  const seen = [];
  const late = new AbortController();
  const model = await load('lookup', { signal: late.signal, onProgress: (progress) => seen.push(progress) });
  same(seen.at(-1), { loaded: 25_600, total: 25_600 });
  same(seen.length >= 3 && seen.every(({ loaded }, at) => !at || loaded >= seen[at - 1].loaded), true);
  late.abort();
  await looksUp(model);

  const midway = new AbortController();
  await fails(load('lookup', { signal: midway.signal, onProgress: () => midway.abort() }), 'AbortError');
  await fails(load('product', { signal: AbortSignal.abort(new Error('my reason')) }), 'my reason');
  let calls = 0;
  const onProgress = () => calls++ || JSON.parse('');
  await fails(load('lookup', { onProgress }), 'onProgress threw SyntaxError');
}

export async function warnsOnceOfEachUnknownName() {
  const warnings = [];
  replace(console, 'warn', () => (message) => warnings.push(message));
  const model = await load('lookup', { deviceType: 'gpu', dims: { n: 1, batch: 1 } });
  await model.resize({ N: 2 });
  for (let run = 0; run < 2; run++) await model.run({ ids: [1], idz: [2] }, { keep: ['row'], singal: null, Keep: [] });
  const expected = [
    ['option "deviceType"', '"device"'],
    ['dimension "batch"', '"n"'],
    ['dimension "N"', '"n"'],
    ['option "Keep"', '"keep"'],
    ['output "row"', '"rows"'],
    ['input "idz"', '"ids"'],
  ];
  same(warnings.length, expected.length);
  expected.forEach(([unknown, nearest], index) => {
    mentions(warnings[index], unknown, `nearest known one is ${nearest}`);
  });
}

export async function anInputWithADefaultIsOptional() {
  const model = await load('amplifier');
  const x = Float32Array.of(1, 3);
  same([Object.keys(model.inputs), model.inputs.gain.hasDefault], [['x', 'gain'], true]);
  const runs = [{ x }, { x, gain: Float32Array.of(10) }, { x }].map((inputs) => model.run(inputs));
  same((await Promise.all(runs)).map(({ y }) => y.data), [[2, 6], [10, 30], [2, 6]]);
  await fails(model.run({ x, axes: [1] }), 'TypeError', '"axes" was compiled as a constant');
}

export async function refusesABadOption() {
  const model = await load('lookup', { dims: { n: 1 } });
  await fails(model.run({ ids: [1] }, { keep: 'rows' }), 'TypeError', 'keep must be an array');
  await fails(model.run({ ids: [1] }, { signal: new AbortController() }), 'TypeError', 'signal must be');
  await fails(load('lookup', { seed: 'one' }), 'TypeError', 'seed must be a number');
}

export async function aKeptResultIsReadFedAndDisposed() {
  const model = await load('lookup');
  const other = await load('lookup');
  const { negated } = await model.run({ ids: { data: [-3, -5], shape: [2] } }, { keep: ['negated'] });
  same([negated.shape, negated.dataType, await negated.read()], [[2], 'int64', [3n, 5n]]);
  const runs = [model, other].map((each) => each.run({ ids: negated }));
  negated.dispose();
  same((await Promise.all(runs)).map(({ rows }) => rows.data[64]), [5, 5]);
  await fails(negated.read(), 'disposed');
  for (const each of [model, other]) await fails(each.run({ ids: negated }), 'disposed');
}

export async function aRunOfAnotherShapeLeavesTheStateAlone() {
  const model = await load('totals');
  const add = async (...values) => (await model.run({ x: floats(...values) })).y.data;
  same(await add(1, 2), [1, 2]);
  await fails(add(1, 2, 3), 'RangeError', 'state "total" has the shape [2]', 'needs [3]', 'reset()');
  same(await add(1, 2), [2, 4]);
  same((await model.run({ x: floats(1), total: floats(10) })).y.data, [11]);
  await fails(add(1, 2), 'has the shape [1]');
  model.reset();
  same([await add(1, 2, 3), await add(1, 2, 3)], [[1, 2, 3], [2, 4, 6]]);
}

export async function anAbortedRunChangesNothing() {
  const model = await load('totals');
  await fails(model.run({ x: floats(1) }, { signal: AbortSignal.abort(new Error('too late')) }), 'too late');
  const stop = new AbortController();
  const first = model.run({ x: floats(1) });
  const second = model.run({ x: floats(10) }, { signal: stop.signal });
  const third = model.run({ x: floats(100) }, { signal: new AbortController().signal });
  stop.abort();
  await fails(second, 'AbortError');
  same([(await first).y.data, (await third).y.data], [[1], [101]]);
}

export async function takesFloat16AsBits() {
  const { y } = await (await load('half')).run({ x: new Uint16Array(16).fill(0x3c00) });
  same([y.data.constructor.name, y.dataType], [(globalThis.Float16Array ?? Uint16Array).name, 'float16']);
  same(new Uint16Array(y.data.buffer), Array(16).fill(0x3e00));
}

export async function takesEmptyStretchedAndSameNamedSizes() {
  const device = setting.backend === 'webnn' ? 'cpu' : undefined;
  const model = await load('pair', { backend: device ? 'auto' : setting.backend, device, dims: { n: 2, m: 2 } });
  const run = async (a, b, c) => Object.values(await model.run({ a, b, c })).map(({ data }) => data);
  same(await run(floats(), floats(), floats()), [[], []]);
  same(await run(floats(1, 2), floats(10), floats(1, 2)), [[11, 12], [-1, -2]]);
  same(await run(floats(1), floats(10, 20, 30), floats(5, 6)), [[11, 21, 31], [-5, -6]]);
  same(await run(floats(1, 2), floats(3, 4), floats(1, 2)), [[4, 6], [-1, -2]]);
  await fails(run(floats(1, 2), floats(1, 2, 3), floats(1, 2)), 'RangeError', 'breaks the rule', 'Add');
}
