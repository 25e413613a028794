// A Worker of the model, as the page sees it. It answers calls in order.
import { builtIn } from '../host.js';

/**
 * A bundler may copy the script under a package.json that makes it CommonJS. As data, it is always a module.
 * @param {URL} url
 */
function asModule(url) {
  if (url.protocol !== 'file:') return url;
  return new (builtIn('url').URL)(`data:text/javascript;base64,${builtIn('fs').readFileSync(url, 'base64')}`);
}

export class Remote {
  /** @type {{ resolve(result: unknown): void, reject(error: Error): void }[]} */
  #pending = [];
  /** @type {Error | undefined} */
  #failure;
  #worker;
  onDeath = (/** @type {Error} */ error) => this.end(error);
  onAlone = () => {};

  /** @param {WorkerScript} script */
  constructor({ url, spawn }) {
    const node = builtIn('worker_threads');
    const worker = node ? new node.Worker(asModule(url), { execArgv: [], workerData: 'webnnc' }) : spawn();
    this.#worker = worker;
    const die = (/** @type {{ message?: string }} */ { message }) => {
      const cause = message || 'its script is blocked or missing';
      if (this.#failure) return;
      this.onDeath(new Error(`A Worker of the model died (${cause}): load the model again`, { cause }));
    };
    if (node) {
      worker.on('message', (/** @type {any} */ answer) => this.#settle(answer));
      worker.on('error', die);
      worker.on('exit', () => die({ message: 'it was ended' }));
      return;
    }
    worker.onmessage = (/** @type {MessageEvent} */ event) => this.#settle(event.data);
    worker.onerror = (/** @type {ErrorEvent} */ event) => {
      // The runs report it. A Worker that is ended while it loads fails too, which is no error of the page's.
      event.preventDefault();
      die(event);
    };
  }

  /** @param {{ result?: unknown, error?: { name: string, message: string }, isAlone?: true }} answer */
  #settle({ result, error, isAlone }) {
    if (isAlone) return this.onAlone();
    const call = this.#pending.shift();
    // A finished script may exit.
    if (!this.#pending.length) this.#worker.unref?.();
    if (error) call?.reject(new (Reflect.get(globalThis, error.name) ?? Error)(error.message));
    else call?.resolve(result);
  }

  /** @type {Server['call']} */
  call(method, argument, transfer = []) {
    if (this.#failure) return Promise.reject(this.#failure);
    return new Promise((resolve, reject) => {
      this.#worker.postMessage([method, argument], transfer);
      this.#worker.ref?.();
      this.#pending.push({ resolve, reject });
    });
  }

  /** @type {Server['abort']} */
  abort(ticket) {
    this.#worker.postMessage(['abort', ticket]);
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
