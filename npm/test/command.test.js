// The command, and the packages that hold it.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';

import { webnnc } from './support.js';

const PLATFORM = `webnnc-${process.platform}-${process.arch}`;
const manifest = (name) => JSON.parse(readFileSync(`node_modules/${name}/package.json`));

test('the command passes on its output and its exit code', () => {
  assert.equal(webnnc('--version').stdout, `webnnc ${manifest('webnnc').version}\n`);
  const blocked = webnnc('compile', 'models/blocked.onnx');
  assert.equal(blocked.status, 1);
  assert.match(blocked.stderr, /Frobnicate/);
  assert.equal(webnnc('compile', '--unknown').status, 2);
});

test('installing runs no script, and asks no registry for a package of ours', () => {
  for (const name of ['webnnc', PLATFORM]) {
    const { scripts, dependencies, optionalDependencies } = manifest(name);
    assert.equal(scripts, undefined);
    assert.doesNotMatch(Object.keys({ ...dependencies, ...optionalDependencies }).join(), /webnnc/);
  }
  assert.deepEqual(manifest('webnnc').peerDependenciesMeta[PLATFORM], { optional: true });
});

test('without the package of its platform, the command names it', (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'webnnc-alone-'));
  t.after(() => rmSync(folder, { recursive: true }));
  cpSync('node_modules/webnnc', folder, { recursive: true });
  const { status, stderr } = spawnSync(process.execPath, [join(folder, 'bin/webnnc.js')], { encoding: 'utf8' });
  assert.equal(status, 1);
  assert.match(stderr, new RegExp(`^error: .*install ${PLATFORM}-.*\\.tgz`));
});
