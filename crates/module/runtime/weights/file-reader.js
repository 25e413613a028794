// One pass over one weight file, which checks its length and its checksum.
import { Permanent, bodyReader, fetchFile, retrying } from '../files.js';
import { CacheEntry } from './cache.js';
import { Checksum } from './checksum.js';
import { PIECE_BYTES } from './sources.js';

/** Bytes that have been handed on were wrong, and another copy of the file may be right. */
export class Damaged extends Permanent {}

export class WeightFileReader {
  /** @type {Promise<BodyReader> | undefined} */
  #body;
  /** How far the current response has been read. After a dropped connection, that is less than `delivered`. */
  #position = 0;
  #checksum = new Checksum();
  #isFromCache = false;
  #hasLookedInCache = false;
  #file;
  #cacheEntry;
  #signal;
  delivered = 0;

  /**
   * @param {LocatedFile} file
   * @param {{ cache?: string | boolean, signal: AbortSignal }} options
   */
  constructor(file, { cache, signal }) {
    this.#file = file;
    this.#cacheEntry = cache ? new CacheEntry(cache === true ? 'webnnc' : cache, file.url) : undefined;
    this.#signal = signal;
  }

  /** Keeps a part of the file out of the cache. */
  abandon() {
    this.#cacheEntry?.discard();
  }

  get file() {
    return this.#file;
  }

  get remaining() {
    return this.#file.length - this.delivered;
  }

  open() {
    if (!this.#body) {
      this.#body = this.#respond().then(bodyReader);
      // A failure is reported when its turn comes.
      this.#body.catch(() => {});
    }
    return this.#body;
  }

  async #respond() {
    const { url, distrustsCacheApi, distrustsHttpCache } = this.#file;
    if (this.#cacheEntry && !this.#hasLookedInCache && !distrustsCacheApi) {
      const hit = await this.#cacheEntry.match();
      this.#isFromCache = Boolean(hit);
      if (hit) return hit;
    }
    this.#hasLookedInCache = true;
    return fetchFile(url, { signal: this.#signal, cache: distrustsHttpCache ? 'reload' : undefined });
  }

  /**
   * Copies the next bytes to the start of `target`, and says how many. The last come only if the file is right.
   * @param {Uint8Array} target
   * @param {{ buffer: ArrayBuffer }} spare is read into, since a failed read does not give a buffer back
   */
  async read(target, spare) {
    const attempt = () => this.#nextPart(target.length, spare).catch((error) => this.#recover(error));
    const part = await retrying(attempt, this.#signal);
    target.set(part);
    this.#checksum.update(part);
    if (this.#cacheEntry && !this.#isFromCache) {
      if (!this.delivered) await this.#cacheEntry.startWriting();
      await this.#cacheEntry.write(part);
    }
    this.delivered += part.length;
    if (!this.remaining) await this.#verify();
    return part.length;
  }

  /**
   * @param {number} most
   * @param {{ buffer: ArrayBuffer }} spare
   */
  async #nextPart(most, spare) {
    const read = await this.open();
    const { length } = this.#file;
    for (;;) {
      if (!spare.buffer.byteLength) spare.buffer = new ArrayBuffer(PIECE_BYTES);
      const toSkip = this.delivered - this.#position;
      const wanted = Math.min(toSkip || Math.min(most, this.remaining), PIECE_BYTES);
      const part = await read(new Uint8Array(spare.buffer, 0, wanted));
      if (!part.length) throw new Permanent(`it ends after ${this.#position} of ${length} bytes`);
      spare.buffer = part.buffer;
      this.#position += part.length;
      if (toSkip) continue;
      const hasMore = this.#position === length && (await read(new Uint8Array(1))).length;
      if (hasMore) throw new Permanent(`it is longer than ${length} bytes`);
      return part;
    }
  }

  /**
   * Makes the next attempt ask the server afresh, and go on from the bytes that have been delivered.
   * @param {unknown} error
   * @returns {Promise<never>}
   */
  async #recover(error) {
    if (this.#isFromCache) return this.#reject();
    this.#body = undefined;
    this.#position = 0;
    this.#file.distrustsHttpCache = true;
    throw error;
  }

  async #verify() {
    if (this.#checksum.digest() !== this.#file.checksum) await this.#reject();
    await this.#cacheEntry?.commit();
    this.#file.distrustsCacheApi = false;
    this.#file.wasDamaged = false;
  }

  /**
   * A cache's copy is dropped, and the server's is asked for once more.
   * @returns {Promise<never>}
   */
  async #reject() {
    const file = this.#file;
    const isFinal = !this.#isFromCache && file.wasDamaged;
    if (this.#isFromCache) {
      file.distrustsCacheApi = true;
      await this.#cacheEntry?.evict();
    } else {
      file.wasDamaged = true;
      file.distrustsHttpCache = true;
    }
    throw new (isFinal ? Permanent : Damaged)('its checksum is wrong, so it is damaged. Upload it again');
  }
}
