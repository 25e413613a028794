// One operator on our WebAssembly or on jax-js. Each run takes its operands from the page, and gives its result back.
import { loadModule, medianMs, url } from './case.js';

/** @typedef {{ data: Float32Array, shape: number[] }} Operand */
/** @typedef {'product' | 'convolution' | 'attention'} Operator */

/**
 * @param {Operator} operator
 * @param {Record<string, Operand>} operands
 * @returns {Promise<() => Promise<Float32Array>>}
 */
async function onJax(operator, operands) {
  const { init, jit, lax, nn, numpy } = await import(url('index.js'));
  await init('wasm');
  /** @type {Record<Operator, (...arrays: unknown[]) => unknown>} */
  const functions = {
    product: (a, b) => numpy.matmul(a, b),
    convolution: (image, filter) => lax.conv(image, filter, [1, 1], 'SAME'),
    attention: (query, key, value) => nn.dotProductAttention(query, key, value),
  };
  const compiled = jit(functions[operator]);
  return () => compiled(...Object.values(operands).map(({ data, shape }) => numpy.array(data, { shape }))).data();
}

/** @param {Record<string, Operand>} operands */
async function onWasm(operands) {
  const model = await loadModule('wasm');
  return async () => /** @type {Float32Array} */ ((await model.run(operands)).y.data);
}

/** @param {{ engine: 'wasm' | 'jax', operator: Operator, inputs: [string, number[]][] }} job */
export default async function time({ engine, operator, inputs }) {
  const operands = Object.fromEntries(inputs.map(([name, shape], seed) => {
    const length = shape.reduce((product, size) => product * size);
    return [name, { data: Float32Array.from({ length }, (_, index) => Math.sin(index * (index + seed))), shape }];
  }));
  const run = await (engine === 'jax' ? onJax(operator, operands) : onWasm(operands));
  const digest = (await run()).reduce((sum, value, index) => sum + Math.abs(value) * (index % 7), 0);
  return { run: await medianMs(run), digest };
}
