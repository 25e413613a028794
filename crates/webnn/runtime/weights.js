// Streaming the weights, so that each reaches the builder while later ones are still arriving.

import { byteLength } from './arrays.js';

/**
 * Fetches a weight file, through the Cache API if asked. Its name holds its hash, so a hit is never stale.
 * @param {URL} url
 * @param {number} length
 * @param {LoadOptions} options
 */
async function fetchShard(url, length, { signal, cache }) {
  const store = cache ? await caches.open(cache === true ? 'webnnc' : cache) : undefined;
  let response = await store?.match(url);
  if (!response) {
    response = await fetch(url, { signal });
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    if (store) {
      const blob = await response.blob();
      // A full cache only costs the next visit a download.
      if (blob.size === length) store.put(url, new Response(blob)).catch(() => {});
      response = new Response(blob);
    }
  }
  return /** @type {ReadableStream} */ (response.body).getReader({ mode: 'byob' });
}

/**
 * Returns a function that fills the start of a buffer with the next bytes of the weight files.
 * Reading transfers a buffer, so that function answers with the one to use from then on.
 * @param {Weights['shards']} shards
 * @param {LoadOptions} options
 */
function openShards(shards, options) {
  const base = new URL(options.baseUrl ?? '.', options.baseUrl ? location.href : import.meta.url);
  if (!base.pathname.endsWith('/')) base.pathname += '/';
  const total = shards.reduce((sum, [, length]) => sum + length, 0);
  const files = shards.map(([name, length]) => {
    const url = new URL(name, base);
    const reader = fetchShard(url, length, options);
    // A failure is reported when its turn comes.
    reader.catch(() => {});
    return { url, length, left: length, reader };
  });
  let loaded = 0;

  return async (/** @type {ArrayBuffer} */ buffer, /** @type {number} */ length) => {
    for (let filled = 0; filled < length; ) {
      const file = files[0];
      try {
        const reader = await file.reader;
        const { value, done } = await reader.read(new Uint8Array(buffer, filled, Math.min(length - filled, file.left)));
        if (done) throw new Error(`it ends after ${file.length - file.left} of ${file.length} bytes`);
        buffer = value.buffer;
        filled += value.length;
        loaded += value.length;
        file.left -= value.length;
        if (!file.left && !(await reader.read(new Uint8Array(1))).done) {
          throw new Error(`it is longer than ${file.length} bytes`);
        }
      } catch (cause) {
        options.signal?.throwIfAborted();
        throw new Error(`Cannot load the weights in ${file.url}: ${/** @type {Error} */ (cause).message}`, { cause });
      }
      if (!file.left) files.shift();
      options.signal?.throwIfAborted();
      options.onProgress?.({ loaded, total });
    }
    return buffer;
  };
}

/**
 * Starts the download, and returns a function that hands each weight to `accept` in turn.
 * The bytes are valid only during that call: all weights pass through one buffer.
 * @param {Weights} weights
 * @param {LoadOptions} options
 */
export function downloadWeights({ shards, tensors }, options) {
  const read = openShards(shards, options);
  return async (/** @type {(descriptor: Descriptor, bytes: Uint8Array) => void} */ accept) => {
    const lengths = tensors.map(([dataType, shape]) => byteLength({ dataType, shape }));
    // Pages that are never written cost nothing.
    const longest = lengths.reduce((a, b) => Math.max(a, b), 0);
    let buffer = new ArrayBuffer(longest);
    const decoded = new ArrayBuffer(longest);
    for (const [index, [dataType, shape, decoder]] of tensors.entries()) {
      buffer = await read(buffer, decoder?.stored ?? lengths[index]);
      decoder?.decode(new Uint8Array(buffer, 0, decoder.stored), decoded);
      accept({ dataType, shape }, new Uint8Array(decoder ? decoded : buffer, 0, lengths[index]));
    }
  };
}
