// Text generation with a cache of keys and values that has a fixed size and stays in the back end.
import { Model } from './model.js';
import { sampler } from './sampling.js';

/** From about this many tokens, reading a prompt in chunks saves more time than building their graph takes. */
const LONG_PROMPT = 160;

export class Generator extends Model {
  #generation = 0;
  #readsInChunks = false;
  #cache;
  #chunk;

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  static async load(definition, options = {}) {
    const dims = Object.fromEntries(definition.dims.map((name) => [name, 1]));
    return super.load(definition, { keepWeights: false, ...options, dims });
  }

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  constructor(definition, options) {
    super(definition, options);
    this.#cache = /** @type {NonNullable<Definition['cache']>} */ (definition.cache);
    this.#chunk = definition.dims.length ? (options.promptChunk ?? 16) : 1;
  }

  /**
   * Yields the id of each new token. A stop token ends it, and is not yielded.
   * @param {ArrayLike<number | bigint>} promptIds
   * @param {Sampling & { maxTokens?: number, stopTokens?: Iterable<number>, signal?: AbortSignal }} options
   */
  async *generate(promptIds, { maxTokens = Infinity, stopTokens = [], signal, ...sampling } = {}) {
    const [choose, stops, generation] = [sampler(sampling), Array.from(stopTokens, Number), ++this.#generation];
    let [pending, position] = [this.#checkedPrompt(promptIds), 0];
    for (let count = 0; count < maxTokens; count++) {
      if (position + pending.length > this.#cache.tokens) {
        throw new RangeError(`The cache of ${this.#cache.tokens} tokens is full: compile with a larger --kv-cache`);
      }
      this.#readsInChunks ||= pending.length >= LONG_PROMPT || this.backend === 'wasm';
      let logits;
      while (pending.length) {
        signal?.throwIfAborted();
        if (generation !== this.#generation) throw new Error('A later call to generate() has taken over the cache');
        const ids = pending.splice(0, this.#readsInChunks && pending.length >= this.#chunk ? this.#chunk : 1);
        logits = await this.#step(ids, position);
        position += ids.length;
      }
      const id = choose(/** @type {Float32Array} */ (logits));
      if (stops.includes(id)) return;
      yield id;
      pending = [id];
    }
  }

  /** @param {ArrayLike<number | bigint>} promptIds */
  #checkedPrompt(promptIds) {
    const [ids, vocabulary] = [Array.from(promptIds, Number), this.outputs.logits.shape.at(-1) ?? 0];
    const wrong = ids.findIndex((id) => !Number.isInteger(id) || id < 0 || id >= vocabulary);
    if (wrong >= 0) throw new RangeError(`The prompt holds ${promptIds[wrong]}, but ids are below ${vocabulary}`);
    if (!ids.length) throw new RangeError('The prompt needs at least one token');
    return ids;
  }

  /**
   * Reads some tokens, and returns the logits for the one after them.
   * @param {number[]} ids
   * @param {number} position of the first
   */
  async #step(ids, position) {
    const [slots, seen] = [this.#cache.tokens - 1 + ids.length, position + ids.length];
    const first = this.#cache.fillsFromStart ? 0 : slots - seen;
    const { logits } = await this.run({
      input_ids: { data: ids, shape: [1, ids.length] },
      position_ids: ids.map((_, index) => position + index),
      attention_mask: new Int32Array(slots).fill(1, first, first + seen),
    });
    return logits.data;
  }
}
