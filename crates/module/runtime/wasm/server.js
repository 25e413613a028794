// A model on WebAssembly, as its Worker sees it. Where none may start, the page calls this directly.
import { byteLength } from '../arrays.js';
import { builtIn } from '../host.js';
import { Arena, createMemory } from './arena.js';
import { Misfit, machine } from './machine.js';
import { Threads } from './threads.js';

/** @typedef {{ address: number, length: number, shape: number[] }} Stored */

const UNUSED = { ms: 0, operations: 0 };

export class Instance {
  /** @type {Map<string | number, Stored>} State, and the results that the caller keeps here. */
  #slots = new Map();
  /** @type {number[]} The address of each weight that has begun to arrive, or 0 if it is not needed. */
  #arrivals = [];
  /** The bytes of the latest weight that are here. */
  #filled = 0;
  #program;
  #arena;
  #threads;
  #machine;
  #schedule;
  #setUp;
  #awaited;

  /**
   * @param {Program} program
   * @param {Threads} threads
   * @param {number} [seed]
   */
  constructor(program, threads, seed) {
    this.#program = program;
    this.#threads = threads;
    this.#arena = new Arena(threads.memory);
    this.#machine = machine(this.#arena, threads, seed);
    this.#schedule = program.schedule(this.#machine, this.#arrivals);
    this.#setUp = this.#schedule.setUp();
    this.#awaited = this.#setUp.next();
    this.#arena.keep();
    this.needed = new Set(this.#schedule.places);
  }

  /**
   * Takes the next bytes of the weights, and prepares each weight that is then whole.
   * @param {Uint8Array} piece
   */
  receive(piece) {
    const { lengths } = this.#program;
    for (let at = 0; at < piece.length; ) {
      const next = this.#arrivals.length;
      if (!this.#filled) this.#arrivals.push(this.needed.has(next) ? this.#arena.allocate(lengths[next]) : 0);
      const place = this.#arrivals.length - 1;
      const [address, length] = [this.#arrivals[place], lengths[place]];
      const part = piece.subarray(at, at + length - this.#filled);
      if (address) this.#arena.bytes.set(part, address + this.#filled);
      at += part.length;
      this.#filled = (this.#filled + part.length) % length;
      while (!this.#filled && !this.#awaited.done && this.#awaited.value <= place) this.#awaited = this.#setUp.next();
    }
    this.#arena.keep();
    return piece.buffer;
  }

  /**
   * State starts as zeros, and starts again if its shape changes.
   * @param {RunRequest['inputs'][number]} input
   */
  #place({ dataType, shape, bytes, slot, address: own }) {
    if (own) return own;
    const stored = slot === undefined || bytes ? undefined : this.#slots.get(slot);
    if (stored && `${stored.shape}` === `${shape}`) return stored.address;
    if (typeof slot === 'number') throw new TypeError('A kept tensor has been disposed, or is of another model');
    const length = byteLength({ dataType, shape });
    const address = this.#arena.allocate(length);
    if (bytes) this.#arena.bytes.set(bytes, address);
    else this.#arena.bytes.fill(0, address, address + length);
    return address;
  }

  /**
   * The value of each of an entry's sizes.
   * @param {number[][]} axes for each input and axis, which size it is
   * @param {RunRequest['inputs']} inputs
   */
  #sizes(axes, inputs) {
    /** @type {number[]} */
    const sizes = [];
    axes.forEach((own, index) => own.forEach((size, axis) => {
      const given = inputs[index].shape[axis];
      if (size < 0 || (sizes[size] ??= given) === given) return;
      const names = this.#program.inputs;
      const wanted = `${sizes[size]}, as in "${names[axes.findIndex((each) => each.includes(size))]}"`;
      throw new Misfit(`Axis ${axis} of the input "${names[index]}" has size ${given}, but must be ${wanted}`);
    }));
    return sizes;
  }

  /**
   * Runs the first case whose assumptions hold.
   * @param {Entry[]} entries
   * @param {RunRequest['inputs']} inputs
   * @returns {ReturnType<Entry[1]>}
   */
  #runCases([[axes, run], ...others], inputs) {
    try {
      return run(inputs.map((input) => this.#place(input)), this.#sizes(axes, inputs));
    } catch (error) {
      if (!(error instanceof Misfit && others.length)) throw error;
      this.#arena.sweep();
      return this.#runCases(others, inputs);
    }
  }

  /** @param {number} length of a block that outlives every run */
  reserve(length) {
    const address = this.#arena.allocate(length);
    this.#arena.keep([address]);
    return address;
  }

  /**
   * @param {RunRequest} request
   * @param {(bytes: Uint8Array) => unknown} take gives what leaves the Worker for a result
   */
  run({ entry, inputs, outputs, parcel }, take = (bytes) => bytes.slice().buffer) {
    this.#threads.setRunning(true);
    this.#machine.clock.last = performance.now();
    try {
      /** @type {{ shape: number[], bytes?: unknown }[]} */
      const results = this.#runCases(this.#schedule[entry], inputs).map(([address, shape], index) => {
        const { dataType, slot } = outputs[index];
        const stored = { address, length: byteLength({ dataType, shape }), shape };
        if (slot === undefined) return { shape, bytes: take(this.#bytes(stored)) };
        this.release([slot]);
        this.#arena.keep([address]);
        this.#slots.set(slot, stored);
        return { shape };
      });
      return parcel ? [...results, { shape: [], bytes: parcel }] : results;
    } finally {
      this.#threads.setRunning(false);
      this.#arena.sweep();
    }
  }

  /** @param {Stored} stored */
  #bytes({ address, length }) {
    return this.#arena.bytes.subarray(address, address + length);
  }

  /** @param {number} slot */
  read(slot) {
    const stored = this.#slots.get(slot);
    if (!stored) throw new TypeError('A kept tensor has been disposed');
    return this.#bytes(stored).slice().buffer;
  }

  /** @param {(string | number)[]} slots */
  release(slots) {
    for (const slot of slots) {
      const stored = this.#slots.get(slot);
      if (stored) this.#arena.free(stored.address);
      this.#slots.delete(slot);
    }
  }

  stop() {
    this.#threads.stop();
  }

  /** The time of each call since this was last asked. */
  profile() {
    const laps = this.#machine.clock.laps.splice(0);
    const { calls } = this.#schedule;
    return calls?.map(([node, operator, kernel], call) => ({ node, operator, kernel, ...(laps[call] ?? UNUSED) }));
  }
}

/** @param {MessagePort} lead sends what a helper needs */
async function help(lead) {
  const { data } = await new Promise((resolve) => (lead.onmessage = resolve));
  (await Threads.start(data.module, data.memory, 0)).help(data.thread);
}

/**
 * Answers calls if this is a Worker of the model. Returns a way to serve a caller in its own thread.
 * @param {typeof Instance} Kind
 * @param {Program} program
 */
export function server(Kind, program) {
  /** @returns {Call} */
  const serve = () => {
    /** @type {any} */
    let instance;
    return async (method, argument) => {
      if (method === 'greet') return undefined;
      if (method === 'help') return help(argument);
      if (method !== 'start') return instance[method](argument);
      // The page never holds the memory, which would outlive the Workers until its next garbage collection.
      const { module, helpers, seed } = /** @type {StartRequest} */ (argument);
      const memory = createMemory(helpers.length > 0);
      helpers.forEach((helper, index) => helper.postMessage({ module, memory, thread: index + 1 }));
      instance = new Kind(program, await Threads.start(module, memory, helpers.length + 1), seed);
      return undefined;
    };
  };
  const node = builtIn('worker_threads');
  const [port, name] = node ? [node.parentPort, node.workerData] : [globalThis, Reflect.get(globalThis, 'name')];
  if (name === 'webnnc' && !globalThis.document) {
    const call = serve();
    port.onmessage = (/** @type {MessageEvent} */ { data: [method, argument] }) => call(method, argument).then(
      (result) => port.postMessage({ result }, [result].flat().map((each) => each?.bytes ?? each).filter(isBuffer)),
      (error) => {
        // Nobody waits for a helper's answer, so its failure must end the Worker.
        if (method === 'help') setTimeout(() => { throw error; });
        else port.postMessage({ error: { name: error.name, message: error.message } });
      },
    );
  }
  return serve;
}

/** @param {unknown} value */
const isBuffer = (value) => value instanceof ArrayBuffer;
