// What answers the page's calls: in a Worker of the model, or where none may start, in the page itself.
import { builtIn } from '../host.js';
import { createMemory } from './arena.js';
import { Pacer } from './pacer.js';
import { Threads } from './threads.js';

/** @implements {Server} */
class LocalServer {
  /** @type {Promise<unknown>} A run may pause, and later calls wait for its end. */
  #tail = Promise.resolve();
  #pacer = new Pacer();
  /** @type {Threads | undefined} */
  #threads;
  /** @type {any} */
  #instance;
  #model;

  /** @param {WasmModel} model */
  constructor(model) {
    this.#model = model;
  }

  /** @type {Server['call']} */
  call(method, argument) {
    const answer = this.#tail.then(() => this.#answer(method, argument));
    this.#tail = answer.then(() => {}, () => {});
    return answer;
  }

  /** @type {Server['abort']} */
  abort(ticket) {
    this.#pacer.abort(ticket);
  }

  /**
   * @param {string} method
   * @param {any} argument
   */
  #answer(method, argument) {
    switch (method) {
      case 'greet':
        return undefined;
      case 'start':
        return this.#start(argument);
      case 'create':
        return this.#create(argument);
      case 'stop':
        return this.#threads?.stop();
      default:
        return this.#instance[method](argument);
    }
  }

  /**
   * The page never holds the memory, which would outlive the Workers until its next garbage collection.
   * @param {{ module: WebAssembly.Module, helpers: MessagePort[] }} request
   */
  async #start({ module, helpers }) {
    const memory = createMemory({ shared: helpers.length > 0 });
    helpers.forEach((helper, index) => helper.postMessage({ module, memory, thread: index + 1 }));
    this.#threads = await Threads.start(module, memory, helpers.length + 1);
  }

  /**
   * Starts afresh in the same memory, to be sent the weights.
   * @param {{ lengths: number[], seed?: number }} request
   */
  #create({ lengths, seed }) {
    const threads = /** @type {Threads} */ (this.#threads);
    this.#instance = new this.#model.Instance(this.#model, { threads, pacer: this.#pacer, lengths, seed });
  }
}

/** @param {MessagePort} lead sends what a helper needs */
async function help(lead) {
  const { data } = await new Promise((resolve) => (lead.onmessage = resolve));
  (await Threads.start(data.module, data.memory, 0)).help(data.thread);
}

/** @param {any} result */
function transferables(result) {
  const outputs = result?.outputs?.map((/** @type {{ bytes?: unknown }} */ { bytes }) => bytes) ?? [];
  return [result, result?.staging, ...outputs].filter((each) => each instanceof ArrayBuffer);
}

/**
 * @param {any} port to the page
 * @param {Server} server
 */
function listen(port, server) {
  port.onmessage = (/** @type {MessageEvent} */ { data: [method, argument] }) => {
    if (method === 'abort') return server.abort(argument);
    // Nobody waits for a helper's answer, so its failure must end the Worker.
    if (method === 'help') return help(argument).catch((error) => setTimeout(() => { throw error; }));
    return server.call(method, argument).then(
      (result) => port.postMessage({ result }, transferables(result)),
      (error) => port.postMessage({ error: { name: error.name, message: error.message } }),
    );
  };
}

/**
 * Answers calls if this is a Worker of the model. Returns a way to serve a caller in its own thread.
 * @param {WasmModel} model
 * @returns {() => Server}
 */
export function serve(model) {
  const node = builtIn('worker_threads');
  const name = node ? node.workerData : Reflect.get(globalThis, 'name');
  if (name === 'webnnc' && !globalThis.document) listen(node ? node.parentPort : globalThis, new LocalServer(model));
  return () => new LocalServer(model);
}
