// Runs the probes in `limits.wasm` in a Worker for each core, all at once.

const [PROBES, PROBE_MS, ROUNDS] = [/** @type {const} */ (['operations', 'bytes']), 250, 4];

if (!globalThis.document) {
  const kernels = fetch(new URL('limits.wasm', import.meta.url)).then(async (response) => {
    const { exports } = (await WebAssembly.instantiate(await response.arrayBuffer())).instance;
    // Pages that were never written are all one page.
    new Float32Array(/** @type {WebAssembly.Memory} */ (exports.memory).buffer).fill(1);
    return /** @type {Record<string, (end: number) => void>} */ (exports);
  });
  globalThis.onmessage = async ({ data: [probe, end] }) => {
    const [kernel, started] = [(await kernels)[probe], performance.now()];
    let calls = 0;
    for (; performance.now() - started < PROBE_MS; calls++) kernel(end);
    postMessage((1000 * calls) / (performance.now() - started));
  };
}

/** @param {{ end: number, operations: number, bytes: number }} job what one call of each probe does */
export default async function limits(job) {
  const spawn = () => new Worker(import.meta.url, { type: 'module' });
  const workers = Array.from({ length: navigator.hardwareConcurrency }, spawn);
  const best = { operations: 0, bytes: 0 };
  for (const probe of Array(ROUNDS).fill(PROBES).flat()) {
    const name = /** @type {typeof PROBES[number]} */ (probe);
    /** @type {number[]} */
    const rates = await Promise.all(workers.map((worker) => new Promise((resolve) => {
      worker.onmessage = ({ data }) => resolve(data);
      worker.postMessage([name, job.end]);
    })));
    best[name] = Math.max(best[name], job[name] * rates.reduce((sum, rate) => sum + rate));
  }
  return best;
}
