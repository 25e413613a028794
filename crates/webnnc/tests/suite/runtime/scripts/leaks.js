// Chromium has addresses for about 125 WebAssembly memories, so a load fails if disposed models keep theirs.
import { load, multiplies, replace } from './check.js';

export async function aHelperThatNeverStartsHoldsNoMemory() {
  let count = 0;
  replace(globalThis, 'Worker', (Real) => function (url, options) {
    return count++ % 2 ? { postMessage() {}, terminate() {} } : new Real(url, options);
  });
  for (let loads = 0; loads < 150; loads++) {
    const model = await load('product', { threads: 2 });
    await multiplies(model);
    model.dispose();
  }
}
