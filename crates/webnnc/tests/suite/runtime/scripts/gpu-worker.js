// A caller's Worker. It runs a product on WebGPU, and tells the page how that went.
import { load, multiplies } from './check.js';

postMessage(await load('product', { backend: 'webgpu' }).then(multiplies).then(() => 'right', String));
