// Finding the compiler, which comes in a package for each platform.
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const require = createRequire(import.meta.url);

export function binaryPath() {
  if (process.env.WEBNNC_BINARY) return process.env.WEBNNC_BINARY;
  const [name, { version }] = [`webnnc-${process.platform}-${process.arch}`, require('../package.json')];
  const advice = `install ${name}-${version}.tgz beside webnnc, or set WEBNNC_BINARY to a webnnc that you have built`;
  let manifest;
  try {
    manifest = require.resolve(`${name}/package.json`);
  } catch (cause) {
    throw new Error(`The package ${name}, which holds the compiler, is missing: ${advice}`, { cause });
  }
  const found = require(manifest).version;
  if (found !== version) throw new Error(`webnnc is at ${version}, but ${name} is at ${found}: ${advice}`);
  return join(dirname(manifest), process.platform === 'win32' ? 'webnnc.exe' : 'webnnc');
}
