// What answers the page's calls: in a Worker of the model, or where none may start, in the page itself.
import { builtIn } from '../host.js';
import { LinearMemory } from './memory.js';
import { Pacer } from './pacer.js';
import { Threads } from './threads.js';

/** @implements {Server} */
class LocalServer {
  /** @type {Promise<unknown>} A run may pause, and later calls wait for its end. */
  #tail = Promise.resolve();
  #pacer = new Pacer();
  /** @type {LinearMemory | undefined} The page never holds it, or it would outlive the Workers. */
  #memory;
  /** @type {any} */
  #instance;
  #model;
  onAlone = () => {};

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
        return void (this.#memory = new LinearMemory(argument, this.onAlone));
      case 'create':
        return this.#create(argument);
      case 'stop':
        return this.#memory?.threads.stop();
      default:
        return this.#instance[method](argument);
    }
  }

  /**
   * Starts afresh in the same memory, to be sent the weights.
   * @param {{ lengths: number[], seed?: number }} request
   */
  #create({ lengths, seed }) {
    const memory = /** @type {LinearMemory} */ (this.#memory);
    this.#instance = new this.#model.Instance(this.#model, { memory, pacer: this.#pacer, lengths, seed });
  }
}

/**
 * Nobody waits for a helper's answer, so its failure is left to end the Worker.
 * @param {MessagePort} lead sends each memory to work in
 */
function help(lead) {
  lead.onmessage = ({ data }) => new Threads(data.module, data.memory).help(data.thread);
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
  server.onAlone = () => port.postMessage({ isAlone: true });
  port.onmessage = (/** @type {MessageEvent} */ { data: [method, argument] }) => {
    if (method === 'abort') return server.abort(argument);
    if (method === 'help') return help(argument);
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
