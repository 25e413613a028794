// Greedy generation on one engine.
import { byName, loadModule, onnxRuntime, readInputs } from './case.js';
import { emptyDispatches, takeCounts, watchGpu } from './gpu.js';

/** @typedef {import('./case.js').Case} Case */
/** @typedef {import('./case.js').Tensor} Tensor */
/** @typedef {(prompt: number[], maxTokens: number) => AsyncGenerator<number>} Generate */

const [LONG_PROMPT, TURN, REPLY] = [256, 300, 12];

/** @param {Tensor} input */
const isFromEncoder = ({ name }) => name.startsWith('encoder_');

/**
 * The usual loop on ONNX Runtime Web: the prompt at once, and then each `present` as the next past.
 * @param {import('./case.js').Peer} engine
 * @param {Case} model
 * @param {Tensor[]} inputs
 * @returns {Promise<Generate>}
 */
async function onnxRuntimeLoop(engine, model, inputs) {
  const pasts = inputs.filter(({ name }) => name.startsWith('past_key_values'));
  const presentOf = (/** @type {string} */ name) => name.replace('past_key_values', 'present');
  const onGpu = Object.fromEntries(pasts.map(({ name }) => [presentOf(name), 'gpu-buffer']));
  const options = engine === 'ort-webgpu' ? { preferredOutputLocation: onGpu } : {};
  const { session, wrap } = await onnxRuntime(engine, { ...model, dims: {} }, options);
  const integers = (/** @type {number[]} */ values, shape = [1, values.length]) =>
    wrap({ dataType: 'int64', data: BigInt64Array.from(values, BigInt), shape });
  return async function* (prompt, maxTokens) {
    const empty = (/** @type {Tensor} */ past) =>
      wrap({ ...past, data: new Float32Array(), shape: past.shape.with(-2, 0) });
    /** @type {Record<string, any>} */
    const feeds = { ...byName(inputs.filter(isFromEncoder), wrap), ...byName(pasts, empty) };
    for (let [count, ids, seen] = [0, prompt, 0]; count < maxTokens; count++) {
      const positions = ids.map((_, index) => seen + index);
      Object.assign(feeds, {
        input_ids: integers(ids),
        position_ids: integers(positions),
        cache_position: integers(positions, [ids.length]),
        attention_mask: integers(Array(seen + ids.length).fill(1)),
        use_cache_branch: wrap({ dataType: 'bool', data: Uint8Array.of(Number(seen > 0)), shape: [1] }),
      });
      const outputs = await session.run(byName(inputs, ({ name }) => feeds[name]));
      for (const { name } of pasts.filter((past) => !seen || !past.name.includes('.encoder.'))) {
        if (feeds[name].location === 'gpu-buffer') feeds[name].dispose();
        feeds[name] = outputs[presentOf(name)];
      }
      const logits = /** @type {Float32Array} */ (outputs.logits.data.subarray(-outputs.logits.dims[2]));
      let best = 0;
      for (let id = 1; id < logits.length; id++) if (logits[id] > logits[best]) best = id;
      [seen, ids] = [seen + ids.length, [best]];
      yield best;
    }
  };
}

/**
 * @param {Generate} generate
 * @param {number[]} prompt
 */
async function timeToFirstToken(generate, prompt) {
  const started = performance.now();
  await Array.fromAsync(generate(prompt, 1));
  return performance.now() - started;
}

/**
 * A long prompt, then the next turn after a long one, and that turn again when the cache holds something else.
 * @param {Generate} generate
 * @param {boolean} keepsCache
 */
async function chat(generate, keepsCache) {
  const text = (/** @type {number} */ first, /** @type {number} */ length) =>
    Array.from({ length }, (_, index) => first + ((index * 37) % 1000));
  const longPrompt = await timeToFirstToken(generate, text(1000, LONG_PROMPT));
  if (!keepsCache) return { longPrompt };
  await timeToFirstToken(generate, text(2000, TURN));
  const nextTurn = await timeToFirstToken(generate, text(2000, TURN + REPLY));
  return { longPrompt, nextTurn, freshTurn: await timeToFirstToken(generate, text(3000, TURN + REPLY)) };
}

/**
 * @param {object} job
 * @param {import('./case.js').Backend | import('./case.js').Peer} job.engine
 * @param {Case} job.model
 * @param {number[]} job.prompt
 * @param {number} job.maxTokens
 * @param {boolean} [job.chats]
 * @param {boolean} [job.emptyGpu]
 */
export default async function generation({ engine, model, prompt, maxTokens, chats, emptyGpu }) {
  const given = await readInputs(model);
  const inputs = byName(given.filter(isFromEncoder));
  const isOnGpu = engine.endsWith('webgpu');
  if (isOnGpu) watchGpu();
  const isOurs = engine === 'wasm' || engine === 'webgpu' || engine === 'webnn';
  const loaded = isOurs && (await loadModule(engine));
  /** @type {Generate} */
  const generate = isOurs
    ? (ids, count) => loaded.generate(ids, { inputs, maxTokens: count })
    : await onnxRuntimeLoop(engine, model, given);
  if (emptyGpu) emptyDispatches();
  const ownIds = given.some(isFromEncoder) ? given.find(({ name }) => name === 'input_ids')?.data : undefined;

  const [tokens, times] = [/** @type {number[]} */ ([]), /** @type {number[]} */ ([])];
  const counts = [];
  for await (const id of generate(ownIds ? [...ownIds].map(Number) : prompt, maxTokens)) {
    tokens.push(id);
    times.push(performance.now());
    if (isOnGpu) counts.push(takeCounts());
  }
  const rate = (1000 * (maxTokens - 1)) / (times[maxTokens - 1] - times[0]);
  return { tokens, rate, counts: counts.at(-2), ...(chats && !ownIds && (await chat(generate, isOurs))) };
}
