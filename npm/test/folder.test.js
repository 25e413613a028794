// A compiled folder, in bundlers without the plugin.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';

import { BASE, INPUT, assertClose, project, publish, reference, serve, visit, webnnc } from './support.js';

assert.equal(webnnc('compile', 'models/dense.onnx', '-o', 'compiled').status, 0);
const expected = await reference('models/dense.onnx');
const FILES = { '.': { from: 'pages' }, model: { from: 'compiled' }, 'source.js': "export * from './model/model.js';" };

async function check(t, url, browser) {
  const { call } = await visit(t, url, browser);
  const elsewhere = await serve(t, 'compiled', { 'Access-Control-Allow-Origin': '*' });
  // Under automation, Firefox sometimes hangs as one Worker starts another. The runtime's tests cover that case.
  for (const place of browser ? ['inPage'] : ['inPage', 'inWorker']) {
    const { y, workers } = await call(place, INPUT, { backend: 'wasm' });
    assertClose(y, expected);
    assert.ok(workers > 0, `${place}, no Worker ran the model`);
    if (!browser) assertClose((await call(place, INPUT, { backend: 'webnn' })).y, expected);
    assertClose((await call(place, INPUT, { baseUrl: elsewhere.url })).y, expected);
    assert.match(elsewhere.requests.splice(0).join(), /^\/sub\/path\/weights-\w+\.bin$/);
  }
}

for (const bundler of ['vite', 'vite in development', 'webpack', 'webpack in development']) {
  test(bundler, async (t) => {
    const { url } = await publish(t, bundler, project(FILES));
    await check(t, url);
    if (bundler === 'vite') await check(t, url, 'firefox');
  });
}

const NEXT = resolve('node_modules/next/dist/bin/next');
const env = { ...process.env, NEXT_TELEMETRY_DISABLED: '1' };

const nextProject = () => project({
  ...FILES,
  'next.config.js': `export default { basePath: '${BASE.slice(0, -1)}', trailingSlash: true, output: 'export' };`,
  'app/layout.js': 'export default ({ children }) => <html><body>{children}</body></html>;',
  // The server evaluates the module too, as it renders the page.
  'app/page.js': "'use client';\nimport '../main.js';\nexport default () => <p>Ready</p>;",
});

for (const flag of ['--turbopack', '--webpack']) {
  test(`next build ${flag}`, async (t) => {
    const cwd = nextProject();
    await promisify(execFile)(process.execPath, [NEXT, 'build', flag], { cwd, env });
    await check(t, (await serve(t, join(cwd, 'out'))).url);
  });
}

test('next dev', async (t) => {
  const words = [NEXT, 'dev', '--hostname', '127.0.0.1', '--port', '0'];
  const server = spawn(process.execPath, words, { cwd: nextProject(), env, stdio: ['ignore', 'pipe', 'inherit'] });
  const ended = once(server, 'exit');
  t.after(() => server.kill() && ended);
  const origin = await new Promise((resolve, reject) => {
    server.stdout.on('data', (text) => `${text}`.match(/http:\/\/127\.0\.0\.1:\d+/)?.forEach(resolve));
    ended.then(() => reject(new Error('next dev has ended')));
  });
  await check(t, origin + BASE);
});
