import { runDense } from './dense.js';
import { load } from './source.js';

addEventListener('message', ({ data }) => {
  runDense(load, ...data).then((answer) => postMessage(answer), (error) => postMessage({ error }));
});
