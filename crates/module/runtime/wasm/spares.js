// Memory for large results, made ready in the page while the Worker computes.
//
// The first write to each fresh page of memory costs several times as much as copying it. A loop over frames would
// otherwise wait for that on every run.

const PAGE = 4096;

/** Smaller results come from memory that is in use already, and larger ones would hold the page up. */
const LEAST_BYTES = 2 ** 18;
const MOST_BYTES = 2 ** 25;

export class Spares {
  /** @type {number[]} Those of the last run's results. */
  #lengths = [];
  #isSteady = false;
  /** @type {(ArrayBuffer | undefined)[]} */
  #buffers = [];

  /** A buffer for each result that is likely to fit one. */
  take() {
    return this.#buffers.splice(0);
  }

  /** Comes once a run has been sent off, for the run after it. */
  replenish() {
    let room = this.#isSteady ? MOST_BYTES : 0;
    this.#buffers = this.#lengths.map((length) => {
      if (length < LEAST_BYTES || length > room) return undefined;
      room -= length;
      const bytes = new Uint8Array(length);
      for (let at = 0; at < length; at += PAGE) bytes[at] = 1;
      return bytes.buffer;
    });
  }

  /** @param {WasmAnswer} answer */
  observe({ outputs }) {
    const lengths = outputs.map(({ bytes }) => bytes?.byteLength ?? 0);
    this.#isSteady = lengths.every((length, index) => length === this.#lengths[index]);
    this.#lengths = lengths;
  }
}
