// The order of a model's work. An engine keeps the order of what it is handed, so this holds only what must wait.
import { watching } from './abort.js';

export class Queue {
  /** @type {Promise<unknown>} */
  #tail = Promise.resolve();
  /** The jobs that have not been handed to an engine yet. */
  #waiting = 0;
  #isClosed = false;

  /** Whether new work may go straight to an engine. */
  get isClear() {
    return !this.#waiting;
  }

  checkOpen() {
    if (this.#isClosed) throw new Error('The model has been disposed');
  }

  /**
   * Does something after all that is queued. Work that need not wait overtakes it.
   * @template T
   * @param {() => T | Promise<T>} work
   */
  append(work) {
    const done = this.#tail.then(work);
    this.#tail = done.then(() => {}, () => {});
    return done;
  }

  /**
   * Prepares a job and starts it, before any later one. Once it has started, the signal is its engine's concern.
   * @template T
   * @param {() => Promise<() => T | Promise<T>>} prepare answers with the function that starts the job
   * @param {AbortSignal} [signal]
   * @returns {Promise<T>}
   */
  inTurn(prepare, signal) {
    this.#waiting++;
    return new Promise((resolve, reject) => {
      const started = this.append(async () => {
        try {
          signal?.throwIfAborted();
          const start = await prepare();
          signal?.throwIfAborted();
          resolve(start());
        } finally {
          this.#waiting--;
        }
      });
      watching(started, signal, () => reject(signal?.reason)).catch(reject);
    });
  }

  /**
   * Does something after the runs that have been asked for.
   * @template T
   * @param {() => T | Promise<T>} work
   * @returns {Promise<T>}
   */
  async inOrder(work) {
    return this.isClear ? work() : this.inTurn(async () => work);
  }

  /** @param {() => void} finish is called once, after all that is queued */
  close(finish) {
    if (!this.#isClosed) this.append(finish);
    this.#isClosed = true;
  }
}
