// The kernels that an adapter's features select.
import { load, replace, same } from './check.js';

/** Records whether each shader is a variant, and lets `edit` change those that are. */
function watchShaders(edit = (code) => code) {
  const kinds = [];
  replace(GPUDevice.prototype, 'createShaderModule', (create) => function ({ code }) {
    const isVariant = /^enable |unpack2x16float/.test(code);
    kinds.push(isVariant);
    return create.call(this, { code: isVariant ? edit(code) : code });
  });
  return kinds;
}

/** With rows for a thin product, and for a tile. Every step of these sums is exact in float16. */
async function sumsRows(model) {
  for (const rows of [2, 37]) {
    const { y } = await model.run({ x: { data: new Float32Array(rows * 64).fill(0.5), shape: [rows, 64] } });
    same(y.data, Array.from({ length: rows * 64 }, (_, at) => (at % 64) / 2));
  }
}

export async function takesTheVariantsThatTheDeviceHas() {
  const kinds = watchShaders();
  await sumsRows(await load('ramp'));
  const withFeatures = kinds.splice(0);
  const gpuDevice = await (await navigator.gpu.requestAdapter()).requestDevice();
  await sumsRows(await load('ramp', { gpuDevice }));
  // Turning to the baseline would have made more shaders.
  same([withFeatures.includes(true), kinds.includes(true), withFeatures.length], [true, false, kinds.length]);
}

export async function takesTheBaselineWhereAVariantIsWrong() {
  const kinds = watchShaders((code) => code.replace('reach < width', 'false').replace('words.y', 'words.x'));
  await sumsRows(await load('ramp'));
  same(kinds.includes(true), true);
}

export async function takesTheBaselineWhereAVariantDoesNotCompile() {
  const kinds = watchShaders((code) => `${code} nonsense`);
  await sumsRows(await load('ramp'));
  same(kinds.includes(true), true);
}
