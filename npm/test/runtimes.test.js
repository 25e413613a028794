// A compiled folder in Node.js, in its peers, and in test runners.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';

import { COMMONJS, FOLDER, assertRan, importing } from './hosts.js';
import { project, run, tool, webnnc } from './support.js';

const MAIN = `${importing()}console.log(JSON.stringify(await probe(load)));`;
const BUN = `@oven/bun-${process.platform}-${process.arch.replace('arm64', 'aarch64')}`;

const RUNTIMES = {
  'Node.js': [process.execPath],
  'Node.js on ARM': [process.env.WEBNNC_ARM_NODE],
  Deno: [process.execPath, process.env.WEBNNC_DENO, 'run', '--allow-read'],
  Bun: [resolve('node_modules', BUN, 'bin/bun')],
};

for (const [name, command] of Object.entries(RUNTIMES)) {
  test(`${name} runs it in a new npm project, and exits`, async () => {
    const root = project({ ...FOLDER, 'package.json': COMMONJS, 'main.mjs': MAIN });
    assertRan(JSON.parse((await run(root, ...command, 'main.mjs')).stdout));
  });
}

test("a user's package.json stays as it is, and their scripts get none", () => {
  const compile = (folder) => webnnc('compile', 'models/dense.onnx', '-o', folder).stderr;
  const root = project({ 'package.json': COMMONJS, 'src/old.js': 'require("fs");', 'lib/inner/old.js': '' });
  for (const folder of ['.', 'src', 'lib']) assert.match(compile(join(root, folder)), /package.json makes.*CommonJS/);
  assert.equal(readFileSync(join(root, 'package.json'), 'utf8'), COMMONJS);
  assert.ok(!existsSync(join(root, 'src/package.json')) && !existsSync(join(root, 'lib/package.json')));
  assert.doesNotMatch(compile(join(root, 'src/model')), /CommonJS/);
});

test("webpack reads the plugin's cache in a new npm project", async () => {
  const root = project({
    'package.json': COMMONJS,
    'probe.mjs': FOLDER['probe.mjs'],
    'main.mjs': `${importing('../models/dense.onnx')}
      probe(load).then((answer) => console.log(JSON.stringify(answer)));`,
    'build.js': `
      const plugins = [require('webnnc/webpack')({ types: false })];
      require('webpack')({ entry: './main.mjs', target: 'node', mode: 'production', plugins }, (error, stats) => {
        if (error || stats.hasErrors()) throw error ?? stats.toString('errors-only');
      });`,
  });
  await run(root, process.execPath, 'build.js');
  assertRan(JSON.parse((await run(root, process.execPath, 'dist/main.js')).stdout));
});

test('vitest runs it under jsdom, with arrays of any realm', async () => {
  const root = project({
    ...FOLDER,
    'dense.test.js': `${importing()}
      import { writeFileSync } from 'node:fs';
      import { runInNewContext } from 'node:vm';
      import { expect, test } from 'vitest';

      test('it runs', async () => {
        expect(document.body).toBeTruthy();
        writeFileSync('answer.json', JSON.stringify(await probe(load)));
        const model = await load();
        const rowsOf = async (data) => [...(await model.run({ x: { data, shape: [1, 64] } })).y.data];
        const foreign = runInNewContext('new Float32Array(70).fill(1).subarray(6)');
        expect(await rowsOf(foreign)).toEqual(await rowsOf(new Float32Array(64).fill(1)));
        await expect(rowsOf(runInNewContext('new Int8Array(64)'))).rejects.toThrow('not Int8Array');
      });`,
  });
  for (const pool of ['forks', 'vmThreads']) {
    await tool(root, 'vitest', 'run', '--environment=jsdom', `--pool=${pool}`, '--testTimeout=60000');
    assertRan(JSON.parse(readFileSync(join(root, 'answer.json'))));
  }
});
