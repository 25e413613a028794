import { load as loadAmplifier } from './amplifier/model.js';
import { load as loadHalf } from './half/model.js';
import { load } from './lookup/model.js';
import { load as loadMirror } from './mirror/model.js';

const model = await load();
const { rows, negated } = await model.run({ ids: { data: [1], shape: [1] } });
export const typed: [Float32Array, bigint, 'int64'] = [rows.data, negated.data[0], negated.dataType];
const kept = await model.run({ ids: negated }, { keep: ['negated'] });
await model.run({ ids: kept.negated }, { signal: AbortSignal.timeout(1000) });
export const read: BigInt64Array = await kept.negated.read();
kept.negated.dispose();
await (await loadHalf({ backend: 'wasm', threads: 2 })).run({ x: new Uint16Array(16) });
await (await loadAmplifier()).run({ x: new Float32Array(2) });
await (await loadMirror()).run({ x: { image: new ImageData(2, 2), shape: [1, 3, 2, 2], mean: 0.5 } });

const context: MLContext = model.context;
const ids = await model.context.createTensor({ ...model.inputs.ids.tensor!, writable: true });
context.writeTensor(ids, Int32Array.of(1));
model.dispatch({ ids }, { rows: await context.createTensor({ dataType: 'float32', shape: [1, 64] }) });
export const bytes: ArrayBuffer = await context.readTensor(ids);
await load({ context, dims: { n: 1 } });

const onGpu = await load({ backend: 'webgpu', gpuDevice: model.gpuDevice });
await onGpu.run({ ids: { buffer: kept.negated.buffer!, shape: [1] } });

// @ts-expect-error: the array has the wrong type
await model.run({ ids: new Float32Array(1) });
// @ts-expect-error: it is no context
await load({ context: {} });
