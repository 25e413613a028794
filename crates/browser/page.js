// The browser's half: takes jobs from the server, one at a time, and posts the answers.

/**
 * @typedef {object} Order
 * @property {[string, number][]} dims
 * @property {[string, DataType, number[]][]} inputs
 * @property {BackendName} backend
 * @property {string} device
 * @property {number} repeats
 * @property {boolean} withShapes
 * @property {boolean} plainSimd
 * @property {number | null} seed
 */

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

async function adapterName() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) return null;
  const { vendor, architecture, description, isFallbackAdapter } = adapter.info;
  const name = description || `${vendor} ${architecture}`.trim() || 'unnamed';
  return isFallbackAdapter ? `${name}, in software` : name;
}

/** @param {Order} order */
async function downloadFeeds({ inputs, withShapes }) {
  const feeds = inputs.map(async ([name, dataType, shape], index) => {
    const data = new (arrayOf(dataType))(await (await fetch(`input/${index}`)).arrayBuffer());
    return [name, withShapes ? { data, shape } : data];
  });
  return Object.fromEntries(await Promise.all(feeds));
}

/**
 * @param {string} base
 * @param {Order} order
 */
async function runModule(base, order) {
  const { dims, backend, device, repeats, withShapes, plainSimd, seed } = order;
  const feeds = await downloadFeeds(order);
  const { validate } = WebAssembly;
  let context, model;
  try {
    // A module's test for relaxed SIMD is whether a sample of it validates.
    if (plainSimd) WebAssembly.validate = () => false;
    const started = performance.now();
    const { load } = await import(`${base}model.js`);
    if (backend === 'webnn') context = await contextOn(device);
    model = await load({
      backend,
      seed: seed ?? undefined,
      ...(context && { context }),
      ...(!withShapes && { dims: Object.fromEntries(dims) }),
    });
    const results = await model.run(feeds);
    const firstResultMs = performance.now() - started;
    // Asking for the profile clears it, so the first run is left out if there are others.
    if (repeats) await model.profile?.();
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
    const profile = await model.profile?.();
    return { outputs, profile, firstResultMs, laterRunMs: times.sort((a, b) => a - b)[times.length >> 1] };
  } finally {
    WebAssembly.validate = validate;
    await model?.dispose();
    context?.destroy();
  }
}

/**
 * @param {string} base
 * @param {Order | { script: string, argument: unknown } | { limitsOf: string } | { adapter: true }} order
 */
async function work(base, order) {
  if ('script' in order) return new AsyncFunction('base', 'argument', order.script)(base, order.argument);
  if ('limitsOf' in order) return (await contextOn(order.limitsOf))?.opSupportLimits();
  if ('adapter' in order) return adapterName();
  return runModule(base, order);
}

// This download never ends, and the browser drops it when the tab dies, however busy the page is.
(await fetch('keepalive')).arrayBuffer().catch(() => {});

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
