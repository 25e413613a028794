// A weight file in the Cache API. A cache that fails only costs a download.

export class CacheEntry {
  /** @type {WritableStreamDefaultWriter<Uint8Array> | undefined} While the cache is taking the file. */
  #writer;
  /** @type {Promise<unknown>} */
  #stored = Promise.resolve();
  #cache;
  #url;

  /**
   * @param {string} name of the cache
   * @param {URL} url
   */
  constructor(name, url) {
    this.#cache = (async () => caches.open(name))().catch(() => undefined);
    this.#url = url;
  }

  async match() {
    return (await this.#cache)?.match(this.#url).catch(() => undefined);
  }

  async evict() {
    await (await this.#cache)?.delete(this.#url).catch(() => {});
  }

  /** The file is written as it arrives, and becomes an entry only at `commit`. */
  async startWriting() {
    const cache = await this.#cache;
    if (!cache) return;
    const { readable, writable } = new TransformStream();
    this.#writer = writable.getWriter();
    this.#stored = cache.put(this.#url, new Response(readable)).catch(() => (this.#writer = undefined));
  }

  /** @param {Uint8Array} bytes */
  async write(bytes) {
    await Promise.race([this.#writer?.write(bytes.slice()).catch(() => {}), this.#stored]);
  }

  async commit() {
    this.#writer?.close().catch(() => {});
    await this.#stored;
    this.#writer = undefined;
  }

  discard() {
    this.#writer?.abort().catch(() => {});
  }
}
