// A text generator on WebNN. Its cache is state with a fixed number of slots.
import { byName } from '../ports.js';
import { penalize, sample } from '../sampling.js';
import { WebnnEngine, checkNamesAgree } from './engine.js';

/** @implements {GeneratingEngine} */
export class WebnnGenerator extends WebnnEngine {
  survivesFailedSteps = false;
  /** @type {Dims} Those of the current call's inputs. */
  #callDims = {};
  #steps;
  #tokens;
  #promptChunk;

  /** @param {EngineSetting<WebnnProgram>} setting */
  constructor(setting) {
    const steps = /** @type {WebnnSteps} */ (setting.program.steps);
    const promptChunk = steps.readsMany ? (setting.options.promptChunk ?? 1) : 1;
    super(setting, { mayRebuild: promptChunk > 1 || setting.definition.dims.length > 0 });
    this.#steps = steps;
    this.#tokens = /** @type {GenerationLimits} */ (setting.definition.generation).tokens;
    this.#promptChunk = promptChunk;
  }

  /**
   * @param {Dims} dims of a call's inputs
   * @param {number} count of the tokens in a step
   */
  #stepDims(dims, count) {
    return this.#steps.readsMany ? { ...dims, tokens: count } : dims;
  }

  /** @type {Engine['load']} */
  load(source, dims) {
    return super.load(source, this.#stepDims(dims, 1));
  }

  /** A step's ports are not the caller's. */
  builtPorts() {
    return undefined;
  }

  /** Sizes take effect at the next call, so the cache stays as it is. */
  async resize() {}

  /** @type {GeneratingEngine['stepLength']} */
  stepLength(pending) {
    return pending >= this.#promptChunk ? this.#promptChunk : 1;
  }

  /**
   * The prelude writes its results to the inputs of the steps.
   * @type {GeneratingEngine['begin']}
   */
  async begin(feeds) {
    checkNamesAgree(feeds);
    await super.resize(this.#stepDims(feeds.dims, 1));
    this.#callDims = feeds.dims;
    const { prelude, inputTensors } = /** @type {import('./session.js').Session} */ (this.current);
    if (!prelude) return;
    prelude.write(prelude.encode(feeds.inputs));
    const targets = byName(prelude.outputs, ({ name }) => inputTensors[name] ?? prelude.outputTensors[name]);
    prelude.dispatch(prelude.inputTensors, targets);
  }

  /** @type {GeneratingEngine['rewind']} */
  async rewind({ from, to }) {
    if (!to) this.reset();
    else if (!this.#steps.fillsFromStart && to < from) await this.#logitsAfter({ ids: [0], position: 0 }, to - from);
    return to;
  }

  /** @type {GeneratingEngine['step']} */
  async step(step) {
    const logits = await this.#logitsAfter(step, step.ids.length);
    return step.choice ? sample(penalize(logits, step.choice), step.choice) : logits;
  }

  /**
   * A graph takes those of these inputs that it needs.
   * @param {Step} step
   * @param {number} shift how far the tokens move in a cache that holds them at its end
   */
  async #logitsAfter({ ids, position }, shift) {
    const slots = this.#tokens - 1 + ids.length;
    const seen = position + ids.length;
    const firstSeen = this.#steps.fillsFromStart ? 0 : slots - seen;
    const session = await this.sessionFor(this.#stepDims(this.#callDims, ids.length));
    const { logits } = await this.runSession(session, [
      { name: 'input_ids', data: ids },
      { name: 'position_ids', data: ids.map((_, index) => position + index) },
      { name: 'attention_mask', data: new Int32Array(slots).fill(1, firstSeen, firstSeen + seen) },
      { name: 'cache_shift', data: [shift] },
    ]);
    return /** @type {Float32Array} */ (logits.data);
  }
}
