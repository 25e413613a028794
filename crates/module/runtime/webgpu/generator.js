// A text generator on WebGPU. Its caches grow in place there, and only the chosen token comes back.
import { byteLength } from '../arrays.js';
import { isRefusal } from '../errors.js';
import { sample } from '../sampling.js';
import { cacheAt } from '../schedule.js';
import { chooseOnGpu } from './choice.js';
import { WebgpuEngine } from './engine.js';

/** The tokens of a prompt that one step reads. */
const GPU_PROMPT_CHUNK = 512;

/** @implements {GeneratingEngine} */
export class WebgpuGenerator extends WebgpuEngine {
  /** @type {(GpuInput & { grows: boolean })[]} With room for all the tokens. */
  #caches = [];
  /** @type {GpuInput[]} What the prelude has computed from a call's inputs. */
  #carried = [];
  /** @type {{ id?: number, position: number, logits: Allocation } | undefined} A step that has run unasked. */
  #ahead;
  #limits;
  #steps;
  #promptChunk;

  /** @param {EngineSetting<GpuProgram>} setting */
  constructor(setting) {
    super(setting);
    this.#steps = /** @type {GrowingSteps} */ (setting.program.steps);
    this.#limits = /** @type {GenerationLimits} */ (setting.definition.generation);
    this.#promptChunk = setting.options.promptChunk ?? GPU_PROMPT_CHUNK;
    this.survivesFailedSteps = this.#steps.onlyAppends;
  }

  /** @param {WeightSource} source */
  async load(source) {
    await super.load(source);
    this.#caches = this.#steps.caches.map(([dataType, shape, grows]) =>
      ({ dataType, shape, grows, allocation: this.instance.pool.allocate(byteLength({ dataType, shape }), true) }));
  }

  stepLength() {
    return this.#steps.readsMany ? this.#promptChunk : 1;
  }

  /**
   * A cache lies in one engine, so a step that the GPU refuses ends this one's part.
   * @template T
   * @param {Promise<T>} work
   */
  #fatalIfRefused(work) {
    return work.catch((error) => {
      throw isRefusal(error) ? Object.assign(error, { isFatal: true }) : error;
    });
  }

  /** @type {GeneratingEngine['begin']} */
  async begin({ inputs }, signal) {
    if (!inputs.length) return;
    const { pool, schedule } = this.instance;
    const outputs = this.#steps.carried.map((dataType) => ({ dataType, isRead: false }));
    const inputNames = inputs.map(({ name }) => name);
    const placed = inputs.map((feed) => this.inputOf(feed));
    const running = this.instance.run({ entries: schedule.prelude, inputs: placed, inputNames, outputs, signal });
    const results = await this.#fatalIfRefused(running);
    await Promise.all(inputs.map((feed) => feed.afterUse?.()));
    this.#carried.forEach(({ allocation }) => allocation && pool.free(allocation));
    results.forEach(({ allocation }) => pool.keep(allocation));
    this.#carried = results.map(({ allocation, shape }, index) => ({ ...outputs[index], shape, allocation }));
  }

  /** @type {GeneratingEngine['rewind']} */
  async rewind({ from, to }) {
    this.#takeAhead();
    return from === to || this.#steps.onlyAppends ? to : 0;
  }

  /** Its logits last only as long as the current work's other tensors. */
  #takeAhead() {
    const ahead = this.#ahead;
    this.#ahead = undefined;
    if (ahead) this.instance.pool.release(ahead.logits);
    return ahead;
  }

  /**
   * @param {GpuInput} ids
   * @param {number} position
   * @returns {Generator<any, Allocation>}
   */
  *#logitsAfter(ids, position) {
    const caches = this.#caches.map((cache) => cacheAt(cache, position));
    const inputs = [ids, ...caches, ...this.#carried];
    return (yield* this.instance.compute({ entries: this.instance.schedule.cases, inputs, inputNames: [] }))[0][0];
  }

  /**
   * Starts the step for a token that is still on the GPU, so that the GPU does not idle while that token comes back.
   * It only adds to the caches, so it does no harm if the text ends here.
   * @param {Allocation} token
   * @param {number} position
   */
  *#runAhead(token, position) {
    if (!this.#steps.onlyAppends || position >= this.#limits.tokens) return;
    try {
      const logits = yield* this.#logitsAfter({ dataType: 'int32', shape: [1, 1], allocation: token }, position);
      this.instance.pool.keep(logits);
      this.#ahead = { position, logits };
    } catch (error) {
      // A rule that it breaks is an error only if that step is asked for.
      if (!(error instanceof RangeError) || isRefusal(error)) throw error;
    }
  }

  /**
   * @param {Step} step
   * @returns {Generator<any, number | Float32Array>}
   */
  *#step({ ids, position, choice }) {
    const { instance } = this;
    const { vocabulary } = this.#limits;
    const readLogits = (/** @type {Allocation} */ allocation) =>
      instance.readBack([{ allocation, start: 0, length: 4 * vocabulary }]).then(([bytes]) => new Float32Array(bytes));

    const ahead = this.#takeAhead();
    const isForeseen = ahead?.position === position && ids.length === 1 && ahead.id === ids[0];
    if (!isForeseen) instance.forgetFaults();
    const allocation = isForeseen
      ? ahead.logits
      : yield* this.#logitsAfter({ dataType: 'int32', shape: [1, ids.length], data: Int32Array.from(ids) }, position);
    if (!choice) return yield readLogits(allocation);

    /** @type {GpuInput} */
    const raw = { dataType: 'float32', shape: [vocabulary], allocation };
    const { token, logits } = yield* chooseOnGpu(instance, raw, choice);
    const reading = instance.readBack([{ allocation: token, start: 0, length: 4 }]);
    reading.catch(() => {});
    yield* this.#runAhead(token, position + ids.length);
    const [id] = new Int32Array((yield reading)[0]);
    if (id < 0) return sample(yield readLogits(logits), choice);
    if (this.#ahead) this.#ahead.id = id;
    return id;
  }

  /** @type {GeneratingEngine['step']} */
  step(step, signal) {
    return this.#fatalIfRefused(this.instance.perform(this.#step(step), signal));
  }
}
