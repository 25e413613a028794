// The way from the page to whatever runs the schedule: a Worker and its helpers, or the page's own thread.
import { watching } from '../abort.js';
import { builtIn } from '../host.js';
import { compileKernels } from './kernels.js';
import { Remote } from './remote.js';

/** More threads than this gain little, and on a phone they would include the slow cores. */
const MAX_THREADS = 8;

/**
 * @param {LoadOptions} options
 * @returns {Threading}
 */
function planThreads({ threads }) {
  const cores = globalThis.navigator?.hardwareConcurrency ?? builtIn('os')?.availableParallelism() ?? 1;
  const count = threads ?? Math.min(cores, MAX_THREADS);
  if (count === 1) return { count };
  if (globalThis.crossOriginIsolated === false) return { count: 1, reason: 'The page is not cross-origin isolated' };
  // WebKitGTK isolates a page and still shares no memory.
  return globalThis.SharedArrayBuffer ? { count } : { count: 1, reason: 'There is no SharedArrayBuffer here' };
}

export class Connection {
  /** @type {Remote[]} The one that runs the schedule, and then its helpers. */
  #workers = [];
  /** @type {Server | undefined} */
  #server;
  /** @type {Error | undefined} */
  #failure;
  #tickets = 0;
  /** @type {Promise<unknown> | undefined} The latest run, until it is answered. */
  running;
  /** @type {Threading} */
  threading = { count: 1 };
  /** @type {Kernels | undefined} */
  kernels;

  /** Whether a Worker runs the schedule, and is alive. */
  get isRemote() {
    return this.#server instanceof Remote;
  }

  /** @param {EngineSetting<WasmProgram>} setting */
  async open(setting) {
    const { count: threads } = Object.assign(this.threading, planThreads(setting.options));
    let kernels = compileKernels(setting, { sharesMemory: threads > 1 });
    kernels.catch(() => {});
    try {
      const script = /** @type {WorkerScript} */ (setting.backend.worker);
      while (this.#workers.length < threads) this.#workers.push(new Remote(script));
      const [lead] = this.#workers;
      await lead.call('greet');
      lead.onDeath = (error) => this.#end(error);
      lead.onAlone = () => this.#dismiss(this.#workers.slice(1), 'The system has refused shared memory');
      this.#server = lead;
    } catch (error) {
      // No Worker may start here, as under some policies, or from another origin.
      const { cause, message } = /** @type {Error} */ (error);
      this.#dismiss(this.#workers, `Runs hold the caller's thread, since no Worker starts: ${cause ?? message}`);
      this.#server = setting.program.createServer();
      if (threads > 1) kernels = compileKernels(setting, { sharesMemory: false });
    }
    const helpers = this.#workers.slice(1).map((helper) => this.#recruit(helper));
    this.kernels = await kernels;
    await this.call('start', { kernels: this.kernels, helpers, reservation: setting.program.reservation }, helpers);
  }

  /**
   * Goes on without some Workers.
   * @param {Remote[]} workers
   * @param {string} reason
   */
  #dismiss(workers, reason) {
    this.#workers = this.#workers.filter((worker) => !workers.includes(worker));
    Object.assign(this.threading, { count: this.#workers.length || 1, reason });
    workers.forEach((worker) => worker.end(new Error(reason)));
  }

  /**
   * Threads claim their work, so a helper that is late, or never starts, is not waited for.
   * @param {Remote} helper
   * @returns {MessagePort} the lead's way to it
   */
  #recruit(helper) {
    const { port1, port2 } = new MessageChannel();
    const enlist = () => {
      helper.onDeath = (error) => this.#end(error);
      helper.lend(port1);
    };
    helper.call('greet').then(enlist, ({ cause }) => {
      // The message that waits at an open port would hold the memory.
      port1.close();
      if (cause && !this.#failure) this.#dismiss([helper], `A helper did not start: ${cause}`);
    });
    return port2;
  }

  /** @type {Server['call']} */
  call(method, argument, transfer) {
    if (this.#failure) return Promise.reject(this.#failure);
    return /** @type {Server} */ (this.#server).call(method, argument, transfer);
  }

  /**
   * A call that runs the schedule. If the signal stops it, it rejects with the signal's reason.
   * @param {string} method
   * @param {object} request
   * @param {{ transfer?: Transferable[], signal?: AbortSignal }} options
   */
  run(method, request, { transfer, signal }) {
    const ticket = signal && ++this.#tickets;
    const answer = this.call(method, { ...request, ticket }, transfer);
    const forget = () => {
      if (this.running === running) this.running = undefined;
    };
    const running = answer.then(forget, forget);
    this.running = running;
    if (!ticket) return answer;
    return watching(answer, signal, () => this.#server?.abort(ticket)).catch((error) => {
      signal.throwIfAborted();
      throw error;
    });
  }

  /** @param {Error} error */
  #end(error) {
    const failure = (this.#failure ??= error);
    this.#server = undefined;
    this.#workers.forEach((worker) => worker.end(failure));
  }

  async close() {
    // It is answered after the runs that have started.
    if (this.#server) await this.call('stop').catch(() => {});
    this.#end(new Error('The model has been disposed'));
  }
}
