import assert from 'node:assert/strict';
import { test } from 'node:test';

import { rank } from '../runtime/ranking.js';

const load = () => {};
const WEBNN = { name: 'webnn', load };
const WASM = { name: 'wasm', load };
const webgpu = (payoff, caveat) => ({ name: 'webgpu', load, suitability: { payoff, growth: [[100, 2]], caveat } });
const MODULES = {
  both: [WEBNN, WASM],
  webnn: [WEBNN],
  wasm: [WASM],
  webgpu: [webgpu(0.1)],
  beyondWebnn: [{ name: 'webnn', shortfall: 'it loops' }, WASM],
  large: [WEBNN, webgpu(10), WASM],
  small: [WEBNN, webgpu(0.1), WASM],
  subnormal: [WEBNN, webgpu(10, 'a subnormal'), WASM],
  beyondWebgpu: [WEBNN, { name: 'webgpu', shortfall: 'float64' }, WASM],
};
const VISITORS = {
  hasAll: { hasWebnn: true, hasWebAssembly: true, gpu: 'hardware' },
  lacksWebnn: { hasWebnn: false, hasWebAssembly: true, gpu: 'hardware' },
  lacksWebAssembly: { hasWebnn: true, hasWebAssembly: false, gpu: 'hardware' },
  hasSoftware: { hasWebnn: false, hasWebAssembly: true, gpu: 'software' },
  lacksWebgpu: { hasWebnn: false, hasWebAssembly: true, gpu: 'none' },
};

// A name in brackets is known to fail, and is not fetched.
const TABLE = [
  ['both', {}, 'hasAll', 'wasm webnn', /without WebGPU.*not asked for/],
  ['both', { backend: 'auto' }, 'lacksWebnn', 'wasm (webnn)', /no WebNN/],
  ['both', {}, 'lacksWebAssembly', '(wasm) webnn', /not asked for/],
  ['both', { device: 'cpu' }, 'hasAll', 'webnn wasm'],
  ['both', { device: 'npu' }, 'lacksWebnn', '(webnn) wasm'],
  ['both', { context: {} }, 'lacksWebnn', 'webnn wasm'],
  ['both', { backend: 'webnn' }, 'hasAll', 'webnn'],
  ['both', { backend: 'webnn' }, 'lacksWebnn', '(webnn)'],
  ['webnn', {}, 'hasAll', 'webnn'],
  ['wasm', { device: 'gpu' }, 'hasAll', 'wasm', /without WebNN/],
  ['webgpu', {}, 'hasSoftware', 'webgpu'],
  ['beyondWebnn', {}, 'hasAll', 'wasm (webnn)', /it loops/],
  ['beyondWebnn', { context: {} }, 'hasAll', '(webnn) wasm'],
  ['beyondWebnn', { backend: 'webnn' }, 'hasAll', '(webnn) wasm'],
  ['large', {}, 'hasAll', 'webgpu wasm webnn'],
  ['large', {}, 'hasSoftware', 'wasm webgpu (webnn)', /software/],
  ['large', {}, 'lacksWebgpu', 'wasm (webgpu) (webnn)', /no WebGPU adapter/],
  ['large', { dims: { n: 30 } }, 'hasAll', 'wasm webgpu webnn', /too little work/],
  ['large', { device: 'cpu' }, 'lacksWebnn', '(webnn) wasm webgpu', /CPU was asked for/],
  ['large', { device: 'gpu' }, 'hasAll', 'webnn webgpu wasm'],
  ['large', { backend: 'wasm', device: 'gpu' }, 'hasAll', 'wasm'],
  ['small', {}, 'hasAll', 'wasm webgpu webnn', /too little work/],
  ['small', { dims: { n: 400 } }, 'hasAll', 'webgpu wasm webnn'],
  ['small', { device: 'gpu' }, 'hasSoftware', '(webnn) webgpu wasm'],
  ['small', { gpuDevice: {} }, 'lacksWebgpu', 'webgpu wasm (webnn)'],
  ['small', { backend: 'webgpu' }, 'hasSoftware', 'webgpu'],
  ['small', { backend: 'webgpu' }, 'lacksWebgpu', '(webgpu)'],
  ['subnormal', {}, 'hasAll', 'wasm webgpu webnn', /a subnormal/],
  ['beyondWebgpu', {}, 'hasAll', 'wasm (webgpu) webnn', /float64/],
  ['beyondWebgpu', { backend: 'webgpu' }, 'hasAll', '(webgpu) wasm'],
];

const definitionOf = (module) => ({ backends: MODULES[module], dims: ['n'] });

for (const [module, options, visitor, order, why] of TABLE) {
  test(`${module}, with ${JSON.stringify(options)}, for a visitor who ${visitor}`, () => {
    const { candidates, reasons } = rank(definitionOf(module), options, VISITORS[visitor]);
    const names = candidates.map(({ backend, obstacle }) => (obstacle ? `(${backend.name})` : backend.name));
    assert.equal(names.join(' '), order);
    if (why) assert.match(reasons.join('. '), why);
  });
}

test('a back end that is named must be in the module', () => {
  assert.throws(() => rank(definitionOf('wasm'), { backend: 'webnn' }, VISITORS.hasAll), /no "webnn" back end/);
});
