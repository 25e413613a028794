// A text generator on WebAssembly, as the page sees it.
import { WasmEngine, stageInputs } from './engine.js';

/** The tokens of a prompt that one step reads. More would gain nothing, and take more memory. */
const PROMPT_CHUNK = 256;

/** @implements {GeneratingEngine} */
export class WasmGenerator extends WasmEngine {
  #steps;
  #promptChunk;

  /** @param {EngineSetting<WasmProgram>} setting */
  constructor(setting) {
    super(setting);
    this.#steps = /** @type {GrowingSteps} */ (setting.program.steps);
    this.#promptChunk = setting.options.promptChunk ?? PROMPT_CHUNK;
    this.survivesFailedSteps = this.#steps.onlyAppends;
  }

  stepLength() {
    return this.#steps.readsMany ? this.#promptChunk : 1;
  }

  /** @type {GeneratingEngine['begin']} */
  begin({ inputs }, signal) {
    const { staging, staged } = stageInputs(inputs);
    return this.connection.run('begin', { ...this.#steps, inputs: staged }, { transfer: [staging], signal });
  }

  /** @type {GeneratingEngine['rewind']} */
  async rewind({ from, to }) {
    return from === to || this.#steps.onlyAppends ? to : 0;
  }

  /** @type {GeneratingEngine['step']} */
  async step(request, signal) {
    const answer = await this.connection.run('step', request, { signal });
    return request.choice ? answer : new Float32Array(answer);
  }
}
