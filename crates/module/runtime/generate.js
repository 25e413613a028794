// Text generation. The cache of keys and values stays in the back end, from one call to the next.
import { Model } from './model.js';
import { checkedFeeds, snapshot } from './ports.js';
import { seededRandom } from './random.js';
import { penalize, sample } from './sampling.js';

/** The tokens of a prompt that WebAssembly reads in one step. More would gain nothing, and take more memory. */
const WASM_CHUNK = 256;

/**
 * @param {Sampling} options
 * @returns {(text: number[]) => Choice} how to choose the token after a text
 */
function chooser({ topK = 0, topP, minP = 0, repetitionPenalty = 1, suppressTokens = [], seed, ...rest }) {
  const { temperature = topK || topP !== undefined || minP ? 1 : 0 } = rest;
  /** @type {[string, unknown, boolean, string][]} */
  const rules = [
    ['temperature', temperature, temperature >= 0, 'at least 0'],
    ['topK', topK, Number.isInteger(topK) && topK >= 0, 'a count'],
    ['topP', topP, topP === undefined || (topP > 0 && topP <= 1), 'in (0, 1]'],
    ['minP', minP, minP >= 0 && minP <= 1, 'in [0, 1]'],
    ['repetitionPenalty', repetitionPenalty, repetitionPenalty > 0, 'above 0'],
  ];
  for (const [name, value, holds, rule] of rules) {
    if (!holds) throw new RangeError(`${name} must be ${rule}, not ${value}`);
  }
  const random = seed === undefined ? Math.random : seededRandom(seed);
  const suppressed = Array.from(suppressTokens, Number);
  const fixed = { temperature, topK, topP, minP, repetitionPenalty, suppressTokens: suppressed };
  return (text) => ({ ...fixed, seen: repetitionPenalty === 1 ? [] : text, draw: random() });
}

/**
 * @param {Feed} feed
 * @param {Feed | undefined} other
 */
const isSame = ({ shape, data }, other) =>
  `${shape}` === `${other?.shape}` && data?.every((value, index) => value === other?.data?.[index]);

export class Generator extends Model {
  #generation = 0;
  /** @type {Promise<unknown>} A step of an earlier call ends before a later call starts. */
  #turn = Promise.resolve();
  /** @type {number[]} The tokens in the cache. */
  #held = [];
  /** @type {Feed[] | undefined} The inputs that they were read with. */
  #given;
  #definition;
  #cache;
  #promptChunk;

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  static async load(definition, options = {}) {
    const dims = { ...options.dims, ...(definition.dims.includes('tokens') && { tokens: 1 }) };
    // WebNN needs the weights again only for another graph.
    const keepWeights = definition.dims.some((name) => name !== 'tokens' || Number(options.promptChunk) > 1);
    return super.load(definition, { keepWeights, ...options, dims });
  }

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  constructor(definition, options) {
    super(definition, options);
    this.#definition = definition;
    this.#cache = /** @type {GeneratorDefinition} */ (definition.cache);
    const { promptChunk } = options;
    if (promptChunk !== undefined && !(Number.isInteger(promptChunk) && promptChunk >= 1)) {
      throw new RangeError(`promptChunk must be at least 1, not ${promptChunk}`);
    }
    this.#promptChunk = promptChunk;
  }

  /**
   * Yields the id of each new token. A stop token ends it, and is not yielded.
   * @param {ArrayLike<number | bigint>} promptIds
   * @param {GenerateOptions} options
   */
  async *generate(promptIds, { inputs = {}, maxTokens = Infinity, stopTokens = [], signal, logits, ...options } = {}) {
    const [choiceAfter, stops, text] = [chooser(options), Array.from(stopTokens, Number), this.#checked(promptIds)];
    const feeds = snapshot(checkedFeeds({ ...this.#definition, ...this.#cache.given }, inputs, this.dims));
    const generation = ++this.#generation;
    const inTurn = (/** @type {() => Promise<any>} */ work) => {
      const done = this.#turn.then(() => {
        signal?.throwIfAborted();
        if (generation !== this.#generation) throw new Error('A later call to generate() has taken over the cache');
        // After a failure, nobody knows what the cache holds.
        return work().catch((error) => Promise.reject(((this.#given = undefined), error)));
      });
      this.#turn = done.catch(() => {});
      return done;
    };
    for (let count = 0; count < maxTokens; count++) {
      if (text.length > this.#cache.tokens) {
        throw new RangeError(`The cache of ${this.#cache.tokens} tokens is full: compile with a larger --kv-cache`);
      }
      if (!count) await inTurn(() => this.#begin(feeds, text));
      const choice = choiceAfter(text);
      let id;
      for (let position = count ? text.length - 1 : this.#held.length; position < text.length; ) {
        const ids = text.slice(position, position + this.#stepLength(text.length - position));
        position += ids.length;
        id = await inTurn(() => this.#step(ids, logits ? undefined : choice));
      }
      if (logits) {
        await logits(penalize(id, choice), [...text]);
        id = sample(id, choice);
      }
      if (stops.includes(id)) return;
      yield /** @type {number} */ (id);
      text.push(id);
    }
  }

  /** @param {ArrayLike<number | bigint>} promptIds */
  #checked(promptIds) {
    const [ids, { vocabulary }] = [Array.from(promptIds, Number), this.#cache];
    const wrong = ids.findIndex((id) => !Number.isInteger(id) || id < 0 || id >= vocabulary);
    if (wrong >= 0) throw new RangeError(`The prompt holds ${promptIds[wrong]}, but ids are below ${vocabulary}`);
    if (!ids.length) throw new RangeError('The prompt needs at least one token');
    return ids;
  }

  /** @param {number} pending tokens */
  #stepLength(pending) {
    if (this.backend === 'wasm') return this.#cache.wasm?.readsMany ? (this.#promptChunk ?? WASM_CHUNK) : 1;
    const chunk = this.#definition.dims.includes('tokens') ? (this.#promptChunk ?? 1) : 1;
    return pending >= chunk ? chunk : 1;
  }

  /**
   * Takes a call's inputs, and cuts the cache back to what it shares with the text.
   * @param {Feeds} feeds
   * @param {number[]} text
   */
  async #begin(feeds, text) {
    const [{ webnn, wasm }, { tokens, fillsFromStart, wasm: steps }] = [Model.engines(this), this.#cache];
    const [held, given] = [this.#held, this.#given];
    const isKnown = given && feeds.inputs.every((feed, index) => isSame(feed, given[index]));
    // The last token is read again for its logits.
    let shared = 0;
    while (isKnown && held.length < tokens && shared < text.length - 1 && held[shared] === text[shared]) shared++;
    if (shared < held.length && !webnn && !steps?.onlyAppends) shared = 0;

    if (!isKnown && !webnn) await wasm?.begin(feeds, steps);
    if (!isKnown && webnn && feeds.inputs.length) {
      if (!feeds.agrees) throw new RangeError('On WebNN, dimensions of one name must have one size');
      await this.resize(feeds.dims);
      webnn.begin(feeds);
    }
    if (webnn && !shared) webnn.reset();
    else if (webnn && !fillsFromStart && shared < held.length) await this.#runWebnn([0], 0, shared - held.length);
    [this.#held, this.#given] = [held.slice(0, shared), feeds.inputs];
  }

  /**
   * Reads some tokens. Answers with the one after them, or without a choice, with its logits.
   * @param {number[]} ids
   * @param {Choice | undefined} choice
   */
  async #step(ids, choice) {
    const [{ webnn, wasm }, position] = [Model.engines(this), this.#held.length];
    this.#held.push(...ids);
    if (!webnn) {
      const answer = await wasm?.step({ ids, position, choice });
      return choice ? answer : new Float32Array(answer);
    }
    const logits = await this.#runWebnn(ids, position, ids.length);
    return choice ? sample(penalize(logits, choice), choice) : logits;
  }

  /**
   * A graph takes those of these inputs that it needs.
   * @param {number[]} ids
   * @param {number} position of the first
   * @param {number} shift how far the tokens move in a cache that holds them at its end
   */
  async #runWebnn(ids, position, shift) {
    const [slots, seen] = [this.#cache.tokens - 1 + ids.length, position + ids.length];
    const first = this.#cache.fillsFromStart ? 0 : slots - seen;
    const { logits } = await this.run({
      input_ids: { data: ids, shape: [1, ids.length] },
      position_ids: ids.map((_, index) => position + index),
      attention_mask: new Int32Array(slots).fill(1, first, first + seen),
      cache_shift: [shift],
    });
    return /** @type {Float32Array} */ (logits.data);
  }
}
