// A model in pages and Workers that restrict it.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';

import { ISOLATION, POLICY } from './browsers.js';
import { FOLDER, assertRan, importing } from './hosts.js';
import { INPUT, assertClose, project, publish, reference, serve, visit } from './support.js';

const PROBING = 'globalThis.api = { probe: (options) => probe(load, options) };';
const PAGE = { ...FOLDER, 'main.js': importing() + PROBING };

/** Runs some code before the page's module, and in each of its Workers. */
function preceded(code, files = PAGE) {
  const root = project(files);
  for (const name of readdirSync(join(root, 'model')).filter((name) => /^(wasm-.*|model)\.js$/.test(name))) {
    writeFileSync(join(root, 'model', name), `{ ${code} }\n${readFileSync(join(root, 'model', name))}`);
  }
  return root;
}

async function probeSite(t, root, headers) {
  return (await visit(t, (await serve(t, root, headers)).url)).call('probe');
}

test('a page says why it has one thread, or no Worker', async (t) => {
  const root = project(PAGE);
  assertRan(await probeSite(t, root, ISOLATION));
  assertRan(await probeSite(t, root, {}), /not cross-origin isolated/);
  const policy = { 'Content-Security-Policy': "worker-src 'none'" };
  assertRan(await probeSite(t, root, { ...ISOLATION, ...policy }), /hold the caller's thread.*blocked/);
});

test('collecting garbage does not stop a load from the cache', { timeout: 120_000 }, async (t) => {
  const root = preceded(`
    const { read } = ReadableStreamBYOBReader.prototype;
    ReadableStreamBYOBReader.prototype.read = function (target) {
      gc({ type: 'major', execution: 'async' });
      return read.call(this, target);
    };`);
  const { call } = await visit(t, (await serve(t, root)).url);
  for (let visits = 0; visits < 10; visits++) assertRan(await call('probe', { cache: true }));
});

test('Document-Isolation-Policy alone gives threads, and the page may embed what it did', async (t) => {
  const other = await serve(t, project({ 'index.html': '<script>parent.postMessage(0, "*")</script>' }), {});
  const { url } = await serve(t, project(PAGE), { 'Document-Isolation-Policy': 'isolate-and-credentialless' });
  const { call, page } = await visit(t, url);
  assertRan(await call('probe'));
  await page.evaluate((src) => new Promise((resolve) => {
    addEventListener('message', resolve);
    document.body.append(Object.assign(document.createElement('iframe'), { src }));
  }).then(() => fetch(src, { mode: 'no-cors' })), other.url.replace('127.0.0.1', 'localhost'));
});

test("Vite's build runs under the manual's policy, with the plugin and without", async (t) => {
  const small = { 'dense.onnx': { from: 'models/dense.onnx' }, 'main.js': importing('./dense.onnx') + PROBING };
  for (const [files, options] of [[PAGE], [{ ...FOLDER, ...small }, { compile: { shardSize: 4000 } }]]) {
    const { url } = await publish(t, 'vite', project(files), options, { ...ISOLATION, ...POLICY });
    assertRan(await (await visit(t, url)).call('probe'));
  }
});

test('WebKit runs it', async (t) => {
  const main = `${importing()}const answer = await probe(load).catch((error) => ({ error: \`\${error}\` }));
    fetch('.', { method: 'POST', body: JSON.stringify(answer) });`;
  const root = project({ ...FOLDER, 'main.js': main });
  const { url, report } = await serve(t, root, {});
  const env = { ...process.env, HOME: root };
  const browser = spawn(process.env.WEBNNC_WEBKIT, [url], { env, detached: true, stdio: 'ignore' });
  t.after(() => process.kill(-browser.pid));
  const answer = JSON.parse(await report);
  assert.equal(answer.error, undefined);
  assertRan(answer, /not cross-origin isolated/);
});

// Electron's binary is in no registry. Its windows and their Workers are Chromium's, with Node.js's modules added.
const ELECTRON = `
  const lacking = () => { throw new Error('The V8 platform used by this instance of Node does not support Workers'); };
  const modules = { os: {}, fs: {}, url: {}, worker_threads: { Worker: function () { lacking(); }, parentPort: null } };
  const type = globalThis.document ? 'renderer' : 'worker';
  globalThis.process = { type, getBuiltinModule: (name) => modules[name] };`;

test("Electron's renderer takes the web's Workers", async (t) => {
  assertRan(await probeSite(t, preceded(ELECTRON)));
  assertRan(await probeSite(t, preceded(ELECTRON), {}), /not cross-origin isolated/);
});

/** Refuses to reserve more shared memory than this, as iOS does. */
const iosWith = (megabytes) => `
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, [limits]) {
      if (limits.shared && limits.maximum > ${megabytes} * 16) throw new RangeError('Out of memory');
      return new Memory(limits);
    },
  });`;

const GROWING = `import { load } from './model/model.js';
  globalThis.api = {
    async grow(input, batches) {
      const model = await load({ threads: 2 });
      const pair = Float32Array.from(input);
      const { y: early } = await model.run({ x: { data: pair, shape: [2, 64] } }, { keep: ['y'] });
      const steps = [];
      for (const batch of batches) {
        const data = new Float32Array(batch * 64).map((_, at) => pair[at % 128]);
        const { y } = await model.run({ x: { data, shape: [batch, 64] } });
        const repeats = y.data.every((value, at) => Math.abs(value - y.data[at % 128]) < 1e-5);
        const { threads, threadsReason } = model;
        steps.push({ y: [...y.data.subarray(-128)], repeats, threads, threadsReason });
      }
      return { steps, kept: [...(await early.read())] };
    },
  };`;

test('where shared memory is scarce, a model reserves little, moves as it grows, and then goes on alone', async (t) => {
  const root = preceded(iosWith(200), { ...FOLDER, 'main.js': GROWING });
  const { call } = await visit(t, (await serve(t, root)).url);
  // A row takes 256 bytes in each of three tensors.
  const { steps, kept } = await call('grow', INPUT, [2, 60_000, 120_000, 300_000, 2]);
  steps.forEach((step, index) => assertRan(step, index < 3 ? undefined : /refused shared memory/));
  assert.ok(steps.every(({ repeats }) => repeats));
  assertClose(kept, await reference('models/dense.onnx'));
  assertRan(await probeSite(t, preceded(iosWith(0))), /refused shared memory/);
});

const ANSWERING = `addEventListener('message', async ({ ports: [port] }) => {
  port.postMessage(await probe(load).catch((error) => ({ error: error.message })));
});`;

/** `registration` is the code that registers a service worker. */
const asking = (registration) => `globalThis.api = {
  async probe() {
    const { installing } = await ${registration};
    await new Promise((resolve) => (installing.onstatechange = () => installing.state === 'activated' && resolve()));
    const { port1, port2 } = new MessageChannel();
    installing.postMessage(null, [port2]);
    return new Promise((resolve) => (port1.onmessage = ({ data }) => resolve(data)));
  },
};`;

const IN_A_SERVICE_WORKER = /hold the caller's thread.*Worker is not defined/;

test('a service worker runs model.static.js, and model.js says so', async (t) => {
  const main = asking("navigator.serviceWorker.register('sw.js', { type: 'module' })");
  const probeWith = (model) =>
    probeSite(t, project({ ...FOLDER, 'main.js': main, 'sw.js': importing(model) + ANSWERING }));
  assertRan(await probeWith('./model/model.static.js'), IN_A_SERVICE_WORKER);
  assert.match((await probeWith('./model/model.js')).error, /service worker needs model.static.js/);
});

/** Rollup and esbuild bundle no Worker by themselves, so one script is both the page and its service worker. */
const asItsOwnWorker = (answering) => `if (globalThis.document) {
  ${asking("navigator.serviceWorker.register(import.meta.url, { type: 'module' })")}
} else {
  ${answering}
}`;

const REGISTERING = {
  vite: () => `import url from './sw.js?worker&url';\n${asking('navigator.serviceWorker.register(url)')}`,
  webpack: () => asking("navigator.serviceWorker.register(new URL('./sw.js', import.meta.url))"),
  rollup: (model) => importing(model) + asItsOwnWorker(ANSWERING),
  esbuild: (model) => importing(model) + asItsOwnWorker(ANSWERING),
};

for (const [bundler, mainFor] of Object.entries(REGISTERING)) {
  test(`${bundler} builds a service worker from a compiled folder, and from an ONNX file`, async (t) => {
    const sources = [['./model/model.static.js', {}], [resolve('models/dense.onnx'), { static: true, types: false }]];
    for (const [model, options] of sources) {
      const root = project({ ...FOLDER, 'main.js': mainFor(model), 'sw.js': importing(model) + ANSWERING });
      const { call } = await visit(t, (await publish(t, bundler, root, options)).url);
      assertRan(await call('probe'), IN_A_SERVICE_WORKER);
    }
  });
}

test('Transformers.js generates in a service worker', async (t) => {
  const answering = ANSWERING.replace('probe(load)', "api.generate('test/decoder')");
  const main = `import { api } from './library.js';\n${asItsOwnWorker(answering)}`;
  const root = project({ 'library.js': { from: 'pages/library.js' }, 'main.js': main });
  const transformers = { 'test/decoder': { from: '../models/decoder', dtype: 'fp32' } };
  const { call } = await visit(t, (await publish(t, 'esbuild', root, { transformers, static: true })).url);
  const { api: stock } = await import('./pages/library.js');
  assert.deepEqual((await call('probe')).tokens, (await stock.generate(resolve('models/decoder'))).tokens);
});
