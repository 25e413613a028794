import { readFileSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { createEsbuildPlugin } from 'unplugin';

import { leftoverWarning } from '../leftovers.js';
import { LOADED, Project, REDIRECTED } from '../project.js';
import { NAMES_FILES, replaceUrls } from './common.js';

/** Marks an import of a file's URL. */
const AS_FILE = '?webnnc-file';

/**
 * Ships the files that a compiled module names.
 * @param {import('esbuild').PluginBuild} build
 */
function shipFiles(build) {
  build.onLoad({ filter: NAMES_FILES, namespace: 'file' }, async ({ path }) => {
    let imports = '';
    const code = replaceUrls(await readFile(path, 'utf8'), (name) => {
      const binding = `webnncFile${imports.length}`;
      imports += `import ${binding} from './${name}${AS_FILE}';\n`;
      return `new URL(${binding}, import.meta.url)`;
    });
    if (!code) return undefined;
    const text = "A compiled model finds its files by import.meta.url, so it needs format: 'esm'";
    return build.initialOptions.format === 'esm' ? { contents: code + imports } : { errors: [{ text }] };
  });
  build.onResolve({ filter: /\?webnnc-file$/ }, ({ path, resolveDir }) => ({
    path: join(resolveDir, path.slice(0, -AS_FILE.length)),
    namespace: 'webnnc-file',
  }));
  build.onLoad({ filter: /./, namespace: 'webnnc-file' }, async ({ path }) => ({
    contents: await readFile(path),
    loader: 'file',
  }));
}

/**
 * @param {Project} project
 * @param {import('esbuild').PluginBuild} build
 */
function warnOfLeftovers({ options, root }, build) {
  build.initialOptions.metafile = true;
  build.onEnd(({ metafile, outputFiles }) => {
    const read = (/** @type {string} */ name) => {
      const file = resolve(root, name);
      return outputFiles ? (outputFiles.find(({ path }) => path === file)?.text ?? '') : readFileSync(file);
    };
    const { outdir, outfile } = build.initialOptions;
    const text = (outdir || outfile) && leftoverWarning(options, Object.keys(metafile?.outputs ?? {}), read);
    return { warnings: text ? [{ text }] : [] };
  });
}

const webnnc = createEsbuildPlugin((/** @type {import('../../types/options.js').Options | undefined} */ options) => {
  const project = new Project(options);
  return {
    name: 'webnnc',
    transform: project.transform,
    esbuild: {
      onLoadFilter: /transformers[\w.]*\.js$/,
      // unplugin would move what it resolves out of the namespace of files, and stop watching after an error.
      setup(build) {
        const { absWorkingDir, loader, outdir, outfile, write } = build.initialOptions;
        project.root = absWorkingDir ?? project.root;
        build.onResolve({ filter: REDIRECTED }, async ({ path, importer }) => {
          const file = await project.redirect(path, importer);
          return file ? { path: resolve(file) } : undefined;
        });
        build.onLoad({ filter: LOADED, namespace: 'file' }, ({ path }) => {
          // With a loader of their own for the file, the user wants its URL or its bytes.
          if (path.endsWith('.onnx') && loader?.['.onnx']) return undefined;
          const watchFiles = /** @type {string[]} */ ([]);
          return project.load(path, (file) => watchFiles.push(file)).then(
            (contents) => (contents ? { contents, watchFiles, loader: 'js' } : undefined),
            (error) => ({ errors: [{ text: error.message }], watchFiles }),
          );
        });
        shipFiles(build);
        warnOfLeftovers(project, build);
        build.onEnd(async ({ errors }) => {
          const folder = outdir ?? (outfile && dirname(outfile));
          if (errors.length || !folder || write === false) return;
          for (const { fileName, source } of project.stubs()) {
            const file = resolve(project.root, folder, fileName);
            await mkdir(dirname(file), { recursive: true });
            await writeFile(file, source);
          }
        });
      },
    },
  };
});

export { webnnc as default, webnnc as 'module.exports' };
