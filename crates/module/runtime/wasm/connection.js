// The way from the page to whatever runs the schedule: a Worker and its helpers, or the page's own thread.
import { watching } from '../abort.js';
import { builtIn } from '../host.js';
import { compileKernels } from './kernels.js';
import { Remote } from './remote.js';

/** More threads than this gain little, and on a phone they would include the slow cores. */
const MAX_THREADS = 8;

/** @param {LoadOptions} options */
function threadCount({ threads }) {
  // WebKitGTK isolates a page and still shares no memory.
  const canShare = globalThis.SharedArrayBuffer && (globalThis.crossOriginIsolated || builtIn('os'));
  if (!canShare) return 1;
  const cores = globalThis.navigator?.hardwareConcurrency ?? builtIn('os')?.availableParallelism() ?? 1;
  return threads ?? Math.min(cores, MAX_THREADS);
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

  /** @param {EngineSetting<WasmProgram>} setting */
  async open(setting) {
    const threads = threadCount(setting.options);
    let kernels = compileKernels(setting, { sharesMemory: threads > 1 });
    kernels.catch(() => {});
    try {
      const script = /** @type {WorkerScript} */ (setting.backend.worker);
      while (this.#workers.length < threads) this.#workers.push(new Remote(script));
      const [lead] = this.#workers;
      await lead.call('greet');
      lead.onDeath = (error) => this.#end(error);
      this.#server = lead;
    } catch (error) {
      // No Worker may start here, as under some policies, or from another origin.
      this.#workers.splice(0).forEach((worker) => worker.end(/** @type {Error} */ (error)));
      this.#server = setting.program.createServer();
      if (threads > 1) kernels = compileKernels(setting, { sharesMemory: false });
    }
    const helpers = this.#workers.slice(1).map((helper) => this.#recruit(helper));
    await this.call('start', { module: await kernels, helpers }, helpers);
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
    // The message that waits at an open port would hold the memory.
    helper.call('greet').then(enlist, () => port1.close());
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
