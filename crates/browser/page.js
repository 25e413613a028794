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
 * @param {string} base
 * @param {Order} order
 */
async function runModule(base, { dims, inputs, device, repeats }) {
  const download = async (/** @type {number} */ index) => (await fetch(`input/${index}`)).arrayBuffer();
  const arrays = inputs.map(async ([name, dataType], index) => [name, new (arrayOf(dataType))(await download(index))]);
  const feeds = Object.fromEntries(await Promise.all(arrays));

  const started = performance.now();
  const { load } = await import(`${base}model.js`);
  // Chromium reads `deviceType`, and the specification `accelerated`.
  const context = await navigator.ml?.createContext({ deviceType: device, accelerated: device !== 'cpu' });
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

for (;;) {
  const { id, order } = await (await fetch('job')).json();
  const base = new URL(`files/${id}/`, location.href).href;
  let answer;
  try {
    const work = 'script' in order ? new AsyncFunction('base', 'argument', order.script)(base, order.argument) : runModule(base, order);
    answer = JSON.stringify({ result: await work });
  } catch (error) {
    answer = JSON.stringify({ error: String(error) });
  }
  await fetch('answer', { method: 'POST', body: answer });
}

export {};
