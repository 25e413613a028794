// Puts an example's model in its folder, and then serves the page or builds it for production.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, createServer } from 'vite';

import { exportResnet } from './camera/export.js';
import { exportLlama } from './chat/export.js';
import { fillFolder } from './model-folder.js';

/** The model that each page imports. For Transformers.js, the plugin fetches it. */
const MODELS = {
  'semantic-search': 'hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx',
  chat: 'hf:HuggingFaceTB/SmolLM2-135M-Instruct/model.safetensors',
  'speech-to-text': undefined,
  camera: 'hf:microsoft/resnet-18/model.safetensors',
};

const TOKENIZER = ['tokenizer.json', 'tokenizer_config.json'];
const COMPANIONS = ['config.json', 'chat_template.jinja', ...TOKENIZER];

/**
 * Runs a package's command, which reports its own errors.
 * @param {string} name of the package
 * @param {string} script
 * @param {string[]} words
 * @param {'pipe' | 'inherit'} output
 */
function run(name, script, words, output) {
  const file = fileURLToPath(new URL(script, import.meta.resolve(`${name}/package.json`)));
  try {
    return execFileSync(process.execPath, [file, ...words], { stdio: ['ignore', output, 'inherit'], encoding: 'utf8' });
  } catch {
    process.exit(1);
  }
}

const locate = (/** @type {string[]} */ ...words) =>
  JSON.parse(run('webnnc', 'bin/webnnc.js', ['locate', ...words], 'pipe'));

/**
 * The configuration and the tokenizer: from the top of the model's repository, or from beside or above a local model.
 * @param {string} model
 * @returns {string[]}
 */
function companionsOf(model) {
  const [, repository, revision = ''] = model.match(/^(hf:[^/]+\/[^/@]+)[^@]*(@.+)?$/) ?? [];
  if (!repository) {
    return COMPANIONS.flatMap((name) => ['..', '../..'].map((up) => join(model, up, name)).find(existsSync) ?? []);
  }
  const files = locate('--list', repository + revision).filter((name) => COMPANIONS.includes(name));
  return files.map((name) => locate(`${repository}/${name}${revision}`).path);
}

/**
 * @param {string} model
 * @param {string} folder
 * @param {{ exporter: (folder: string) => void, needs: string[] }} kind what writes the graph of a checkpoint, and
 *   the companions that the page reads
 */
function copyModel(model, folder, { exporter, needs }) {
  const { path, dataFiles = [] } = locate(model);
  const isCheckpoint = model.includes('.safetensors');
  const sources = new Map([[isCheckpoint ? 'model.safetensors' : 'model.onnx', path]]);
  for (const name of dataFiles) sources.set(name, join(dirname(path), name));
  for (const file of companionsOf(model)) sources.set(basename(file), file);
  try {
    const missing = needs.filter((name) => !sources.has(name));
    if (missing.length) {
      throw new Error(`${model} has no ${missing.join(' or ')}. Put that beside the model, or one folder up`);
    }
    fillFolder(folder, sources, isCheckpoint ? { name: 'model.onnx', write: () => exporter(folder) } : undefined);
  } catch (error) {
    console.error(`error: ${/** @type {Error} */ (error).message}`);
    process.exit(1);
  }
}

const [action, name, chosen] = process.argv.slice(2);
if (!Object.hasOwn(MODELS, name)) {
  console.error(`error: name an example: ${Object.keys(MODELS).join(', ')}`);
  process.exit(2);
}
const [root, usual] = [resolve(name), Reflect.get(MODELS, name)];
if (chosen && !usual) {
  console.error(`error: ${name} names its model in worker.js and vite.config.js. Change it there`);
  process.exit(2);
}
// npm runs scripts in its own folder, and a path is from the one that the user is in.
const model = !chosen || chosen.startsWith('hf:') ? (chosen ?? usual) : resolve(process.env.INIT_CWD ?? '.', chosen);
const camera = { exporter: exportResnet, needs: ['config.json'] };
const text = { exporter: exportLlama, needs: TOKENIZER };
if (model) copyModel(model, join(root, 'model'), name === 'camera' ? camera : text);
// Two servers would each empty a shared one.
const cacheDir = resolve('node_modules/.vite', name);

if (action === 'build') {
  // The plugin writes the model's types as it builds.
  await build({ root, cacheDir, base: './' });
  run('typescript', 'bin/tsc', ['-p', root], 'inherit');
} else {
  (await (await createServer({ root, cacheDir })).listen()).printUrls();
}
