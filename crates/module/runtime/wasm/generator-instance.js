// A text generator in WebAssembly's memory. The caches grow in place, and the next token is chosen here.
import { byteLength, bytesOf } from '../arrays.js';
import { penalize, sample } from '../sampling.js';
import { cacheAt } from '../schedule.js';
import { Instance } from './instance.js';

export class GeneratorInstance extends Instance {
  /** @type {(WasmInput & { grows: boolean })[] | undefined} With room for all the tokens. */
  #caches;
  /** @type {WasmInput[]} What the prelude has computed from a call's inputs. */
  #carried = [];

  /** @param {GrowingSteps & Pick<WasmRun, 'inputs' | 'ticket'>} request */
  async begin({ inputs, caches, carried, ticket }) {
    this.#caches ??= caches.map(([dataType, shape, grows]) => ({
      dataType,
      shape,
      grows,
      address: this.reserve(byteLength({ dataType, shape })),
    }));
    if (!inputs.length) return;
    const outputs = carried.map((dataType, index) => ({ dataType, slot: `carried ${index}` }));
    const answer = await this.run({ entry: 'prelude', inputs, outputs, ticket });
    this.#carried = answer.outputs.map(({ shape }, index) => ({ ...outputs[index], shape }));
  }

  /** @param {Step & Pick<WasmRun, 'ticket'>} request */
  async step({ ids, position, choice, ticket }) {
    /** @type {WasmInput[]} */
    const inputs = [
      { dataType: 'int32', shape: [1, ids.length], bytes: bytesOf(Int32Array.from(ids)) },
      ...(this.#caches ?? []).map((cache) => cacheAt(cache, position)),
      ...this.#carried,
    ];
    const choose = choice && ((/** @type {Uint8Array} */ { buffer, byteOffset, length }) =>
      sample(penalize(new Float32Array(buffer, byteOffset, length / 4), choice), choice));
    const answer = await this.run({ entry: 'cases', inputs, outputs: [{ dataType: 'float32' }], ticket }, choose);
    return answer.outputs[0].bytes;
  }
}
