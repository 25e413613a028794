// A model in the build of a server.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, renameSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { basename, join } from 'node:path';
import { test } from 'node:test';

import { COMMONJS, FOLDER, assertRan, importing } from './hosts.js';
import { listening, project, run, tool } from './support.js';

const FILES = { ...FOLDER, 'dense.onnx': { from: 'models/dense.onnx' } };

/** Leaves a build with nothing that it was made from, as on the machine that serves it. */
function deploy(root, output) {
  const target = project({ 'package.json': '{ "type": "module" }' });
  renameSync(join(root, output), join(target, output));
  rmSync(root, { recursive: true });
  return target;
}

const answerAt = async (url) => (await fetch(url)).json();

async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

test('vite build --ssr', async () => {
  const root = project({
    ...FILES,
    'package.json': COMMONJS,
    'vite.config.mjs': "import webnnc from 'webnnc/vite';\nexport default { plugins: [webnnc()] };",
    'server.mjs': `${importing()}import * as imported from './dense.onnx';
      console.log(JSON.stringify([await probe(load), await probe(imported.load)]));`,
  });
  await tool(root, 'vite', 'build', '--ssr', 'server.mjs');
  const { stdout } = await run(deploy(root, 'dist'), process.execPath, 'dist/server.mjs');
  JSON.parse(stdout).forEach((answer) => assertRan(answer));
});

test('without the plugin, a server says that it lacks it', async () => {
  const root = project({ ...FOLDER, 'server.mjs': `${importing()}await probe(load);` });
  await tool(root, 'vite', 'build', '--ssr', 'server.mjs');
  await assert.rejects(run(root, process.execPath, 'dist/server.js'), /is missing.*needs webnnc's plugin/);
});

test("SvelteKit runs it in a route and while it prerenders, and does not publish the server's weights", async (t) => {
  const route = `${importing('../../../dense.onnx', '../../../')}
    export const GET = async () => Response.json(await probe(load));`;
  const root = project({
    ...FILES,
    'package.json': '{ "type": "module" }',
    'svelte.config.js': `import adapter from '@sveltejs/adapter-node';
      export default { kit: { adapter: adapter({ out: 'site' }), paths: { base: '/app' } } };`,
    'vite.config.js': `import { sveltekit } from '@sveltejs/kit/vite';
      import webnnc from 'webnnc/vite';
      export default { plugins: [sveltekit(), webnnc()] };`,
    'src/app.html': '<html><head>%sveltekit.head%</head><body><div>%sveltekit.body%</div></body></html>',
    'src/routes/live/+server.js': route,
    'src/routes/ahead.json/+server.js': `${route}\nexport const prerender = true;`,
  });
  await tool(root, 'vite', 'build');
  const target = deploy(root, 'site');
  assert.doesNotMatch(readdirSync(join(target, 'site/client'), { recursive: true }).join(), /weights/);
  const origin = await listening(t, target, ['site'], { HOST: '127.0.0.1', PORT: await freePort() });
  for (const path of ['live', 'ahead.json']) assertRan(await answerAt(`${origin}/app/${path}`));
});

const WITH_PLUGIN = 'webpack: (config) => ({ ...config, plugins: [...config.plugins, webnnc()] })';

const NEXT_BUILDS = [
  { flag: '--turbopack', model: '../../model/model.js', setting: '' },
  { flag: '--webpack', model: '../../dense.onnx', setting: WITH_PLUGIN },
];

for (const { flag, model, setting } of NEXT_BUILDS) {
  test(`a route of next build ${flag}`, async (t) => {
    const root = project({
      ...FILES,
      'package.json': '{ "type": "module" }',
      'next.config.js': `import webnnc from 'webnnc/webpack';\nexport default { output: 'standalone', ${setting} };`,
      'app/probe/route.js': `${importing(model, '../../')}
        export const GET = async () => Response.json(await probe(load));`,
    });
    await tool(root, 'next', 'build', flag);
    const server = join('.next/standalone', basename(root), 'server.js');
    const address = { HOSTNAME: '127.0.0.1', PORT: await freePort() };
    assertRan(await answerAt(`${await listening(t, deploy(root, '.next'), [server], address)}/probe`));
  });
}
