// A caller's Worker. It runs a product, and tells the page how that went.
import { load, multiplies, spy } from './check.js';

const messages = spy(Worker.prototype, 'postMessage');
const error = await load('product', { backend: 'wasm', threads: 2 }).then(multiplies).catch(String);
postMessage({ error, usesWorker: messages.some(({ given }) => given[0][0] === 'run') });
