// Text generation. The cache of keys and values stays in the engine, from one call to the next.
import { untilAborted } from './abort.js';
import { isSameShape } from './arrays.js';
import { checkedFeeds, copyFeeds } from './feeds.js';
import { Model } from './model.js';
import { FUNCTION, OBJECT, SEED, SIGNAL, integerFrom } from './options.js';
import { Queue } from './queue.js';
import { seededRandom } from './random.js';
import { penalize, sample } from './sampling.js';

/** @typedef {import('./options.js').Rule} Rule */

/** @type {(holds: (value: number) => boolean, range: string) => Rule} */
const numberRule = (holds, range) => [(value) => Number.isFinite(value) && holds(value), `a number ${range}`];

/** @type {Rule} */
const TOKEN_LIST = [(ids) => typeof ids === 'object' && Symbol.iterator in ids, 'a list of token ids'];

/** @type {Record<string, Rule>} */
const GENERATE_OPTIONS = {
  inputs: OBJECT,
  logits: FUNCTION,
  maxTokens: [(count) => count === Infinity || (Number.isInteger(count) && count >= 0), 'an integer of at least 0'],
  minP: numberRule((share) => share >= 0 && share <= 1, 'from 0 to 1'),
  repetitionPenalty: numberRule((penalty) => penalty > 0, 'above 0'),
  seed: SEED,
  signal: SIGNAL,
  stopTokens: TOKEN_LIST,
  suppressTokens: TOKEN_LIST,
  temperature: numberRule((temperature) => temperature >= 0, 'of at least 0'),
  topK: integerFrom(0),
  topP: numberRule((share) => share > 0 && share <= 1, 'above 0 and up to 1'),
};

/**
 * @param {string} subject
 * @param {Iterable<number | bigint> | ArrayLike<number | bigint>} given
 * @param {number} vocabulary
 */
function checkedIds(subject, given, vocabulary) {
  return Array.from(given, (value) => {
    const id = typeof value === 'bigint' ? Number(value) : value;
    if (Number.isInteger(id) && id >= 0 && id < vocabulary) return id;
    throw new RangeError(`${subject} holds ${value}, but token ids are integers from 0 to ${vocabulary - 1}`);
  });
}

/**
 * @param {Sampling} options
 * @param {number} vocabulary
 * @returns {(text: number[]) => Choice} how to choose the token after a text
 */
function chooser(options, vocabulary) {
  const { topK = 0, topP, minP = 0, repetitionPenalty = 1, seed } = options;
  const isFiltered = topK || topP || minP;
  const temperature = options.temperature ?? (isFiltered ? 1 : 0);
  const suppressTokens = checkedIds('suppressTokens', options.suppressTokens ?? [], vocabulary);
  const random = seed === undefined ? Math.random : seededRandom(seed);
  const fixed = { temperature, topK, topP, minP, repetitionPenalty, suppressTokens };
  return (text) => ({ ...fixed, seen: repetitionPenalty === 1 ? [] : text, draw: random() });
}

/**
 * @param {Feed} feed
 * @param {Feed} other
 */
function isSameFeed({ shape, data, buffer }, other) {
  if (buffer || other.buffer || !isSameShape(shape, other.shape)) return false;
  return data ? data.every((value, index) => value === other.data?.[index]) : !other.data;
}

export class Generator extends Model {
  #setting;
  #engines;
  #limits;
  /** A step of an earlier call ends before a later call starts. */
  #steps = new Queue();
  #calls = 0;
  /** @type {number[]} The tokens in the cache. */
  #cached = [];
  /** @type {Feed[] | undefined} The inputs that they were read with, if a later call may build on them. */
  #cachedInputs;

  /**
   * @param {ModelSetting} setting
   * @param {import('./engines.js').Engines} engines
   * @param {Dims} dims
   */
  constructor(setting, engines, dims) {
    super(setting, engines, dims);
    this.#setting = setting;
    this.#engines = engines;
    this.#limits = /** @type {GenerationLimits} */ (setting.definition.generation);
  }

  get #engine() {
    return /** @type {GeneratingEngine} */ (this.#engines.main);
  }

  /**
   * Yields the id of each new token. A stop token ends it, and is not yielded.
   * @param {ArrayLike<number | bigint>} promptIds
   * @param {GenerateOptions} [given]
   */
  async *generate(promptIds, given) {
    const { tokens, vocabulary } = this.#limits;
    const options = this.#setting.checker.options(given, GENERATE_OPTIONS);
    const { maxTokens = Infinity, signal, logits: hook } = options;
    const choiceAfter = chooser(options, vocabulary);
    const stopTokens = checkedIds('stopTokens', options.stopTokens ?? [], vocabulary);
    const text = checkedIds('The prompt', promptIds, vocabulary);
    if (!text.length) throw new RangeError('The prompt needs at least one token');
    const feeds = checkedFeeds(this.#setting, options.inputs ?? {}, this.dims, this.#engine);
    const takeTurn = this.#takeOver(signal);
    if (!maxTokens) return;
    const loan = this.#engine.borrow?.(feeds.inputs);
    const copies = copyFeeds(loan?.inputs ?? feeds.inputs, () => false);
    const begin = async () => this.#begin({ ...feeds, inputs: await copies }, text, signal);
    /** @type {<T>(work: () => Promise<T>) => Promise<T | void>} An engine that takes over reads the text again. */
    const inTurn = (work) => takeTurn(() => work().catch(async (error) => {
      await this.#engines.replaceMain(error, feeds.dims);
      this.#cachedInputs = undefined;
      // Inputs on the GPU have gone with it.
      if ((await copies).some(({ buffer }) => buffer)) throw error;
      await begin();
    }));

    await inTurn(begin).finally(loan?.giveBack);
    for (let count = 0; count < maxTokens; count++) {
      if (text.length > tokens) {
        throw new RangeError(`The cache of ${tokens} tokens is full: compile with a larger --kv-cache`);
      }
      const choice = choiceAfter(text);
      let answer;
      do {
        answer = await inTurn(() => this.#step(text, hook ? undefined : choice, signal));
      } while (answer === undefined);
      if (typeof answer !== 'number') {
        await hook?.(penalize(answer, choice), [...text]);
        answer = sample(answer, choice);
      }
      if (stopTokens.includes(answer)) return;
      yield answer;
      text.push(answer);
    }
  }

  /**
   * Ends any earlier call, and gives the new one's way to work on the cache.
   * @param {AbortSignal | undefined} signal
   * @returns {<T>(work: () => Promise<T>) => Promise<T>}
   */
  #takeOver(signal) {
    const call = ++this.#calls;
    return (work) => untilAborted(this.#steps.append(() => {
      signal?.throwIfAborted();
      this.#setting.queue.checkOpen();
      if (call !== this.#calls) throw new Error('A later call to generate() has taken over the cache');
      return work();
    }), signal);
  }

  /**
   * Takes a call's inputs, and cuts the cache back to what it shares with the text.
   * @param {Feeds} feeds
   * @param {number[]} text
   * @param {AbortSignal} [signal]
   */
  async #begin(feeds, text, signal) {
    const cached = this.#cached;
    const earlier = this.#cachedInputs;
    const hasSameInputs = earlier && feeds.inputs.every((feed, index) => isSameFeed(feed, earlier[index]));
    // After a failure here, nobody knows what the cache holds.
    this.#cachedInputs = undefined;
    if (!hasSameInputs) await this.#engine.begin(feeds, signal);

    // The last token is read again for its logits, and a full cache has dropped a token.
    const most = hasSameInputs && cached.length < this.#limits.tokens ? text.length - 1 : 0;
    let shared = 0;
    while (shared < most && cached[shared] === text[shared]) shared++;
    this.#cached = cached.slice(0, await this.#engine.rewind({ from: cached.length, to: shared }));
    this.#cachedInputs = feeds.inputs;
  }

  /**
   * Reads the next tokens of a text. At its end, answers with the token after it, or without a choice, the logits.
   * @param {number[]} text
   * @param {Choice | undefined} choice
   * @param {AbortSignal} [signal]
   */
  async #step(text, choice, signal) {
    const position = this.#cached.length;
    const ids = text.slice(position, position + this.#engine.stepLength(text.length - position));
    const isLast = position + ids.length === text.length;
    try {
      const answer = await this.#engine.step({ ids, position, choice: isLast ? choice : undefined }, signal);
      this.#cached.push(...ids);
      return isLast ? answer : undefined;
    } catch (error) {
      if (!this.#engine.survivesFailedSteps) this.#cached = [];
      throw error;
    }
  }

  /** Makes the next call read its whole prompt. */
  reset() {
    this.#setting.queue.checkOpen();
    this.#steps.append(() => (this.#cachedInputs = undefined));
  }

  /** @returns {Promise<never>} */
  async run() {
    return this.dispatch();
  }

  /** @returns {never} */
  dispatch() {
    throw new TypeError('This module was compiled with --kv-cache, so it runs only by generate()');
  }
}
