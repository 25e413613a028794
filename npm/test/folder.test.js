// A compiled folder, in bundlers without the plugin.
import assert from 'node:assert/strict';
import { join, resolve } from 'node:path';
import { test } from 'node:test';

import {
  BASE, INPUT, assertClose, contentsOf, listening, project, publish, reference, serve, tool, visit, webnnc,
} from './support.js';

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
    const root = project(FILES);
    const { url } = await publish(t, bundler, root);
    if (!bundler.endsWith('development')) assert.ok(!contentsOf(join(root, 'dist')).includes(root));
    await check(t, url);
    if (bundler === 'vite') await check(t, url, 'firefox');
  });
}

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
    await tool(cwd, 'next', 'build', flag);
    assert.ok(!contentsOf(join(cwd, 'out')).includes(cwd), 'the site names its sources');
    await check(t, (await serve(t, join(cwd, 'out'))).url);
  });
}

test('next dev', async (t) => {
  const words = [resolve('node_modules/.bin/next'), 'dev', '--hostname', '127.0.0.1', '--port', '0'];
  await check(t, (await listening(t, nextProject(), words)) + BASE);
});
