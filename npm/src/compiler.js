// Calling the compiler.
import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';

import { binaryPath } from './binary.js';

/**
 * A model on this machine. Only ONNX files have more than a path.
 * @typedef {import('./runtime/session.js').Ports & { path: string, dataFiles?: string[] }} Source
 */

/**
 * Answers with what it printed, or throws its error message.
 * @param {string[]} words
 */
export async function webnnc(words) {
  const [binary, env] = [binaryPath(), { ...process.env, NO_COLOR: '1' }];
  return promisify(execFile)(binary, words, { env, maxBuffer: Infinity }).catch((cause) => {
    const silent = `Cannot run ${binary}: ${cause.signal ?? cause.code}`;
    throw new Error(cause.stderr?.replace(/^error: /m, '').trim() || silent);
  });
}

/**
 * Downloads it, if it is on the hub.
 * @param {string} file a path, or hf:OWNER/REPO[/FILE][@REVISION]
 * @returns {Promise<Source>}
 */
export const locate = async (file) => JSON.parse((await webnnc(['locate', file])).stdout);

/**
 * @param {string} repository hf:OWNER/REPO[@REVISION]
 * @returns {Promise<string[]>}
 */
export const listHub = async (repository) => JSON.parse((await webnnc(['locate', '--list', repository])).stdout);

/**
 * The flags of `webnnc compile` for some options, and the files that they name. The compiler checks them.
 * @param {import('../types/options.js').CompileOptions} options
 * @param {string} root
 */
export function flagsFor(options, root) {
  const [flags, files] = /** @type {string[][]} */ ([[], []]);
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || value === false) continue;
    const flag = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    if (name === 'overrideDimsFile' || (name === 'target' && value !== 'portable')) {
      files.push(resolve(root, value));
      flags.push(`${flag}=${files.at(-1)}`);
    } else if (Array.isArray(value)) {
      flags.push(...value.map((tensor) => `${flag}=${tensor.replaceAll(',', '\\,')}`));
    } else if (typeof value === 'object') {
      flags.push(...Object.entries(value).map(([key, each]) => `${flag}=${key}=${each}`));
    } else {
      flags.push(value === true ? flag : `${flag}=${value}`);
    }
  }
  return { flags, files };
}
