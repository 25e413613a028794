// Fetching a module's files over a network that may fail.
import { request } from './host.js';

/** The pause before each new attempt, in milliseconds. */
const BACK_OFF = [250, 1000, 3000];

/** A failure that asking again will not mend. */
export class Permanent extends Error {}

/**
 * Marks an error as one back end's own, so that the other may take over.
 * @param {Error} error
 */
export const refusal = (error) => Object.assign(error, { isRefusal: true });

/**
 * @param {string} what cannot be done
 * @param {Error} cause
 */
export const cannot = (what, cause, why = cause.message) => refusal(new Error(`Cannot ${what}: ${why}`, { cause }));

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
  const response = await request(url, init);
  const { ok, status } = response;
  if (!ok) throw new (status >= 500 || status === 429 ? Error : Permanent)(`the server answered ${status}`);
  if (response.headers.get('content-type')?.startsWith('text/html')) {
    throw new Permanent('the server answered with an HTML page. Put the file there. For weights, set baseUrl');
  }
  return response;
}
