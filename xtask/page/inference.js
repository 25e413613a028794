// One model on one engine: the time to its first result, and of each later run.
import { byName, loadModule, medianMs, onnxRuntime, read, readInputs, url } from './case.js';
import { emptyDispatches, takeCounts, watchGpu } from './gpu.js';

/** @typedef {import('./case.js').Case} Case */
/** @typedef {import('./case.js').Tensor} Tensor */
/** @typedef {import('./case.js').Backend | import('./case.js').Peer | 'litert'} Engine */
/** @typedef {{ run: () => Promise<Tensor['data']>, profile?: () => Promise<unknown> }} Runner gives the first output */

/**
 * @param {Tensor[]} inputs
 * @returns {Promise<Runner>}
 */
async function liteRt(inputs) {
  const library = await import(url('litert.js'));
  await library.loadLiteRt(url('.'), { threads: true });
  const cpuOptions = { numThreads: navigator.hardwareConcurrency };
  const model = await library.loadAndCompile(url('model.tflite'), { accelerator: 'wasm', cpuOptions });
  return {
    async run() {
      const given = inputs.map(({ data, shape }) => new library.Tensor(data, shape));
      const results = await model.run(given);
      const data = await results[0].data();
      [...given, ...results].forEach((tensor) => tensor.delete());
      return data;
    },
  };
}

/**
 * @param {Engine} engine
 * @param {Case} model
 * @param {Tensor[]} inputs
 * @returns {Promise<Runner>}
 */
async function start(engine, model, inputs) {
  const { name } = model.output;
  if (engine === 'litert') return liteRt(inputs);
  if (engine === 'wasm' || engine === 'webgpu' || engine === 'webnn') {
    const loaded = await loadModule(engine);
    return { run: async () => (await loaded.run(byName(inputs)))[name].data, profile: () => loaded.profile() };
  }
  const { session, wrap } = await onnxRuntime(engine, model);
  return { run: async () => (await session.run(byName(inputs, wrap)))[name].data };
}

/**
 * @param {Tensor['data']} actual
 * @param {Tensor['data']} expected
 */
function relativeError(actual, expected) {
  let [difference, size] = [0, 0];
  for (let index = 0; index < expected.length; index++) {
    difference += (Number(expected[index]) - Number(actual[index])) ** 2;
    size += Number(expected[index]) ** 2;
  }
  return Math.sqrt(difference / size);
}

/**
 * A case whose weights were made on the spot has no expected output, so our WebAssembly gives it.
 * @param {Case} model
 * @param {Tensor[]} inputs
 */
async function expectedOutput(model, inputs) {
  if (model.isMadeUp) return (await start('wasm', model, inputs)).run();
  return (await read(model.output, 'expected')).data;
}

/** @param {{ engine: Engine, model: Case, emptyGpu?: boolean }} job */
export default async function inference({ engine, model, emptyGpu }) {
  const inputs = await readInputs(model);
  const isOnGpu = engine.endsWith('webgpu');
  if (isOnGpu) watchGpu();
  const started = performance.now();
  const { run, profile } = await start(engine, model, inputs);
  if (emptyGpu) emptyDispatches();
  const actual = await run();
  const first = performance.now() - started;

  await profile?.();
  const laterMs = await medianMs(() => {
    takeCounts();
    return run();
  });
  return {
    first,
    run: laterMs,
    counts: isOnGpu ? takeCounts() : undefined,
    error: emptyGpu ? 0 : relativeError(actual, await expectedOutput(model, inputs)),
    calls: await profile?.(),
  };
}
