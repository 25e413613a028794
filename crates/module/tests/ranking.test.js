import assert from 'node:assert/strict';
import { test } from 'node:test';

import { rank } from '../runtime/ranking.js';

const load = () => {};
const WEBNN = { name: 'webnn', load };
const WASM = { name: 'wasm', load };
const MODULES = {
  both: [WEBNN, WASM],
  webnn: [WEBNN],
  wasm: [WASM],
  beyondWebnn: [{ name: 'webnn', shortfall: 'it loops' }, WASM],
};
const VISITORS = {
  hasBoth: { hasWebnn: true, hasWebAssembly: true },
  lacksWebnn: { hasWebnn: false, hasWebAssembly: true },
  lacksWebAssembly: { hasWebnn: true, hasWebAssembly: false },
};

// A name in brackets is known to fail, and is not fetched.
const TABLE = [
  ['both', {}, 'hasBoth', 'wasm webnn', /not asked for/],
  ['both', { dims: { n: 1 } }, 'hasBoth', 'wasm webnn', /not asked for/],
  ['both', { backend: 'auto' }, 'lacksWebnn', 'wasm (webnn)', /no WebNN/],
  ['both', {}, 'lacksWebAssembly', '(wasm) webnn', /not asked for/],
  ['both', { device: 'cpu' }, 'hasBoth', 'webnn wasm'],
  ['both', { device: 'npu' }, 'lacksWebnn', '(webnn) wasm'],
  ['both', { context: {} }, 'lacksWebnn', 'webnn wasm'],
  ['both', { backend: 'webnn' }, 'hasBoth', 'webnn'],
  ['both', { backend: 'webnn' }, 'lacksWebnn', '(webnn)'],
  ['both', { backend: 'wasm', device: 'gpu' }, 'hasBoth', 'wasm'],
  ['webnn', {}, 'hasBoth', 'webnn'],
  ['wasm', { device: 'gpu' }, 'hasBoth', 'wasm', /without WebNN/],
  ['beyondWebnn', {}, 'hasBoth', 'wasm (webnn)', /it loops/],
  ['beyondWebnn', { context: {} }, 'hasBoth', '(webnn) wasm'],
  ['beyondWebnn', { backend: 'webnn' }, 'hasBoth', '(webnn) wasm'],
];

for (const [module, options, visitor, order, why] of TABLE) {
  test(`${module}, with ${JSON.stringify(options)}, for a visitor who ${visitor}`, () => {
    const { candidates, reason } = rank(MODULES[module], options, VISITORS[visitor]);
    const names = candidates.map(({ backend, obstacle }) => (obstacle ? `(${backend.name})` : backend.name));
    assert.equal(names.join(' '), order);
    assert.match(reason ?? '', why ?? /^$/);
  });
}

test('a back end that is named must be in the module', () => {
  assert.throws(() => rank(MODULES.wasm, { backend: 'webnn' }, VISITORS.hasBoth), /no "webnn" back end/);
});
