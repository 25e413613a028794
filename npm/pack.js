// Packs webnnc, and a compiler in the package of its platform: node pack.js BINARY FOLDER
import { execSync, spawnSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

/** Those that the release workflow builds. */
const PLATFORMS = ['darwin-arm64', 'darwin-x64', 'linux-arm64', 'linux-x64', 'win32-arm64', 'win32-x64'];

const here = (/** @type {string} */ name) => fileURLToPath(new URL(name, import.meta.url));
const [binary, output] = process.argv.slice(2).map((path) => resolve(path));
const manifest = JSON.parse(readFileSync(here('package.json'), 'utf8'));
const { version, license } = manifest;
const platform = `${process.platform}-${process.arch}`;

/**
 * @param {object} contents of its package.json
 * @param {(folder: string) => void} fill
 */
function pack(contents, fill) {
  const folder = mkdtempSync(join(tmpdir(), 'webnnc-pack-'));
  try {
    writeFileSync(join(folder, 'package.json'), `${JSON.stringify(contents, null, 2)}\n`);
    cpSync(here('../LICENSE'), join(folder, 'LICENSE'));
    fill(folder);
    const name = execSync('npm pack --silent', { cwd: folder, encoding: 'utf8' }).trim();
    cpSync(join(folder, name), join(output, name));
    console.log(join(output, name));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const reported = spawnSync(binary, ['--version'], { encoding: 'utf8' }).stdout?.trim();
if (reported !== `webnnc ${version}`) {
  console.error(`error: npm/package.json is at ${version}, but ${binary} --version says "${reported ?? ''}"`);
  process.exit(1);
}
mkdirSync(output, { recursive: true });

// npm looks optional dependencies up in its registry, where these names are not ours. It leaves optional peers alone.
const names = [...new Set([...PLATFORMS, platform])].map((each) => `webnnc-${each}`);
pack({
  ...manifest,
  devDependencies: undefined,
  overrides: undefined,
  peerDependencies: Object.fromEntries(names.map((name) => [name, version])),
  peerDependenciesMeta: Object.fromEntries(names.map((name) => [name, { optional: true }])),
}, (folder) => {
  for (const name of [...manifest.files, 'README.md']) cpSync(here(name), join(folder, name), { recursive: true });
});

pack({
  name: `webnnc-${platform}`,
  version,
  description: `The compiler of webnnc, for ${platform}`,
  license,
  os: [process.platform],
  cpu: [process.arch],
  preferUnplugged: true,
}, (folder) => {
  const copy = join(folder, process.platform === 'win32' ? 'webnnc.exe' : 'webnnc');
  cpSync(binary, copy, { dereference: true });
  chmodSync(copy, 0o755);
  // It only saves space, so a machine without `strip` does without. On macOS it would break the signature.
  if (process.platform === 'linux') spawnSync('strip', [copy]);
});
