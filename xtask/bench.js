// The page's half of the benchmarks. Each function runs in a fresh browser.

/** @typedef {{ name: string, dataType: 'float32' | 'int64' | 'int32', shape: number[] }} Port */
/** @typedef {{ dims: Record<string, number>, inputs: Port[], output: Port, externalData: string[] }} Case */
/** @typedef {Float32Array | BigInt64Array | Int32Array} Data */

const ARRAY_TYPES = { float32: Float32Array, int64: BigInt64Array, int32: Int32Array };
const PROVIDERS = { 'ort-wasm': 'wasm', 'ort-webnn': { name: 'webnn', deviceType: 'cpu' } };

/** @param {string} path */
const url = (path) => new URL(path, import.meta.url).href;

/**
 * @param {Port} port
 * @param {string} file
 */
const read = async ({ dataType }, file) => new ARRAY_TYPES[dataType](await (await fetch(url(file))).arrayBuffer());

/**
 * @param {keyof typeof PROVIDERS} engine
 * @param {Pick<Case, 'dims' | 'externalData'>} model
 */
async function onnxRuntime(engine, { dims, externalData }) {
  const ort = await import(url(engine === 'ort-wasm' ? 'ort.wasm.min.mjs' : 'ort.jspi.min.mjs'));
  Object.assign(ort.env, { logLevel: 'fatal' }).wasm.numThreads = navigator.hardwareConcurrency;
  const session = await ort.InferenceSession.create(url('model.onnx'), {
    executionProviders: [PROVIDERS[engine]],
    freeDimensionOverrides: dims,
    externalData: externalData.map((path) => ({ path, data: url(path) })),
    logSeverityLevel: 4,
  });
  return { session, Tensor: ort.Tensor };
}

/**
 * @param {'webnnc' | keyof typeof PROVIDERS} engine
 * @param {Case} model
 * @param {Data[]} arrays
 * @returns {Promise<() => Promise<Record<string, { data: Data }>>>}
 */
async function start(engine, model, arrays) {
  const feeds = (/** @type {(port: Port, data: Data) => unknown} */ wrap) =>
    Object.fromEntries(model.inputs.map((port, index) => [port.name, wrap(port, arrays[index])]));
  if (engine === 'webnnc') {
    const loaded = await (await import(url('module/model.js'))).load();
    return () => loaded.run(feeds((_, data) => data));
  }
  const { session, Tensor } = await onnxRuntime(engine, model);
  return () => session.run(feeds(({ dataType, shape }, data) => new Tensor(dataType, data, shape)));
}

/**
 * Milliseconds to the first result, the median of later runs, and the first output's relative error.
 * @param {{ engine: 'webnnc' | keyof typeof PROVIDERS, model: Case }} job
 */
export async function inference({ engine, model }) {
  const arrays = await Promise.all(model.inputs.map((port, index) => read(port, `input${index}`)));
  const started = performance.now();
  const run = await start(engine, model, arrays);
  const actual = (await run())[model.output.name].data;
  const first = performance.now() - started;

  const times = [];
  while (times.length < 5 || (times.length < 40 && times.reduce((a, b) => a + b) < 3000)) {
    const before = performance.now();
    await run();
    times.push(performance.now() - before);
  }
  const expected = Array.from(/** @type {ArrayLike<number | bigint>} */ (await read(model.output, 'expected')), Number);
  const norm = (/** @type {number[]} */ values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0));
  const error = norm(expected.map((value, index) => value - Number(actual[index]))) / norm(expected);
  return { first, run: times.sort((a, b) => a - b)[times.length >> 1], error };
}

/**
 * The usual loop on ONNX Runtime Web: the prompt at once, and then each `present` as the next past.
 * @param {Case} model
 * @returns {Promise<(prompt: number[], options: { maxTokens: number }) => AsyncGenerator<number>>}
 */
async function onnxRuntimeGenerator(model) {
  const { session, Tensor } = await onnxRuntime('ort-wasm', { ...model, dims: {} });
  const row = (/** @type {number[]} */ ids) => new Tensor('int64', BigInt64Array.from(ids, BigInt), [1, ids.length]);
  const pasts = model.inputs.filter(({ name }) => name.startsWith('past_key_values'));
  return async function* (prompt, { maxTokens }) {
    const empty = (/** @type {Port} */ { shape }) => new Tensor('float32', [], shape.with(-2, 0));
    let [ids, seen, cache] = [prompt, 0, pasts.map(empty)];
    for (let count = 0; count < maxTokens; count++) {
      const outputs = await session.run({
        ...Object.fromEntries(pasts.map(({ name }, index) => [name, cache[index]])),
        input_ids: row(ids),
        position_ids: row(ids.map((_, index) => seen + index)),
        attention_mask: row(Array(seen + ids.length).fill(1)),
      });
      const logits = /** @type {Float32Array} */ (outputs.logits.data.subarray(-outputs.logits.dims[2]));
      seen += ids.length;
      ids = [logits.reduce((best, value, id) => (value > logits[best] ? id : best), 0)];
      cache = pasts.map(({ name }) => outputs[name.replace('past_key_values', 'present')]);
      yield ids[0];
    }
  };
}

/**
 * Greedy tokens, milliseconds from the prompt to the first, and tokens a second after it.
 * @param {{ engine: 'webnnc' | 'ort-wasm', model: Case, prompt: number[], maxTokens: number }} job
 */
export async function generation({ engine, model, prompt, maxTokens }) {
  const loaded = engine === 'webnnc' && (await (await import(url('module/model.js'))).load());
  const generate = loaded ? loaded.generate.bind(loaded) : await onnxRuntimeGenerator(model);
  const [started, tokens, times] = [performance.now(), /** @type {number[]} */ ([]), /** @type {number[]} */ ([])];
  for await (const id of generate(prompt, { maxTokens })) {
    tokens.push(id);
    times.push(performance.now());
  }
  return { tokens, first: times[0] - started, rate: (1000 * (maxTokens - 1)) / (times[maxTokens - 1] - times[0]) };
}
