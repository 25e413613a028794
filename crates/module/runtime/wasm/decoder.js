// A text generator in its Worker. The caches grow in place, and the next token is chosen here.
import { byteLength } from '../arrays.js';
import { penalize, sample } from '../sampling.js';
import { Instance } from './server.js';

export class Decoder extends Instance {
  /** @type {(Descriptor & { address: number })[] | undefined} With room for all the tokens. */
  #caches;
  /** @type {RunRequest['inputs']} What the prelude has computed from a call's inputs. */
  #carried = [];

  /** @param {WasmSteps & Pick<RunRequest, 'inputs'>} request */
  begin({ inputs, caches, carried }) {
    this.#caches ??= caches.map(([dataType, shape]) => ({
      dataType,
      shape,
      address: this.reserve(byteLength({ dataType, shape })),
    }));
    const outputs = carried.map((dataType, index) => ({ dataType, slot: `carried ${index}` }));
    const results = inputs.length ? this.run({ entry: 'prelude', inputs, outputs }) : [];
    this.#carried = results.map(({ shape }, index) => ({ ...outputs[index], shape }));
  }

  /** @param {StepRequest} request */
  step({ ids, position, choice }) {
    /** @type {RunRequest['inputs']} */
    const inputs = [
      { dataType: 'int32', shape: [1, ids.length], bytes: new Uint8Array(Int32Array.from(ids).buffer) },
      ...(this.#caches ?? []).map((cache) => ({ ...cache, shape: cache.shape.with(-2, position) })),
      ...this.#carried,
    ];
    const choose = choice && ((/** @type {Uint8Array} */ { buffer, byteOffset, length }) =>
      sample(penalize(new Float32Array(buffer, byteOffset, length / 4), choice), choice));
    return this.run({ entry: 'cases', inputs, outputs: [{ dataType: 'float32' }] }, choose)[0].bytes;
  }
}
