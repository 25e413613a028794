// The weight files as one stream, so that each weight reaches its engine while later ones are still arriving.
import { Damaged, WeightFileReader } from './file-reader.js';

/** A file is asked for once it starts within this many bytes. Browsers buffer what is not read yet. */
const LOOK_AHEAD = 8e6;

/**
 * One pass over the files. It starts as it is made.
 * @implements {WeightSource}
 */
class Download {
  #stop = new AbortController();
  #spare = { buffer: new ArrayBuffer(0) };
  /** Those that have bytes left. */
  #readers;
  #options;
  #total;

  /**
   * @param {LocatedFile[]} files
   * @param {LoadOptions} options
   */
  constructor(files, options) {
    const { signal } = this.#stop;
    this.#options = { ...options };
    this.#readers = files.map((file) => new WeightFileReader(file, { cache: options.cache, signal }));
    this.#total = files.reduce((total, { length }) => total + length, 0);
    this.remaining = this.#total;
    options.signal?.addEventListener('abort', () => this.stop(), { signal });
    if (!options.signal?.aborted) this.#openAhead();
  }

  #openAhead() {
    let distance = 0;
    for (const reader of this.#readers) {
      if (distance > LOOK_AHEAD) break;
      reader.open();
      distance += reader.remaining;
    }
  }

  /** @type {WeightSource['read']} */
  async read(target) {
    const { signal } = this.#options;
    for (let filled = 0; filled < target.length; ) {
      const [reader] = this.#readers;
      signal?.throwIfAborted();
      const count = await reader.read(target.subarray(filled), this.#spare).catch((cause) => {
        signal?.throwIfAborted();
        throw new Error(`Cannot load the weights in ${reader.file.url}: ${cause.message}`, { cause });
      });
      filled += count;
      this.remaining -= count;
      this.#report();
      if (!reader.remaining) this.#readers.shift();
      this.#openAhead();
    }
    signal?.throwIfAborted();
  }

  #report() {
    try {
      this.#options.onProgress?.({ loaded: this.#total - this.remaining, total: this.#total });
    } catch (cause) {
      throw new Error(`onProgress threw ${cause}`, { cause });
    }
  }

  stop() {
    this.#stop.abort();
    this.#readers.forEach((reader) => reader.abandon());
  }
}

/**
 * @param {WeightFile} file
 * @param {LoadOptions['baseUrl']} baseUrl
 * @returns {LocatedFile}
 */
function locate([name, length, checksum, url], baseUrl) {
  const base = baseUrl && new URL(baseUrl, globalThis.location?.href ?? url);
  if (base && !base.pathname.endsWith('/')) base.pathname += '/';
  return { url: base ? new URL(name, base) : url, length, checksum };
}

export class WeightFiles {
  /** @type {Download | undefined} */
  #prefetched;
  #files;
  #options;

  /**
   * @param {WeightFile[]} files
   * @param {LoadOptions} options
   */
  constructor(files, options) {
    this.#files = files.map((file) => locate(file, options.baseUrl));
    this.#options = options;
  }

  /** Starts the download for the next `read`. */
  prefetch() {
    this.#prefetched ??= new Download(this.#files, this.#options);
  }

  stopPrefetching() {
    this.#prefetched?.stop();
    this.#prefetched = undefined;
  }

  /**
   * Damage shows only at a file's end, so `consume` must read to the end of the stream before it uses what it has.
   * It is called again if a damaged file is worth another try.
   * @template T
   * @param {(source: WeightSource) => Promise<T>} consume
   * @returns {Promise<T>}
   */
  async read(consume) {
    for (;;) {
      const download = this.#prefetched ?? new Download(this.#files, this.#options);
      this.#prefetched = undefined;
      try {
        return await consume(download);
      } catch (error) {
        if (!(Object(error).cause instanceof Damaged)) throw error;
      } finally {
        download.stop();
      }
    }
  }
}
