// A model in WebAssembly's memory: its weights, its state, and its runs.
import { byteLength, isSameShape } from '../arrays.js';
import { stateMismatch } from '../errors.js';
import { WrongCase, sizesOfEntry } from '../schedule.js';
import { Arena } from './arena.js';
import { createMachine } from './machine.js';

/** @typedef {{ address: number, length: number, shape: number[] }} Resident */

const NEVER_CALLED = { ms: 0, operations: 0 };

/** @type {(bytes: Uint8Array, spare?: ArrayBuffer) => ArrayBuffer} */
function copyOut(bytes, spare) {
  if (spare?.byteLength !== bytes.length) return bytes.slice().buffer;
  new Uint8Array(spare).set(bytes);
  return spare;
}

export class Instance {
  /** @type {Map<Slot, Resident>} State, and the results that the caller keeps here. */
  #slots = new Map();
  /** @type {number[]} The address of each weight that has begun to arrive, or 0 if it is not needed. */
  #weights = [];
  /** The bytes of the latest weight that are here. */
  #filled = 0;
  #inputNames;
  #lengths;
  #arena;
  #memory;
  #pacer;
  #machine;
  #schedule;
  #neededWeights;
  #setUp;
  /** The set-up's latest step, which has the place of the weight that it waits for. */
  #awaited;

  /**
   * @param {WasmModel} model
   * @param {InstanceSetting} setting
   */
  constructor({ schedule, inputNames }, { memory, pacer, lengths, seed }) {
    this.#inputNames = inputNames;
    this.#lengths = lengths;
    this.#memory = memory;
    this.#pacer = pacer;
    this.#arena = new Arena(memory);
    this.#machine = createMachine({ arena: this.#arena, memory, pacer, seed });
    this.#machine.begin();
    this.#schedule = schedule(this.#machine, this.#weights);
    this.#neededWeights = new Set(this.#schedule.places);
    this.#setUp = this.#schedule.setUp();
    this.#awaited = this.#setUp.next();
    this.#arena.keep();
  }

  /**
   * Takes the next bytes of the weights, and prepares each weight that is then whole.
   * @param {Uint8Array} piece
   */
  receive(piece) {
    for (let at = 0; at < piece.length; ) {
      if (!this.#filled) this.#beginWeight();
      const place = this.#weights.length - 1;
      const address = this.#weights[place];
      const length = this.#lengths[place];
      const part = piece.subarray(at, at + length - this.#filled);
      if (address) this.#arena.bytes.set(part, address + this.#filled);
      at += part.length;
      this.#filled = (this.#filled + part.length) % length;
      while (!this.#filled && !this.#awaited.done && this.#awaited.value <= place) this.#awaited = this.#setUp.next();
    }
    this.#arena.keep();
    return piece.buffer;
  }

  #beginWeight() {
    const place = this.#weights.length;
    this.#weights.push(this.#neededWeights.has(place) ? this.#arena.allocate(this.#lengths[place]) : 0);
  }

  /**
   * The address of an input. State starts as zeros.
   * @param {WasmInput} input
   */
  #place({ dataType, shape, bytes, slot, address: fixed }) {
    if (fixed) return fixed;
    const resident = slot === undefined || bytes ? undefined : this.#slots.get(slot);
    if (resident && isSameShape(resident.shape, shape)) return resident.address;
    if (typeof slot === 'number') throw new TypeError('A kept tensor has been disposed, or given another shape');
    if (resident) throw stateMismatch(String(slot), resident.shape, shape);
    const length = byteLength({ dataType, shape });
    const address = this.#arena.allocate(length);
    if (bytes) this.#arena.bytes.set(bytes, address);
    else this.#arena.bytes.fill(0, address, address + length);
    return address;
  }

  /**
   * Runs the first case whose assumptions hold.
   * @param {Entry<number>[]} entries
   * @param {WasmInput[]} inputs
   * @returns {ReturnType<Entry<number>[1]>}
   */
  *#runCases([[axes, run], ...others], inputs) {
    try {
      return yield* run(inputs.map((input) => this.#place(input)), sizesOfEntry(axes, inputs, this.#inputNames));
    } catch (error) {
      if (!(error instanceof WrongCase && others.length)) throw error;
      this.#arena.sweep();
      return yield* this.#runCases(others, inputs);
    }
  }

  /**
   * Takes a piece of a large input, into a slot.
   * @param {Upload} upload
   */
  upload({ slot, shape, length, start, piece }) {
    if (!start) this.#slots.set(slot, { address: this.reserve(length), length, shape });
    const resident = this.#slots.get(slot);
    if (resident) this.#arena.bytes.set(piece, resident.address + start);
    return piece.buffer;
  }

  /** @param {number} length of a block that outlives every run */
  reserve(length) {
    const address = this.#arena.allocate(length);
    this.#arena.keep([address]);
    return address;
  }

  /**
   * A run that fails changes no slot.
   * @param {WasmRun} request
   * @param {(bytes: Uint8Array, spare?: ArrayBuffer) => any} take gives what leaves the Worker for a result
   * @returns {Promise<WasmAnswer>}
   */
  async run({ entry, part, inputs, outputs, staging, spares, ticket }, take = copyOut) {
    this.#memory.threads.setRunning(true);
    this.#machine.begin();
    const start = performance.now();
    try {
      const entries = entry === 'rest' ? [this.#schedule.rest[part ?? 0]] : this.#schedule[entry];
      const results = await this.#pacer.drive(this.#runCases(entries, inputs), ticket);
      const answers = results.map(([address, shape], index) => {
        const { dataType, slot } = outputs[index];
        const resident = { address, length: byteLength({ dataType, shape }), shape };
        if (slot === undefined) return { shape, bytes: take(this.#bytes(resident), spares?.[index]) };
        this.release([slot]);
        this.#arena.keep([address]);
        this.#slots.set(slot, resident);
        return { shape };
      });
      return { outputs: answers, staging, ms: performance.now() - start };
    } finally {
      this.#memory.threads.setRunning(false);
      this.#arena.sweep();
    }
  }

  /** @param {Resident} resident */
  #bytes({ address, length }) {
    return this.#arena.bytes.subarray(address, address + length);
  }

  /** @param {number} slot */
  read(slot) {
    const resident = this.#slots.get(slot);
    if (!resident) throw new TypeError('A kept tensor has been disposed');
    return this.#bytes(resident).slice().buffer;
  }

  /** @param {Slot[]} slots */
  release(slots) {
    for (const slot of slots) {
      const resident = this.#slots.get(slot);
      if (resident) this.#arena.free(resident.address);
      this.#slots.delete(slot);
    }
  }

  /** The time of each call since this was last asked. */
  profile() {
    const laps = this.#machine.laps.splice(0);
    return this.#schedule.calls?.map(([node, operator, kernel], call) =>
      ({ node, operator, kernel, ...(laps[call] ?? NEVER_CALLED) }));
  }
}
