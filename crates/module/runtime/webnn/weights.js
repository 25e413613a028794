// The weights in the types and shapes of WebNN's constants.
import { ARRAYS, byteLength, bytesOf, convert, elementCount } from '../arrays.js';
import { skipBytes } from '../weights/sources.js';

/**
 * For a weight that is stored in another type.
 * @param {DataType} storedType
 * @returns {Conversion}
 */
export function converting(storedType) {
  return (stored, result, dataType) => {
    const values = new ARRAYS[storedType](stored.buffer, 0, result.length);
    result.set(/** @type {any} */ (convert(values, dataType, 'A weight')));
  };
}

export class WebnnWeights {
  /** @type {Uint8Array[] | undefined} The elements of each constant, so that another graph downloads nothing. */
  #copies;
  #constants;
  #lengths;
  #files;
  keepsCopies;

  /**
   * @param {EngineSetting<WebnnProgram>} setting
   * @param {{ keepsCopies: boolean }} options
   */
  constructor({ program, definition, weights }, { keepsCopies }) {
    this.#constants = program.constants.map(([place, dataType, shape, conversion]) =>
      ({ place, descriptor: { dataType, shape }, conversion }));
    this.#lengths = definition.weightLengths;
    this.#files = weights;
    this.keepsCopies = keepsCopies;
  }

  /**
   * Gives a sink every constant in turn. A damaged download starts again with a new sink.
   * @template {ConstantSink} T
   * @param {() => T} createSink
   * @param {WeightSource} [source] a download that has begun
   * @returns {Promise<T>}
   */
  async pour(createSink, source) {
    if (!this.#copies && !source) return this.#files.read((download) => this.pour(createSink, download));
    const sink = createSink();
    if (source) await this.#read(source, sink);
    else this.#copies?.forEach((bytes, index) => sink.accept(index, this.#constants[index].descriptor, bytes));
    return sink;
  }

  /**
   * @param {WeightSource} source
   * @param {ConstantSink} sink
   */
  async #read(source, sink) {
    const longest = this.#constants.reduce((most, { place, descriptor }) =>
      Math.max(most, this.#lengths[place], byteLength(descriptor)), 0);
    // All weights pass through these. Pages that are never written cost nothing.
    const storedBuffer = new ArrayBuffer(longest);
    const convertedBuffer = new ArrayBuffer(longest);
    const copies = [];
    let nextPlace = 0;
    for (const [index, { place, descriptor, conversion }] of this.#constants.entries()) {
      const stored = new Uint8Array(storedBuffer, 0, this.#lengths[place]);
      for (; nextPlace < place; nextPlace++) await skipBytes(source, this.#lengths[nextPlace]);
      // Several constants may be made of one weight.
      if (nextPlace === place) await source.read(stored);
      nextPlace = place + 1;

      /** @type {Uint8Array} */
      let bytes = stored;
      if (conversion) {
        const elements = new ARRAYS[descriptor.dataType](convertedBuffer, 0, elementCount(descriptor.shape));
        conversion(stored, elements, descriptor.dataType);
        bytes = bytesOf(elements);
      }
      if (this.keepsCopies) copies.push(bytes.slice());
      sink.accept(index, descriptor, bytes);
    }
    await skipBytes(source, source.remaining);
    if (this.keepsCopies) this.#copies = copies;
  }

  dispose() {
    this.#copies = undefined;
  }
}
