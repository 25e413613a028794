// A compiled model, with the tensors and the metadata of ONNX Runtime.
import { Tensor } from 'onnxruntime-common';

import { loadOptions, warn, warnOfIgnored } from './options.js';
import { fill, keptResults, tensorFor } from './tensors.js';

/** @typedef {[name: string, shape: (number | string)[]]} Port as the ONNX file declares it */
/** @typedef {{ inputs: Port[], outputs: Port[] }} Ports */
/** @typedef {Ports & { module: () => Promise<{ load(options: object): Promise<any> }> }} Graph */

/**
 * A module's ports, in the file's order and with its names for the sizes that are open.
 * @param {Record<string, { dataType: Tensor.Type, shape: (number | null)[] }>} compiled
 * @param {Port[]} ports
 */
function metadata(compiled, ports) {
  const declared = new Map(ports);
  const names = new Set([...declared.keys(), ...Object.keys(compiled)]);
  return [...names].filter((name) => Object.hasOwn(compiled, name)).map((name) => ({
    name,
    isTensor: /** @type {const} */ (true),
    type: compiled[name].dataType,
    shape: compiled[name].shape.map((size, axis) => size ?? declared.get(name)?.[axis] ?? ''),
  }));
}

/**
 * @param {string[]} names
 * @param {import('./options.js').SessionOptions['preferredOutputLocation']} preferred
 */
function keptOutputs(names, preferred = {}) {
  const locationOf = (/** @type {string} */ name) =>
    (typeof preferred === 'string' ? preferred : Object.hasOwn(preferred, name) ? preferred[name] : 'cpu');
  const others = new Set(names.map(locationOf).filter((location) => !/^(cpu|cpu-pinned|gpu-buffer)$/.test(location)));
  others.forEach((location) => warn(`the output location ${location} is ignored`));
  return names.filter((name) => locationOf(name) === 'gpu-buffer');
}

export class Session {
  /** @type {string[]} Outputs that stay in the back end's memory. To ONNX Runtime's callers they are on a GPU. */
  keep = [];
  /** @type {Set<Promise<unknown>>} The runs and reads that have not ended. */
  #pending = new Set();
  /** @type {Promise<void> | undefined} */
  #released;
  #model;
  #inputs;
  #ownContext;

  /**
   * @param {Graph} graph
   * @param {import('./options.js').SessionOptions} options
   * @param {object} [more] options of `load`
   */
  static async create(graph, options, more) {
    const [{ load }, { ownsContext, ...chosen }] = await Promise.all([graph.module(), loadOptions(options, graph)]);
    const ownContext = ownsContext ? chosen.context : undefined;
    const model = await load({ ...chosen, ...more }).catch((error) => {
      ownContext?.destroy();
      throw error;
    });
    if (chosen.context && model.backend === 'wasm') warn(`the model does not run on WebNN: ${model.fallbackReason}`);
    if (chosen.gpuDevice && model.backend === 'wasm') warn(`the model does not run on WebGPU: ${model.fallbackReason}`);
    const session = new Session(model, graph, ownContext);
    session.keep = keptOutputs(session.outputNames, options.preferredOutputLocation);
    return session;
  }

  /**
   * @param {any} model
   * @param {Ports} ports
   * @param {{ destroy(): void }} [ownContext]
   */
  constructor(model, ports, ownContext) {
    this.#model = model;
    this.#ownContext = ownContext;
    /** @type {'webnn' | 'webgpu' | 'wasm' | 'mixed'} */
    this.backend = model.backend;
    this.#inputs = metadata(model.inputs, ports.inputs);
    // ONNX Runtime lists only the inputs that must be fed.
    this.inputMetadata = this.#inputs.filter(({ name }) => !model.inputs[name].hasDefault);
    this.outputMetadata = metadata(model.outputs, ports.outputs);
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  /**
   * @param {Record<string, Tensor>} feeds
   * @param {Record<string, Tensor | null>} [fetches] the outputs that are wanted, each with any tensor to fill
   * @param {object} options
   * @returns {Promise<Record<string, Tensor>>}
   */
  async run(feeds, fetches, options = {}) {
    if (this.#released) throw new Error('The session has been released');
    warnOfIgnored(options);
    const inputs = Object.entries(feeds).map(([name, tensor]) => {
      const port = this.#inputs.find((each) => each.name === name);
      if (!port) throw new Error(`invalid input '${name}': the model takes ${this.inputNames.join(', ')}`);
      if (tensor.type !== port.type) {
        throw new TypeError(`The input "${name}" must be ${port.type}, not ${tensor.type}`);
      }
      // ONNX Runtime does not check the rank of a scalar, and callers rely on that.
      const shape = !port.shape.length && tensor.size === 1 ? [] : tensor.dims;
      if (tensor.location !== 'gpu-buffer') return [name, { data: tensor.data, shape }];
      return [name, keptResults.get(tensor) ?? { buffer: tensor.gpuBuffer, shape }];
    });
    const wanted = fetches ? Object.keys(fetches) : this.outputNames;
    const keep = this.keep.filter((name) => wanted.includes(name) && !fetches?.[name]);
    const results = await this.#track(this.#model.run(Object.fromEntries(inputs), { keep }));
    return Object.fromEntries(wanted.map((name) => [name, fill(name, fetches?.[name], this.#tensor(results[name]))]));
  }

  /**
   * Makes `release` wait for some work.
   * @template T
   * @param {Promise<T>} work
   */
  #track(work) {
    this.#pending.add(work);
    return work.finally(() => this.#pending.delete(work));
  }

  /** @param {import('./tensors.js').Kept & { data?: any }} result */
  #tensor(result) {
    const { data, dataType, shape: dims } = result;
    if (data) return new Tensor(dataType, data, dims);
    // Merged decoders give empty ones, of which Transformers.js does not dispose.
    if (dims.includes(0) && dataType === 'float32') {
      result.dispose();
      return new Tensor(dataType, [], dims);
    }
    return tensorFor(result, () => this.#track(result.read()));
  }

  /** @returns {string | undefined} */
  get threadsReason() {
    return this.#model.threadsReason;
  }

  startProfiling() {
    warn('a session cannot be profiled: use webnnc verify --profile');
  }

  endProfiling() {}

  /** Work that has started ends first, since destroying a context fails all that is pending on it. */
  dispose() {
    return (this.#released ??= Promise.allSettled(this.#pending).then(() => {
      this.#model.dispose();
      this.#ownContext?.destroy();
    }));
  }

  release = this.dispose;
}
