#!/usr/bin/env node
import { spawn } from 'node:child_process';
import { constants } from 'node:os';

import { binaryPath } from '../src/binary.js';

/** @param {Error} error */
function fail(error) {
  console.error(`error: ${error.message}`);
  process.exit(1);
}

try {
  const child = spawn(binaryPath(), process.argv.slice(2), { stdio: 'inherit' });
  for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM'])) process.on(signal, () => child.kill(signal));
  child.on('error', fail);
  child.on('exit', (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
} catch (error) {
  fail(/** @type {Error} */ (error));
}
