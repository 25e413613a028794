// Following an AbortSignal.

/**
 * Calls `onAbort` if the signal aborts before `work` settles.
 * @template T
 * @param {Promise<T>} work
 * @param {AbortSignal | undefined} signal
 * @param {() => void} onAbort
 */
export function watching(work, signal, onAbort) {
  if (!signal) return work;
  if (signal.aborted) onAbort();
  signal.addEventListener('abort', onAbort);
  return work.finally(() => signal.removeEventListener('abort', onAbort));
}

/**
 * Rejects as soon as the signal aborts, while `work` goes on to its end.
 * @template T
 * @param {Promise<T>} work
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export function untilAborted(work, signal) {
  if (!signal) return work;
  return new Promise((resolve, reject) => watching(work, signal, () => reject(signal.reason)).then(resolve, reject));
}
