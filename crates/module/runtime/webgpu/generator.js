// A text generator on WebGPU. Its caches grow in place there.
import { byteLength } from '../arrays.js';
import { isRefusal } from '../errors.js';
import { penalize, sample } from '../sampling.js';
import { WebgpuEngine } from './engine.js';

/** The tokens of a prompt that one step reads. */
const GPU_PROMPT_CHUNK = 512;

/** @implements {GeneratingEngine} */
export class WebgpuGenerator extends WebgpuEngine {
  /** @type {GpuInput[]} With room for all the tokens. */
  #caches = [];
  /** @type {GpuInput[]} What the prelude has computed from a call's inputs. */
  #carried = [];
  #steps;
  #promptChunk;

  /** @param {EngineSetting<GpuProgram>} setting */
  constructor(setting) {
    super(setting);
    this.#steps = /** @type {GrowingSteps} */ (setting.program.steps);
    this.#promptChunk = setting.options.promptChunk ?? GPU_PROMPT_CHUNK;
    this.survivesFailedSteps = this.#steps.onlyAppends;
  }

  /** @param {WeightSource} source */
  async load(source) {
    await super.load(source);
    this.#caches = this.#steps.caches.map(([dataType, shape]) =>
      ({ dataType, shape, allocation: this.instance.pool.allocate(byteLength({ dataType, shape }), true) }));
  }

  stepLength() {
    return this.#steps.readsMany ? this.#promptChunk : 1;
  }

  /**
   * A cache lies in one engine, so a step that the GPU refuses ends this one's part.
   * @param {GpuRun} request
   */
  #run(request) {
    return this.instance.run(request).catch((error) => {
      throw isRefusal(error) ? Object.assign(error, { isFatal: true }) : error;
    });
  }

  /** @type {GeneratingEngine['begin']} */
  async begin({ inputs }, signal) {
    if (!inputs.length) return;
    const { pool, schedule } = this.instance;
    const outputs = this.#steps.carried.map((dataType) => ({ dataType, isRead: false }));
    const inputNames = inputs.map(({ name }) => name);
    const results = await this.#run({ entries: schedule.prelude, inputs, inputNames, outputs, signal });
    this.#carried.forEach(({ allocation }) => allocation && pool.free(allocation));
    results.forEach(({ allocation }) => pool.keep(allocation));
    this.#carried = results.map(({ allocation, shape }, index) => ({ ...outputs[index], shape, allocation }));
  }

  /** @type {GeneratingEngine['rewind']} */
  async rewind({ from, to }) {
    return from === to || this.#steps.onlyAppends ? to : 0;
  }

  /** @type {GeneratingEngine['step']} */
  async step({ ids, position, choice }, signal) {
    const [{ bytes }] = await this.#run({
      entries: this.instance.schedule.cases,
      inputs: [
        { dataType: 'int32', shape: [1, ids.length], data: Int32Array.from(ids) },
        ...this.#caches.map((cache) => ({ ...cache, shape: cache.shape.with(-2, position) })),
        ...this.#carried,
      ],
      inputNames: [],
      outputs: [{ dataType: 'float32', isRead: true }],
      signal,
    });
    const logits = new Float32Array(bytes);
    return choice ? sample(penalize(logits, choice), choice) : logits;
  }
}
