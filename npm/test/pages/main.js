import { runDense } from './dense.js';
import { load } from './source.js';

globalThis.api = {
  inPage: (...given) => runDense(load, ...given),
  inWorker: (...given) => new Promise((resolve, reject) => {
    const worker = new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
    worker.onmessage = ({ data }) => (data.error ? reject(data.error) : resolve(data));
    worker.onerror = (event) => reject(new Error(`The Worker failed: ${event.message}`));
    worker.postMessage(given);
  }),
};
