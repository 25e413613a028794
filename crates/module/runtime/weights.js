// Streaming the weights, so that each reaches its back end while later ones are still arriving.
import { crc32, reader } from './bytes.js';
import { Permanent, fetchFile, retrying } from './files.js';

/** A file is asked for once it starts within this many bytes. Browsers buffer what is not read yet. */
const LOOK_AHEAD = 8e6;

/** One weight file. After a dropped connection it goes on from where it was. */
class Shard {
  /** @type {Promise<ReturnType<typeof reader>> | undefined} */
  #opened;
  /** @type {RequestCache | undefined} After a failure, the browser's own copy may be what is wrong. */
  #httpCache;

  /**
   * @param {Definition['shards'][number]} shard
   * @param {LoadOptions} options
   * @param {() => void} onProgress
   */
  constructor([name, length, checksum, url], options, onProgress) {
    const base = options.baseUrl && new URL(options.baseUrl, globalThis.location?.href ?? url);
    if (base && !base.pathname.endsWith('/')) base.pathname += '/';
    this.url = base ? new URL(name, base) : url;
    this.length = length;
    this.checksum = checksum;
    this.options = options;
    this.onProgress = onProgress;
    this.consumed = 0;
    this.received = 0;
  }

  open() {
    if (!this.#opened) {
      const { cache, integrity } = this.options;
      this.#opened = (cache || integrity ? this.#checked() : this.#fetch()).then(reader);
      // A failure is reported when its turn comes.
      this.#opened.catch(() => {});
    }
    return this.#opened;
  }

  #fetch() {
    return fetchFile(this.url, { signal: this.options.signal, cache: this.#httpCache });
  }

  /** @param {number} count */
  #receive(count) {
    this.received = Math.max(this.received, Math.min(count, this.length));
    try {
      this.onProgress();
    } catch (cause) {
      throw new Permanent(`onProgress threw ${cause}`, { cause });
    }
  }

  /** The whole file, once its checksum is right. A cache that fails only costs a download. */
  async #checked() {
    const { cache } = this.options;
    const open = async () => (cache ? caches.open(cache === true ? 'webnnc' : cache) : undefined);
    const store = await open().catch(() => undefined);
    const evict = () => void store?.delete(this.url).catch(() => {});
    const cached = await store?.match(this.url).then((hit) => hit && this.#verified(hit)).catch(evict);
    if (cached) return new Response(cached);
    const blob = await this.#verified(await this.#fetch());
    await store?.put(this.url, new Response(blob)).catch(() => {});
    return new Response(blob);
  }

  /** @param {Response} response */
  async #verified(response) {
    const [read, parts] = [reader(response), /** @type {Blob[]} */ ([])];
    let [count, checksum] = [0, 0];
    for (let part = await read(new Uint8Array(2 ** 20)); part.length; part = await read(new Uint8Array(part.buffer))) {
      parts.push(new Blob([part]));
      checksum = crc32(checksum, part);
      this.#receive((count += part.length));
    }
    this.#expect(count);
    if (checksum !== this.checksum) throw new Error('its checksum is wrong, so it is damaged. Upload it again');
    return new Blob(parts);
  }

  /** @param {number} count of the bytes that it has */
  #expect(count) {
    if (count < this.length) throw new Permanent(`it ends after ${count} of ${this.length} bytes`);
    if (count > this.length) throw new Permanent(`it is longer than ${this.length} bytes`);
  }

  /**
   * Copies the next bytes to the start of `target`, and says how many.
   * @param {Uint8Array} target
   * @param {{ buffer: ArrayBuffer }} spare is read into, since a failed read does not give a buffer back
   */
  read(target, spare) {
    let position = this.consumed;
    const attempt = async () => {
      const [wanted, read] = [Math.min(target.length, this.length - this.consumed), await this.open()];
      for (;;) {
        if (!spare.buffer.byteLength) spare.buffer = new ArrayBuffer(2 ** 20);
        const isSkipping = position < this.consumed;
        const length = Math.min(isSkipping ? this.consumed - position : wanted, spare.buffer.byteLength);
        const part = await read(new Uint8Array(spare.buffer, 0, length));
        if (!part.length) this.#expect(position);
        spare.buffer = part.buffer;
        position += part.length;
        if (isSkipping) continue;
        target.set(part);
        if (position === this.length) this.#expect(position + (await read(new Uint8Array(1))).length);
        const count = position - this.consumed;
        this.#receive((this.consumed = position));
        return count;
      }
    };
    const afresh = (/** @type {unknown} */ error) => {
      [this.#opened, this.#httpCache, position] = [undefined, 'reload', 0];
      throw error;
    };
    return retrying(() => attempt().catch(afresh), this.options.signal);
  }
}

/** The weight files as one stream. It starts as it is made. */
export class Download {
  #stop = new AbortController();
  #spare = { buffer: new ArrayBuffer(0) };
  #shards;
  #signal;

  /**
   * @param {Definition} definition
   * @param {LoadOptions} options
   */
  constructor({ shards }, options) {
    const sum = (/** @type {'length' | 'received'} */ key) => all.reduce((total, shard) => total + shard[key], 0);
    const report = () => options.onProgress?.({ loaded: sum('received'), total: sum('length') });
    this.#signal = options.signal;
    options.signal?.addEventListener('abort', () => this.stop(), { signal: this.#stop.signal });
    /** @type {Shard[]} */
    const all = shards.map((shard) => new Shard(shard, { ...options, signal: this.#stop.signal }, report));
    this.#shards = [...all];
    this.remaining = sum('length');
    if (!options.signal?.aborted) this.#openAhead();
  }

  #openAhead() {
    let distance = 0;
    for (const shard of this.#shards) {
      if (distance > LOOK_AHEAD) break;
      shard.open();
      distance += shard.length - shard.consumed;
    }
  }

  /** @param {Uint8Array} target is filled with the next bytes */
  async read(target) {
    for (let filled = 0; filled < target.length; ) {
      const [shard] = this.#shards;
      this.#signal?.throwIfAborted();
      filled += await shard.read(target.subarray(filled), this.#spare).catch((cause) => {
        this.#signal?.throwIfAborted();
        throw new Error(`Cannot load the weights in ${shard.url}: ${cause.message}`, { cause });
      });
      if (shard.consumed === shard.length) this.#shards.shift();
      this.#openAhead();
    }
    this.#signal?.throwIfAborted();
    this.remaining -= target.length;
  }

  stop() {
    this.#stop.abort();
  }
}
