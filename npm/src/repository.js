// The files of a Transformers.js repository that a page needs.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

import { listHub } from './compiler.js';
import { SUFFIXES, parseGraphName } from './runtime/dtypes.js';

/** All that the library reads beside the graphs. */
const COMPANIONS = [
  'config.json',
  'generation_config.json',
  'tokenizer.json',
  'tokenizer_config.json',
  'preprocessor_config.json',
  'processor_config.json',
  'chat_template.jinja',
];

/** The library's own, for WebAssembly. */
const DEFAULT_DTYPE = 'q8';

/**
 * Where a repository's files come from, and the revision that they stand for.
 * @param {string} name
 * @param {import('../types/options.js').Repository} options
 */
export function sourceOf(name, { from = `hf:${name}`, revision }) {
  const pinned = from.match(/^hf:[^@]*@(.+)$/)?.[1];
  const lacksRevision = revision && !pinned && from.startsWith('hf:');
  return { from: lacksRevision ? `${from}@${revision}` : from, revision: revision ?? pinned ?? 'main' };
}

/**
 * @param {string} from a folder, or hf:OWNER/REPO[@REVISION]
 * @param {string} subfolder
 */
async function listFiles(from, subfolder) {
  if (from.startsWith('hf:')) return listHub(from);
  if (!existsSync(from)) throw new Error(`There is no folder ${from}. For one on the hub, write hf:OWNER/REPO`);
  const inner = existsSync(join(from, subfolder)) ? readdirSync(join(from, subfolder)) : [];
  return [...readdirSync(from), ...inner.map((name) => `${subfolder}/${name}`)];
}

/**
 * Leaves out the halves of a merged decoder, and other tools' variants such as `model_O2`.
 * @param {string[]} graphs
 */
function usualGraphs(graphs) {
  const halves = graphs.includes('decoder_model_merged') ? ['decoder_model', 'decoder_with_past_model'] : [];
  const isVariant = (/** @type {string} */ graph) =>
    graphs.some((other) => graph.startsWith(`${other}_`) && graph !== `${other}_merged`);
  return graphs.filter((graph) => !halves.includes(graph) && !isVariant(graph));
}

/**
 * Each file's name in the repository, and where to get it.
 * @param {string} from
 * @param {import('../types/options.js').Repository} options
 */
export async function chooseFiles(from, { dtype = DEFAULT_DTYPE, graphs, subfolder = 'onnx' }) {
  const files = await listFiles(from, subfolder);
  if (!files.includes('config.json')) throw new Error(`${from} has no config.json`);
  const prefix = subfolder && `${subfolder}/`;
  const models = files.filter((file) => file.startsWith(prefix) && /^[^/]+\.onnx$/.test(file.slice(prefix.length)));
  if (!models.length) {
    throw new Error(`${from} has no ${prefix}*.onnx. Find an ONNX export, or make one with optimum-cli export onnx`);
  }
  const all = [...new Set(models.map((file) => parseGraphName(file).graph))];
  /** @type {(graph: string, wanted: string) => string} */
  const fileOf = (graph, wanted) => {
    if (!Object.hasOwn(SUFFIXES, wanted)) {
      throw new Error(`The dtype "${wanted}" is none of ${Object.keys(SUFFIXES).join(', ')}`);
    }
    const file = `${prefix}${graph}${SUFFIXES[wanted]}.onnx`;
    if (models.includes(file)) return file;
    const dtypes = models.map(parseGraphName).filter((each) => each.graph === graph).map((each) => each.dtype);
    const advice = `Set dtype to ${dtypes.join(' or ')}, or leave "${graph}" out of the option graphs`;
    throw new Error(`${from} has no ${file}. ${dtypes.length ? advice : `Its graphs are ${all.join(', ')}`}`);
  };
  const chosen = (graphs ?? usualGraphs(all)).flatMap((graph) => {
    const wanted = typeof dtype === 'string' || Array.isArray(dtype) ? dtype : (dtype[graph] ?? DEFAULT_DTYPE);
    return [...new Set([wanted].flat())].map((each) => fileOf(graph, each));
  });
  const source = (/** @type {string} */ name) => ({
    name,
    from: from.startsWith('hf:') ? from.replace(/(?=@)|$/, () => `/${name}`) : join(from, name),
  });
  return { graphs: chosen.map(source), companions: COMPANIONS.filter((name) => files.includes(name)).map(source) };
}
