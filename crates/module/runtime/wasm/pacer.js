// Letting a run be stopped. A thread hears of an abort only between tasks, so a run that has a signal pauses.
import { nextTask } from '../host.js';

/** The longest that such a run goes on without a pause, in milliseconds, unless one kernel takes longer. */
const SLICE_MS = 25;

export class Pacer {
  /** @type {number | undefined} That of the run in progress, if it has a signal. */
  #ticket;
  /** @type {number | undefined} */
  #abortedTicket;
  /** It carries over from run to run, so that many short ones also let the thread's timers fire. */
  #nextPause = 0;

  isPauseDue() {
    return this.#ticket !== undefined && performance.now() >= this.#nextPause;
  }

  /** @param {number} ticket */
  abort(ticket) {
    this.#abortedTicket = ticket;
  }

  /**
   * @template T
   * @param {Iterator<void, T>} work yields whenever a pause is due
   * @param {number | undefined} ticket
   */
  async drive(work, ticket) {
    this.#ticket = ticket;
    for (;;) {
      if (ticket !== undefined && ticket === this.#abortedTicket) throw new Error('The run was aborted');
      const step = work.next();
      if (step.done) return step.value;
      await nextTask();
      this.#nextPause = performance.now() + SLICE_MS;
    }
  }
}
