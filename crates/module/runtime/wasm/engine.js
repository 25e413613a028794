// A model on WebAssembly, as the page sees it: Workers to start, weights to pass on, and runs to ask for.
import { ARRAYS } from '../arrays.js';
import { cannot, fetchFile, refusal, retrying } from '../files.js';
import { builtIn } from '../host.js';

/** Weights go to the Worker in pieces of this size, and this many may be on their way. */
const [PIECE_BYTES, PIECES] = [2 ** 20, 4];

/** More threads than this gain little, and on a phone they would include the slow cores. */
const MAX_THREADS = 8;

/** A module whose one function has a relaxed multiply-add. */
const RELAXED_PROBE = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 4, 1, 96, 0, 0, 3, 2, 1, 0, 10, 9, 1, 7, 0, 0, 253, 133, 2, 26, 11,
];

/**
 * @param {WasmDefinition} files
 * @param {boolean} isShared
 * @param {AbortSignal} [signal]
 */
async function compileKernels({ plain, relaxed, sharingFlag }, isShared, signal) {
  if (!globalThis.WebAssembly) throw refusal(new Error('There is no WebAssembly here'));
  const url = WebAssembly.validate(new Uint8Array(RELAXED_PROBE)) ? relaxed : plain;
  const download = async () => new Uint8Array(await (await fetchFile(url, { signal })).arrayBuffer());
  const bytes = await retrying(download, signal).catch((cause) => {
    signal?.throwIfAborted();
    throw cannot(`load the kernels in ${url}`, cause);
  });
  if (isShared) bytes[sharingFlag] |= 2;
  return WebAssembly.compile(bytes).catch((cause) => {
    const isBlocked = /Content.Security|CSP|unsafe-eval/i.test(cause.message);
    const advice = isBlocked ? "add 'wasm-unsafe-eval' to script-src in the Content-Security-Policy" : cause.message;
    throw cannot(`compile the kernels in ${url}`, cause, advice);
  });
}

/** A Worker that answers calls in order. */
class Remote {
  /** @type {PromiseWithResolvers<any>[]} */
  #pending = [];
  /** @type {Error | undefined} */
  #failure;
  #worker;
  onDeath = (/** @type {Error} */ error) => this.end(error);

  /** @param {WasmDefinition} files */
  constructor({ script, spawn }) {
    const node = builtIn('worker_threads');
    const worker = (this.#worker = node ? new node.Worker(script, { execArgv: [], workerData: 'webnnc' }) : spawn());
    const answer = (/** @type {any} */ { result, error }) => {
      const call = this.#pending.shift();
      // A finished script may exit.
      if (!this.#pending.length) worker.unref?.();
      if (error) call?.reject(new (Reflect.get(globalThis, error.name) ?? Error)(error.message));
      else call?.resolve(result);
    };
    const die = (/** @type {any} */ cause) =>
      this.onDeath(new Error(`A Worker of the model died (${cause?.message}): load the model again`));
    if (node) {
      worker.on('message', answer).on('error', die).on('exit', () => die({ message: 'it was ended' }));
      return;
    }
    worker.onmessage = (/** @type {MessageEvent} */ event) => answer(event.data);
    worker.onerror = (/** @type {ErrorEvent} */ event) => {
      // The runs report it. A Worker that is ended while it loads fails too, which is no error of the page's.
      event.preventDefault();
      die(event);
    };
  }

  /** @type {Call} */
  call(method, argument, transfer = []) {
    if (this.#failure) return Promise.reject(this.#failure);
    return new Promise((resolve, reject) => {
      this.#worker.postMessage([method, argument], transfer);
      this.#worker.ref?.();
      this.#pending.push(/** @type {any} */ ({ resolve, reject }));
    });
  }

  /** @param {MessagePort} lead makes it a helper, whose answer nobody waits for */
  lend(lead) {
    this.#worker.postMessage(['help', lead], [lead]);
    this.#worker.unref?.();
  }

  /** @param {Error} failure */
  end(failure) {
    this.#failure ??= failure;
    this.#worker.terminate();
    this.#pending.splice(0).forEach(({ reject }) => reject(failure));
  }
}

export class WasmEngine {
  /** @type {Remote[]} The one that runs the schedule, and then its helpers. */
  #workers = [];
  /** @type {Call | undefined} */
  #serve;
  /** @type {Error | undefined} */
  #failure;
  /** It starts anywhere, so that another model's kept tensor does not pass for one of ours. */
  #slots = Math.floor(Math.random() * 2 ** 52);
  /** @type {(string | number)[]} A cache is dozens of tensors, and one message releases them all. */
  #released = [];
  /** @type {ArrayBuffer | undefined} */
  #spareParcel;
  #definition;
  #options;
  #inOrder;
  #outputs;

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   * @param {(work: () => unknown) => Promise<any>} inOrder waits for the runs that have not come here yet
   */
  constructor(definition, options, inOrder) {
    this.#inOrder = inOrder;
    this.#definition = definition;
    this.#options = options;
    this.#outputs = definition.outputs(definition.dims.map(() => NaN));
  }

  /**
   * @param {import('../weights.js').Download} download
   * @param {(copy: WeightSource) => Promise<unknown>} [readFirst] reads the first weights, for WebNN's part
   */
  async start(download, readFirst) {
    const started = this.#startMachine();
    started.catch(() => {});
    /** @type {Promise<ArrayBuffer>[]} */
    const returned = [];
    const send = (/** @type {Uint8Array<ArrayBuffer>} */ piece) => {
      returned.push(started.then(() => this.#call('receive', piece, [piece.buffer])));
      returned.at(-1)?.catch(() => {});
    };
    await readFirst?.({
      async read(target) {
        await download.read(target);
        send(target.slice());
      },
    });
    await Promise.all(returned.splice(0));
    while (download.remaining) {
      const buffer = returned.length < PIECES ? new ArrayBuffer(PIECE_BYTES) : await returned.shift();
      const piece = new Uint8Array(/** @type {ArrayBuffer} */ (buffer), 0, Math.min(PIECE_BYTES, download.remaining));
      await download.read(piece);
      send(piece);
    }
    await Promise.all([started, ...returned]);
  }

  #threadCount() {
    const cores = globalThis.navigator?.hardwareConcurrency ?? builtIn('os')?.availableParallelism() ?? 1;
    const { threads = Math.min(cores, MAX_THREADS) } = this.#options;
    if (!Number.isInteger(threads) || threads < 1) throw new RangeError(`threads must be at least 1, not ${threads}`);
    // WebKitGTK isolates a page and still shares no memory.
    const canShare = globalThis.SharedArrayBuffer && (globalThis.crossOriginIsolated || builtIn('os'));
    return canShare ? threads : 1;
  }

  async #startMachine() {
    const [files, { seed, signal }] = [/** @type {WasmDefinition} */ (this.#definition.wasm), this.#options];
    const threads = this.#threadCount();
    let kernels = compileKernels(files, threads > 1, signal);
    kernels.catch(() => {});
    try {
      while (this.#workers.length < threads) this.#workers.push(new Remote(files));
      const [lead] = this.#workers;
      await lead.call('greet');
      lead.onDeath = this.#end;
      this.#serve = (...given) => lead.call(...given);
    } catch (error) {
      if (this.#failure) throw error;
      // No Worker may start here, as under some policies, or from another origin.
      this.#workers.splice(0).forEach((worker) => worker.end(/** @type {Error} */ (error)));
      this.#serve = (await files.load()).serve();
      if (threads > 1) kernels = compileKernels(files, false, signal);
    }
    const helpers = this.#workers.slice(1).map((helper) => {
      const { port1, port2 } = new MessageChannel();
      // Threads claim their work, so a helper that is late, or never starts, is not waited for.
      // Its port must then be closed, since the message that waits there holds the memory.
      helper.call('greet').then(() => {
        helper.onDeath = this.#end;
        helper.lend(port1);
      }, () => port1.close());
      return port2;
    });
    await this.#call('start', { module: await kernels, helpers, seed }, helpers);
  }

  /** @type {Call} */
  #call(method, argument, transfer) {
    if (this.#failure) return Promise.reject(this.#failure);
    this.#sendReleases();
    return /** @type {Call} */ (this.#serve)(method, argument, transfer);
  }

  #end = (/** @type {Error} */ error) => {
    const failure = (this.#failure ??= error);
    this.#serve = undefined;
    this.#workers.forEach((worker) => worker.end(failure));
  };

  /**
   * @param {Feeds} feeds
   * @param {RunOptions} options
   * @param {Results[string][]} [computed] the results of WebNN's part
   * @returns {Promise<Results>}
   */
  async run(feeds, { keep = [] }, computed) {
    const { state } = this.#definition;
    /** @type {Partial<Feed>[]} */
    const given = [...feeds.inputs, ...(computed ?? [])];
    const [parcel, copies] = this.#parcel(given.map(({ data }) => data));
    const inputs = given.map((input, index) => ({
      dataType: input.dataType,
      shape: input.shape,
      bytes: copies[index],
      slot: input.slot ?? (state.some(([, name]) => name === input.name) ? input.name : undefined),
    }));
    const slotOf = (/** @type {string} */ name) =>
      state.find(([output]) => output === name)?.[1] ?? (keep.includes(name) ? this.#slots++ : undefined);
    const outputs = this.#outputs.map(({ name, dataType }) => ({ dataType, slot: slotOf(name) }));
    /** @type {{ shape: number[], bytes: ArrayBuffer }[]} */
    const results = await this.#call('run', { entry: computed ? 'rest' : 'cases', inputs, outputs, parcel }, [parcel]);
    this.#spareParcel = results[outputs.length].bytes;
    return Object.fromEntries(this.#outputs.flatMap(/** @returns {[string, any][]} */ ({ name, dataType }, index) => {
      const [{ shape, bytes }, { slot }] = [results[index], outputs[index]];
      if (slot === undefined) return [[name, { data: new ARRAYS[dataType](bytes), shape, dataType }]];
      return typeof slot === 'number' ? [[name, this.#keptTensor(slot, dataType, shape)]] : [];
    }));
  }

  /**
   * Copies arrays into one buffer. The Worker gives it back, since touching fresh memory costs more than the copy.
   * @param {(NumberArray | undefined)[]} arrays
   * @returns {[ArrayBuffer, (Uint8Array | undefined)[]]}
   */
  #parcel(arrays) {
    const length = arrays.reduce((total, array) => total + (array?.byteLength ?? 0), 0);
    const isRoomy = this.#spareParcel && this.#spareParcel.byteLength >= length;
    const parcel = isRoomy ? /** @type {ArrayBuffer} */ (this.#spareParcel) : new ArrayBuffer(length);
    this.#spareParcel = undefined;
    let end = 0;
    return [parcel, arrays.map((array) => {
      if (!array) return undefined;
      const copy = new Uint8Array(parcel, end, array.byteLength);
      copy.set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
      end += copy.length;
      return copy;
    })];
  }

  /**
   * Starts a generator's call.
   * @param {Feeds} feeds
   * @param {WasmSteps | undefined} steps
   */
  begin(feeds, steps) {
    const [parcel, copies] = this.#parcel(feeds.inputs.map(({ data }) => data));
    const inputs = feeds.inputs.map(({ dataType, shape }, index) => ({ dataType, shape, bytes: copies[index] }));
    return this.#call('begin', { ...steps, inputs }, [parcel]);
  }

  /** @param {StepRequest} request */
  step(request) {
    return this.#call('step', request);
  }

  /**
   * A result that stays in the Worker's memory, to be an input again.
   * @param {number} slot
   * @param {DataType} dataType
   * @param {number[]} shape
   */
  #keptTensor(slot, dataType, shape) {
    const read = async () => new ARRAYS[dataType](await this.#inOrder(() => this.#call('read', slot)));
    return { slot, shape, dataType, read, dispose: () => void this.#inOrder(() => this.#release([slot])) };
  }

  /** @param {(string | number)[]} slots */
  #release(slots) {
    if (!this.#released.length) queueMicrotask(() => this.#sendReleases());
    this.#released.push(...slots);
  }

  #sendReleases() {
    // It fails only if the Worker has ended, and then that holds nothing.
    if (this.#released.length) this.#call('release', this.#released.splice(0)).catch(() => {});
  }

  reset() {
    this.#release(this.#definition.state.map(([, input]) => input));
  }

  profile() {
    return this.#call('profile');
  }

  async dispose() {
    // It is answered after the runs that have started.
    if (this.#serve) await this.#call('stop').catch(() => {});
    this.#end(new Error('The model has been disposed'));
  }
}
