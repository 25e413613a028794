// A model on WebAssembly, as the page sees it: weights to pass on, and runs to ask for.
import { ARRAYS, bytesOf } from '../arrays.js';
import { isState, portsAt } from '../ports.js';
import { PIECE_BYTES } from '../weights/sources.js';
import { Connection } from './connection.js';
import { Spares } from './spares.js';
import { Twin } from './twin.js';

/** This many pieces of the weights may be on their way to the Worker. */
const PIECES_IN_FLIGHT = 4;

/** A larger input goes in pieces of this size, so that the Worker copies one while the page copies the next. */
const UPLOAD_BYTES = 2 ** 20;

/**
 * Copies the inputs' elements into one buffer, to be transferred.
 * @param {(Descriptor & { data?: NumberArray })[]} inputs
 * @param {ArrayBuffer} [spare] an earlier run's, since touching fresh memory costs more than the copy
 */
export function stageInputs(inputs, spare) {
  const length = inputs.reduce((total, { data }) => total + (data?.byteLength ?? 0), 0);
  const staging = spare && spare.byteLength >= length ? spare : new ArrayBuffer(length);
  let end = 0;
  /** @type {WasmInput[]} */
  const staged = inputs.map(({ dataType, shape, data }) => {
    if (!data) return { dataType, shape };
    const bytes = new Uint8Array(staging, end, data.byteLength);
    bytes.set(bytesOf(data));
    end += bytes.length;
    return { dataType, shape, bytes };
  });
  return { staging, staged };
}

/** @implements {Engine} */
export class WasmEngine {
  backend = /** @type {const} */ ('wasm');
  connection = new Connection();
  threading = this.connection.threading;
  /** It starts anywhere, so that another model's kept tensor does not pass for one of ours. */
  #firstSlot = Math.floor(Math.random() * 2 ** 52);
  #nextSlot = this.#firstSlot;
  /** @type {Slot[]} A cache is dozens of tensors, and one message releases them all. */
  #released = [];
  /** @type {ArrayBuffer | undefined} */
  #spareStaging;
  /** @type {ArrayBuffer[]} */
  #spareUploads = [];
  #spareResults = new Spares();
  /** @type {Twin | undefined} */
  #twin;
  #setting;
  #outputs;

  /** @param {EngineSetting<WasmProgram>} setting */
  constructor(setting) {
    this.#setting = setting;
    this.#outputs = portsAt(setting.definition, 'outputs', {});
  }

  connect() {
    return this.connection.open(this.#setting);
  }

  /** @param {WeightSource} source */
  async load(source) {
    const { definition, options, program } = this.#setting;
    // A twin would draw random numbers of its own.
    const hasTwin = program.mayHaveTwin && this.connection.isRemote && options.seed === undefined;
    this.#twin = hasTwin ? new Twin(this.#setting, this.connection) : undefined;
    const created = this.connection.call('create', { lengths: definition.weightLengths, seed: options.seed });
    created.catch(() => {});
    /** @type {Promise<ArrayBuffer>[]} The Worker gives each piece's buffer back. */
    const inFlight = [];
    while (source.remaining) {
      const returned = inFlight.length === PIECES_IN_FLIGHT ? await inFlight.shift() : undefined;
      const buffer = returned ?? new ArrayBuffer(PIECE_BYTES);
      const piece = new Uint8Array(buffer, 0, Math.min(PIECE_BYTES, source.remaining));
      await source.read(piece);
      this.#twin?.receive(piece);
      const received = this.connection.call('receive', piece, [buffer]);
      received.catch(() => {});
      inFlight.push(received);
    }
    await Promise.all([created, ...inFlight]);
  }

  /** @type {NonNullable<Engine['holds']>} */
  holds({ slot = -1 }) {
    return slot >= this.#firstSlot && slot < this.#nextSlot;
  }

  /**
   * A Worker hears no signal during a run that has none, so a run that may be aborted waits for it in the page.
   * @type {Engine['isReady']}
   */
  isReady({ signal }) {
    return !signal || !this.connection.running;
  }

  /** @type {Engine['prepare']} */
  async prepare(run) {
    if (run.signal) await this.connection.running;
    return () => this.run(run);
  }

  /**
   * Sends a large input ahead, to a slot of its own.
   * @param {Descriptor & { data?: NumberArray }} input
   * @returns {{ slot: number, arrival: Promise<unknown> } | undefined}
   */
  #upload({ shape, data }) {
    if (!data || data.byteLength <= UPLOAD_BYTES) return undefined;
    const bytes = bytesOf(data);
    const slot = this.#nextSlot++;
    const returns = [];
    for (let start = 0; start < bytes.length; start += UPLOAD_BYTES) {
      const part = bytes.subarray(start, start + UPLOAD_BYTES);
      const buffer = this.#spareUploads.pop() ?? new ArrayBuffer(UPLOAD_BYTES);
      const piece = new Uint8Array(buffer, 0, part.length);
      piece.set(part);
      const sent = this.connection.call('upload', { slot, shape, length: bytes.length, start, piece }, [buffer]);
      returns.push(sent.then((returned) => this.#spareUploads.push(returned)));
    }
    return { slot, arrival: Promise.all(returns) };
  }

  /**
   * @param {WasmRun & { staging: ArrayBuffer }} request
   * @param {AbortSignal} [signal]
   * @returns {Promise<WasmAnswer>}
   */
  async #send(request, signal) {
    const spares = this.#spareResults.take();
    const transfer = [request.staging, ...spares.filter((spare) => spare !== undefined)];
    const running = this.connection.run('run', { ...request, spares }, { transfer, signal });
    if (this.connection.isRemote) this.#spareResults.replenish();
    const answer = await running;
    this.#spareResults.observe(answer);
    return answer;
  }

  /** @type {Engine['run']} */
  async run({ inputs, carried, keep, signal }) {
    const { state } = this.#setting.definition;
    this.#sendReleases();
    const given = [...inputs, ...(carried?.tensors ?? [])];
    const uploads = given.map((input) => this.#upload(input));
    const others = given.map((input, index) => (uploads[index] ? { ...input, data: undefined } : input));
    const { staging, staged } = stageInputs(others, this.#spareStaging);
    this.#spareStaging = undefined;
    inputs.forEach(({ name, kept }, index) => {
      staged[index].slot = kept?.slot ?? (isState(state, 'inputs', name) ? name : undefined);
    });
    uploads.forEach((upload, index) => upload && (staged[index].slot = upload.slot));
    const outputs = this.#outputs.map(({ name, dataType }) => {
      const fed = state.find(({ output }) => output === name)?.input;
      return { dataType, slot: fed ?? (keep.includes(name) ? this.#nextSlot++ : undefined) };
    });

    /** @type {WasmRun & { staging: ArrayBuffer }} */
    const request = { entry: carried ? 'rest' : 'cases', part: carried?.part, inputs: staged, outputs, staging };
    const inWorker = () => this.#send(request, signal);
    const usesSlots = [...staged, ...outputs].some(({ slot }) => slot !== undefined);
    const twin = usesSlots || signal || carried || !this.connection.isRemote ? undefined : this.#twin;
    const running = twin ? twin.run(request, inWorker) : inWorker();
    this.#release(uploads.flatMap((upload) => upload?.slot ?? []));
    const [answer] = await Promise.all([running, ...uploads.map((upload) => upload?.arrival)]);
    this.#spareStaging = answer.staging;

    /** @type {[string, Results[string]][]} */
    const results = [];
    this.#outputs.forEach(({ name, dataType }, index) => {
      const { shape, bytes } = answer.outputs[index];
      const { slot } = outputs[index];
      if (bytes) results.push([name, { data: new ARRAYS[dataType](bytes), shape, dataType }]);
      else if (typeof slot === 'number') results.push([name, this.#keptTensor(slot, { dataType, shape })]);
    });
    return Object.fromEntries(results);
  }

  /**
   * A result that stays in the Worker's memory, to be an input again.
   * @param {number} slot
   * @param {Descriptor} descriptor
   * @returns {KeptTensor}
   */
  #keptTensor(slot, { dataType, shape }) {
    const { queue } = this.#setting;
    const readBytes = () => {
      this.#sendReleases();
      return this.connection.call('read', slot);
    };
    return {
      slot,
      shape,
      dataType,
      read: async () => new ARRAYS[dataType](await queue.inOrder(readBytes)),
      dispose: () => void queue.inOrder(() => this.#release([slot])),
    };
  }

  /** @param {Slot[]} slots */
  #release(slots) {
    if (slots.length && !this.#released.length) queueMicrotask(() => this.#sendReleases());
    this.#released.push(...slots);
  }

  #sendReleases() {
    // It fails only if the Worker has ended, and then that holds nothing.
    if (this.#released.length) this.connection.call('release', this.#released.splice(0)).catch(() => {});
  }

  async resize() {
    this.reset();
  }

  reset() {
    this.#release(this.#setting.definition.state.map(({ input }) => input));
  }

  profile() {
    return this.connection.call('profile');
  }

  dispose() {
    this.#twin = undefined;
    this.connection.close();
  }
}
