// What the plugins share: compiling a project's models, and writing the modules that lead to them.
import { existsSync } from 'node:fs';
import { copyFile, readFile, readdir, stat, writeFile } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

import { binaryPath } from './binary.js';
import { cached, digestOf } from './cache.js';
import { flagsFor, locate, webnnc } from './compiler.js';
import { adapterWithFallback } from './fallback.js';
import { ADAPTER, LIBRARY, adaptLibrary } from './library.js';
import { chooseFiles, sourceOf } from './repository.js';
import { STUB } from './runtime/stub.js';
import { BANNER, Script, row, slashed, writeModule } from './script.js';

/** @typedef {import('../types/options.js').Options} Options */
/** @typedef {(file: string) => void} Watch */

/** With these, a page may use threads. */
export const ISOLATION = {
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Embedder-Policy': 'require-corp',
};

/** What `redirect` and `load` may take. */
export const REDIRECTED = /^(onnxruntime-(web|common)|#?webnnc)(\/|$)/;
export const LOADED = /\.onnx$|[\\/]runtime[\\/](models|repositories)\.js$/;

const OPTIONS = ['cacheDir', 'compile', 'crossOriginIsolated', 'fallback', 'models', 'static', 'transformers', 'types'];
const REPOSITORY_OPTIONS = ['compile', 'dtype', 'from', 'graphs', 'revision', 'subfolder'];

const runtime = (/** @type {string} */ name) => slashed(fileURLToPath(new URL(`runtime/${name}`, import.meta.url)));
const json = JSON.stringify;

/**
 * @param {object} given
 * @param {string[]} known
 */
function checkNames(given, known) {
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  if (unknown) throw new TypeError(`webnnc has no option "${unknown}". It takes ${known.join(', ')}`);
}

export class Project {
  /** What relative paths start from. */
  root = process.cwd();

  /** @param {Options} options */
  constructor(options = {}) {
    checkNames(options, OPTIONS);
    for (const [name, repository] of Object.entries(options.transformers ?? {})) {
      if (Object(repository) !== repository) throw new TypeError(`In transformers, write ${json(name)}: { dtype }`);
      checkNames(repository, REPOSITORY_OPTIONS);
    }
    this.options = options;
  }

  get cache() {
    let folder = this.root;
    while (!existsSync(join(folder, 'package.json')) && dirname(folder) !== folder) folder = dirname(folder);
    const usual = join(dirname(folder) === folder ? this.root : folder, 'node_modules/.cache/webnnc');
    return resolve(this.root, this.options.cacheDir ?? usual);
  }

  /**
   * The file that an import stands for, if it is one of ours.
   * @param {string} name
   * @param {string} importer
   */
  async redirect(name, importer = '') {
    const standIn = this.#standInFor(name, importer);
    if (standIn && !this.options.fallback) return runtime(`${standIn.adapter}.js`);
    if (standIn) {
      const file = isAbsolute(importer) ? importer.replace(/\?.*/, '') : join(this.root, 'package.json');
      return slashed(await adapterWithFallback(this, { ...standIn, importer: file }));
    }
    const own = name.match(/^(?:#webnnc|webnnc\/runtime)\/(\w+)$/);
    if (own) return runtime(`${own[1]}.js`);
    const isOurCommon = name === 'onnxruntime-common' && slashed(importer).startsWith(runtime(''));
    return isOurCommon ? slashed(fileURLToPath(import.meta.resolve(name))) : undefined;
  }

  /**
   * The adapter that answers an import, and the entry of ONNX Runtime Web that it replaces.
   * @param {string} name
   * @param {string} importer
   */
  #standInFor(name, importer) {
    if (name.startsWith(ADAPTER)) return { adapter: 'transformers', entry: name.replace(ADAPTER, 'onnxruntime-web') };
    if (name === 'webnnc/ort') return { adapter: 'ort', entry: 'onnxruntime-web' };
    const isEntry = /^onnxruntime-web(\/[\w.-]+)?$/.test(name) && !name.includes('ort-wasm');
    return isEntry && this.options.models && !LIBRARY.test(importer) ? { adapter: 'ort', entry: name } : undefined;
  }

  /**
   * The code of a module, if it is one that is generated.
   * @param {string} file
   * @param {Watch} watch
   */
  async load(file, watch) {
    if (slashed(file) === runtime('models.js')) return this.#models(file, watch);
    if (slashed(file) === runtime('repositories.js')) return this.#repositories(file, watch);
    if (!file.endsWith('.onnx') || !isAbsolute(file)) return undefined;
    const { folder } = await this.#compile(file, watch);
    if (this.options.types !== false) await writeTypes(folder, file);
    return `export * from ${new Script(file, this.options).specifier(this.#entryIn(folder))};\n`;
  }

  /** The hook that adapts Transformers.js, if it is wanted. */
  get transform() {
    const handler = (/** @type {string} */ code, /** @type {string} */ file) => ({
      code: adaptLibrary(code, file),
      map: null,
    });
    return this.options.transformers && { filter: { id: LIBRARY }, handler };
  }

  /**
   * What the site serves in place of each model, by its path under `base`.
   * @param {string} base
   */
  stubs(base = '/') {
    const local = Object.keys(this.options.models ?? {}).filter((url) => !/^(\w+:|\/\/)/.test(url));
    return local.map((url) => {
      const path = decodeURIComponent(new URL(url, 'file:///').pathname);
      const isUnderBase = base.endsWith('/') && path.startsWith(base);
      return { fileName: path.slice(isUnderBase ? base.length : 1), source: STUB + url };
    });
  }

  /** @param {string} folder of a compiled model */
  #entryIn = (folder) => join(folder, this.options.static ? 'model.static.js' : 'model.js');

  /** @param {string} from */
  #resolve = (from) => (from.startsWith('hf:') ? from : resolve(this.root, from));

  /**
   * @param {string} from a path, or a file on the hub
   * @param {Watch} watch
   * @param {Options['compile']} compile
   */
  async #compile(from, watch, compile = this.options.compile) {
    const isLocal = !from.startsWith('hf:');
    // It is watched even if it cannot be read yet.
    if (isLocal) watch(from);
    const options = typeof compile === 'function' ? compile(slashed(from)) : compile;
    const { flags, files } = flagsFor(options ?? {}, this.root);
    const { path, dataFiles = [], inputs = [], outputs = [] } = await locate(from);
    const others = [...dataFiles.map((name) => join(dirname(path), name)), ...files];
    if (isLocal) others.forEach((file) => watch(file));
    // What is wrong with a file that cannot be read, the compiler says.
    const digests = await Promise.all([path, ...others, binaryPath()].map((file) => digestOf(file).catch(() => '')));
    const origin = [isLocal ? relative(this.root, from) : from, flags];
    const folder = await cached(this.cache, origin, digests, async (out) => {
      console.info(`webnnc: compiling ${from}`);
      const { stderr } = await webnnc(['compile', path, '--output', out, ...flags]);
      for (const note of stderr.match(/^note: .*/gm) ?? []) console.info(`  ${note}`);
    });
    // Models whose weights are in other files can have the same bytes.
    return { folder, digest: dataFiles.length ? null : digests[0], ports: { inputs, outputs } };
  }

  /**
   * @param {string} file
   * @param {Watch} watch
   */
  async #models(file, watch) {
    const script = new Script(file, this.options);
    let rows = '';
    for (const [url, from] of Object.entries(this.options.models ?? {})) {
      const { folder, digest, ports } = await this.#compile(this.#resolve(from), watch);
      rows += row({ url, digest, ...ports }, `module: ${script.loader(this.#entryIn(folder))}`);
    }
    return script.text(`export default [\n${rows}];\n`);
  }

  /**
   * @param {string} file
   * @param {Watch} watch
   */
  async #repositories(file, watch) {
    const script = new Script(file, this.options);
    let rows = '';
    for (const [name, options] of Object.entries(this.options.transformers ?? {})) {
      const { from, revision } = sourceOf(name, options);
      const { graphs, companions } = await chooseFiles(this.#resolve(from), options);
      const copies = await this.#copy(name, companions, watch);
      const copied = script.namespace(join(copies, 'files.js'));
      rows += `[${json(name)}, { revision: ${json(revision)}, files: [\n...${copied}.default,\n`;
      for (const graph of graphs) {
        const { folder, ports } = await this.#compile(graph.from, watch, options.compile);
        const module = `module: ${script.loader(this.#entryIn(folder))}`;
        rows += row({ name: graph.name, size: await weightBytes(folder), ...ports }, module);
      }
      rows += '] }],\n';
    }
    return script.text(`export default new Map([\n${rows}]);\n`);
  }

  /**
   * A folder with these files and `files.js`, which names them so that a bundler ships them.
   * @param {string} repository
   * @param {{ name: string, from: string }[]} files
   * @param {Watch} watch
   */
  async #copy(repository, files, watch) {
    const found = await Promise.all(files.map(async ({ name, from }) => {
      const path = from.startsWith('hf:') ? (await locate(from)).path : from;
      if (path === from) watch(path);
      return { name, path, size: (await stat(path)).size, digest: await digestOf(path) };
    }));
    // Vite would make a `data:` URL of a small one.
    const url = (/** @type {string} */ name) => `url: new URL('./${name}?no-inline', import.meta.url)`;
    const rows = found.map(({ name, size }) => row({ name, size }, url(name)));
    const script = `${BANNER}\nexport default [\n${rows.join('')}];\n`;
    return cached(this.cache, repository, [script, found.map(({ digest }) => digest)], async (out) => {
      await Promise.all(found.map(({ name, path }) => copyFile(path, join(out, name))));
      await writeModule(join(out, 'files.js'), script);
    });
  }
}

/** @param {string} folder */
async function weightBytes(folder) {
  const names = (await readdir(folder)).filter((name) => name.startsWith('weights-'));
  const files = await Promise.all(names.map((name) => stat(join(folder, name))));
  return files.reduce((total, { size }) => total + size, 0);
}

/**
 * Puts `NAME.onnx.d.ts` beside the model, unless the user has written one.
 * @param {string} folder
 * @param {string} model
 */
async function writeTypes(folder, model) {
  if (/[\\/]node_modules[\\/]/.test(model)) return;
  const [file, types] = [`${model}.d.ts`, await readFile(join(folder, 'model.d.ts'), 'utf8')];
  const present = await readFile(file, 'utf8').catch(() => BANNER);
  if (present === types || !present.startsWith(BANNER)) return;
  await writeFile(file, types).catch((error) => console.warn(`webnnc: cannot write the types: ${error.message}`));
}
