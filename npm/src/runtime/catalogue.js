// Which files of a repository the site has, and what to say of those that it lacks.
import { FALLBACK_ADVICE, hasFallback } from '#webnnc/fallback';
import repositories from '#webnnc/repositories';

import { parseGraphName } from './dtypes.js';

/** @typedef {{ revision?: string, dtype?: unknown, device?: unknown }} Request the library's options */

/** What the library asks for where the page names no revision. */
const DEFAULT_REVISION = 'main';

/** What follows a graph's name in that of its external data. */
export const EXTERNAL_DATA = /(?<=\.onnx)[._]data(_\d+)?$/;

const json = JSON.stringify;

/**
 * @param {string} name of a repository
 * @param {string} settings
 */
export const optionFor = (name, settings) =>
  `webnnc's plugin the option transformers: { ${json(name)}: { ${settings} } }`;

/**
 * The site's files of a repository, if it has the revision that is asked for.
 * @param {string} name
 * @param {Request} request
 */
export function filesOf(name, { revision } = {}) {
  const repository = repositories.get(name);
  if (!repository || [undefined, null, DEFAULT_REVISION, repository.revision].includes(revision)) {
    return repository?.files;
  }
  if (hasFallback()) return undefined;
  const fault = `The revision ${revision} of ${name} has not been compiled, only ${repository.revision}`;
  throw new Error(`${fault}. Give ${optionFor(name, `revision: ${json(revision)}`)}`);
}

/**
 * The settings that keep all that has been compiled, and add a graph in a data type.
 * @param {{ graph: string, dtype: string }[]} compiled
 * @param {{ graph: string, dtype: string }} wanted
 * @param {Request} request
 */
function settingsWith(compiled, wanted, { dtype: asked }) {
  const graphs = [...new Set([...compiled, wanted].map(({ graph }) => graph))];
  const byGraph = graphs.map((graph) => {
    const present = compiled.filter((each) => each.graph === graph).map(({ dtype }) => dtype);
    // The page is about to ask for its other graphs too.
    const next = graph === wanted.graph || Object(asked) !== asked ? wanted.dtype : Object(asked)[graph];
    const dtypes = [...new Set([...present, next ?? []].flat())];
    return { graph, value: dtypes.length > 1 ? `[${dtypes.map((each) => json(each)).join(', ')}]` : json(dtypes[0]) };
  });
  const isUniform = byGraph.every(({ value }) => value === byGraph[0].value);
  const each = byGraph.map(({ graph, value }) => `${json(graph)}: ${value}`);
  const dtype = `dtype: ${isUniform ? byGraph[0].value : `{ ${each.join(', ')} }`}`;
  const lacksGraph = compiled.length && compiled.every(({ graph }) => graph !== wanted.graph);
  return lacksGraph ? `${dtype}, graphs: ${json(graphs)}` : dtype;
}

/**
 * @param {string} name of a repository
 * @param {string} file of a graph
 * @param {Request} request
 */
export function notCompiled(name, file, request) {
  const others = repositories.get(name)?.files.filter((each) => 'module' in each).map((each) => each.name) ?? [];
  const compiled = others.map(parseGraphName);
  const wanted = parseGraphName(file);
  const sibling = compiled.find(({ graph }) => graph === wanted.graph);
  const isByDefault = sibling && !request.dtype && wanted.dtype === 'fp32';
  return new Error([
    `${name}/${file} has not been compiled${others.length ? `, only ${others.join(', ')}` : ''}`,
    isByDefault && 'The page names no dtype, and the library takes q8 only on the device wasm',
    `Give ${optionFor(name, settingsWith(compiled, wanted, request))}`,
    sibling ? `Or give the page's call the option dtype: ${json(sibling.dtype)}` : FALLBACK_ADVICE,
  ].filter(Boolean).join('. '));
}
