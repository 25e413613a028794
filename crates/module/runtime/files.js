// Fetching a module's files over a network that may fail.
import { builtIn } from './host.js';

/** The pause before each new attempt, in milliseconds. */
const BACK_OFF = [250, 1000, 3000];

/** A failure that asking again will not mend. */
export class Permanent extends Error {}

/**
 * @template T
 * @param {() => Promise<T>} attempt
 * @param {AbortSignal} [signal]
 */
export async function retrying(attempt, signal) {
  for (const pause of BACK_OFF) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof Permanent || signal?.aborted) throw error;
      await new Promise((resolve) => {
        setTimeout(resolve, pause);
        signal?.addEventListener('abort', resolve);
      });
    }
  }
  return attempt();
}

/**
 * @param {URL} url
 * @param {RequestInit} init
 */
export async function fetchFile(url, init) {
  const files = ['file:', ''].includes(url.protocol) && builtIn('fs');
  if (files && !files.existsSync(url)) throw new Permanent("it is missing. A server's build needs webnnc's plugin");
  const response = files ? new Response(await files.openAsBlob(url)) : await fetch(url, init);
  if (!response.ok) {
    const mayMend = response.status >= 500 || response.status === 429;
    throw new (mayMend ? Error : Permanent)(`the server answered ${response.status}`);
  }
  if (response.headers.get('content-type')?.startsWith('text/html')) {
    throw new Permanent('the server answered with an HTML page. Put the file there. For weights, set baseUrl');
  }
  return response;
}

/** @type {Set<Response>} Chromium would collect a cached response in the middle of a read, with all that awaits it. */
const beingRead = new Set();

/**
 * Reads a response into buffers that it is lent. Not every engine's streams can, and then it copies.
 * @param {Response} response
 * @returns {BodyReader}
 */
export function bodyReader(response) {
  const body = /** @type {ReadableStream} */ (response.body);
  try {
    const direct = body.getReader({ mode: 'byob' });
    return async (target) => {
      beingRead.add(response);
      const { value } = await direct.read(target).finally(() => beingRead.delete(response));
      return value ?? new Uint8Array();
    };
  } catch {
    const chunks = body.getReader();
    let rest = new Uint8Array();
    return async (target) => {
      if (!rest.length) rest = (await chunks.read()).value ?? rest;
      const count = Math.min(rest.length, target.length);
      target.set(rest.subarray(0, count));
      rest = rest.subarray(count);
      return target.subarray(0, count);
    };
  }
}
