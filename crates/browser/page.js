// The browser's half: takes jobs from the server, one at a time, and posts the answers.

/** @typedef {{ dims: [string, number][], inputs: [string, DataType][], device: string, repeats: number }} Order */

const AsyncFunction = /** @type {FunctionConstructor} */ ((async () => {}).constructor);

/** @param {string} dataType */
function arrayOf(dataType) {
  const name = dataType === 'bool' ? 'uint8' : dataType;
  const prefix = name.endsWith('int64') ? 'Big' : '';
  return Reflect.get(globalThis, `${prefix}${name[0].toUpperCase()}${name.slice(1)}Array`);
}

/**
 * Chromium reads `deviceType`, and the specification `accelerated`.
 * @param {string} device
 */
function contextOn(device) {
  return navigator.ml?.createContext({ deviceType: device, accelerated: device !== 'cpu' });
}

/**
 * @param {string} base
 * @param {Order} order
 */
async function runModule(base, { dims, inputs, device, repeats }) {
  const download = async (/** @type {number} */ index) => (await fetch(`input/${index}`)).arrayBuffer();
  const arrays = inputs.map(async ([name, dataType], index) => [name, new (arrayOf(dataType))(await download(index))]);
  const feeds = Object.fromEntries(await Promise.all(arrays));

  const started = performance.now();
  const { load } = await import(`${base}model.js`);
  const context = await contextOn(device);
  try {
    const model = await load({ context, dims: Object.fromEntries(dims) });
    const results = await model.run(feeds);
    const firstResultMs = performance.now() - started;
    const times = [];
    while (times.length < repeats) {
      const before = performance.now();
      await model.run(feeds);
      times.push(performance.now() - before);
    }
    const outputs = [];
    for (const [name, { data, dataType, shape }] of Object.entries(results)) {
      await fetch('output', { method: 'POST', body: new Uint8Array(data.buffer, data.byteOffset, data.byteLength) });
      outputs.push([name, dataType, shape]);
    }
    return { outputs, firstResultMs, laterRunMs: times.sort((a, b) => a - b)[times.length >> 1] };
  } finally {
    context?.destroy();
  }
}

/**
 * @param {string} base
 * @param {Order | { script: string, argument: unknown } | { limitsOf: string }} order
 */
async function work(base, order) {
  if ('script' in order) return new AsyncFunction('base', 'argument', order.script)(base, order.argument);
  if ('limitsOf' in order) return (await contextOn(order.limitsOf))?.opSupportLimits();
  return runModule(base, order);
}

for (;;) {
  const { id, order } = await (await fetch('job')).json();
  const base = new URL(`files/${id}/`, import.meta.url).href;
  let answer;
  try {
    answer = JSON.stringify({ result: await work(base, order) });
  } catch (error) {
    answer = JSON.stringify({ error: String(error) });
  }
  await fetch('answer', { method: 'POST', body: answer });
}
