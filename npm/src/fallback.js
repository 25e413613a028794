// The option `fallback`: an adapter, with the app's own ONNX Runtime Web behind it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { moduleResolve } from 'import-meta-resolve';

import { cached } from './cache.js';
import { Script, writeModule } from './script.js';

const IN_A_BROWSER = new Set(['browser', 'import']);

/**
 * @param {string} entry such as onnxruntime-web/webgpu
 * @param {string} importer
 */
function findRuntime(entry, importer) {
  try {
    const script = moduleResolve(entry, pathToFileURL(importer), IN_A_BROWSER);
    // Every entry is in `dist`.
    const { version } = JSON.parse(readFileSync(new URL('../package.json', script), 'utf8'));
    return { file: fileURLToPath(script), version };
  } catch (cause) {
    const advice = 'Install onnxruntime-web, or leave the option out';
    throw new Error(`The option fallback needs ${entry}, which ${importer} cannot import. ${advice}`, { cause });
  }
}

/**
 * The file of a module that stands for one of ONNX Runtime Web's entries. Each has its own WebAssembly, whose address
 * the app may have set, so the fallback is the very one that was imported.
 * @param {import('./project.js').Project} project
 * @param {{ adapter: string, entry: string, importer: string }} request
 */
export async function adapterWithFallback({ cache, options }, { adapter, entry, importer }) {
  const { file, version } = findRuntime(entry, importer);
  const script = new Script(join(cache, 'origin/content/adapter.js'), options);
  const text = script.text(`import { setFallback } from 'webnnc/runtime/fallback';
export ${adapter === 'ort' ? '{ default, InferenceSession, Tensor, env }' : '*'} from 'webnnc/runtime/${adapter}';
setFallback(${script.loader(file)}, ${JSON.stringify(version)});
`);
  const write = (/** @type {string} */ folder) => writeModule(join(folder, 'adapter.js'), text);
  return join(await cached(cache, text, text, write), 'adapter.js');
}
