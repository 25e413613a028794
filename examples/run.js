// Compiles an example's model, and then serves the page or builds it for production.

import { spawnSync } from 'node:child_process';
import { copyFile, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, createServer } from 'vite';

const TOKENIZER = ['tokenizer.json', 'tokenizer_config.json'];

/** @type {Record<string, { model: string, flags: string[], companions: string[] }>} */
const EXAMPLES = {
  'semantic-search': { model: 'hf:Xenova/all-MiniLM-L6-v2', flags: [], companions: TOKENIZER },
  'image-classification': {
    model: 'hf:Xenova/resnet-50',
    flags: ['--override-dims-file', 'dims.json'],
    companions: ['config.json', 'preprocessor_config.json'],
  },
  'text-generation': {
    model: 'hf:HuggingFaceTB/SmolLM2-135M-Instruct',
    flags: ['--kv-cache', '512'],
    companions: TOKENIZER,
  },
};

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/**
 * Runs a program that reports its own errors.
 * @param {string} program
 * @param {string[]} words
 * @param {string} cwd
 */
function run(program, words, cwd) {
  const { error, status } = spawnSync(program, words, { cwd, stdio: 'inherit' });
  if (error) fail(`cannot run ${program} (${error.message}): install it, or set WEBNNC to its path`);
  if (status !== 0) process.exit(1);
}

/**
 * Copies a file from the model's repository on the hub, or from beside a local model.
 * @param {string} model
 * @param {string} name
 * @param {string} destination
 */
async function fetchCompanion(model, name, destination) {
  const [, repository, revision = 'main'] = model.match(/^hf:([^/]+\/[^/@]+)[^@]*(?:@(.+))?$/) ?? [];
  if (!repository) return copyFile(join(dirname(model), name), destination);
  const { HF_ENDPOINT, HF_TOKEN } = process.env;
  const hub = (HF_ENDPOINT || 'https://huggingface.co').replace(/\/$/, '');
  const url = `${hub}/${repository}/resolve/${encodeURIComponent(revision)}/${name}`;
  const response = await fetch(url, { headers: HF_TOKEN ? { Authorization: `Bearer ${HF_TOKEN}` } : {} });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  await writeFile(destination, new Uint8Array(await response.arrayBuffer()));
}

const [action, name, chosen] = process.argv.slice(2);
if (!Object.hasOwn(EXAMPLES, name)) fail(`name an example: ${Object.keys(EXAMPLES).join(', ')}`);
const { model: usual, flags, companions } = EXAMPLES[name];
const root = resolve(name);
// npm runs scripts in its own folder, and a path is from the one that the user is in.
const model = !chosen || chosen.startsWith('hf:') ? (chosen ?? usual) : resolve(process.env.INIT_CWD ?? '.', chosen);

run(process.env.WEBNNC ?? 'webnnc', ['compile', model, '-o', 'model', ...flags], root);
for (const file of companions) {
  await fetchCompanion(model, file, join(root, 'model', file)).catch((error) => {
    fail(`the example needs the model's ${file}: ${error.cause?.message ?? error.message}`);
  });
}

const config = { root, configFile: resolve('vite.config.js') };
if (action === 'build') {
  run(process.execPath, [fileURLToPath(import.meta.resolve('typescript/bin/tsc'))], root);
  await build(config);
} else {
  (await (await createServer(config)).listen()).printUrls();
}
