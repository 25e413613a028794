import { createVitePlugin } from 'unplugin';

import { ISOLATION, LOADED, Project } from '../project.js';
import { commonHooks, warnOfLeftovers } from './common.js';
import { serverFiles } from './vite-server.js';

/** For a `require` in a dependency, Vite needs each entry point by its whole name. */
const RUNTIME = ['', '/wasm', '/webgpu', '/webgl', '/jspi', '/all'].map((entry) => `onnxruntime-web${entry}`);

/** @param {import('../../types/options.js').Options} [options] */
function webnnc(options) {
  const project = new Project(options);
  /** @type {import('vite').ResolvedConfig} */
  let config;
  /** @type {import('vite').Plugin['load']} */
  const load = {
    filter: { id: LOADED },
    handler(file) {
      // With `assetsInclude`, the user wants the file's URL.
      return config.assetsInclude(file) ? undefined : project.load(file, (watched) => this.addWatchFile(watched));
    },
  };
  const plugin = (/** @type {Partial<import('vite').Plugin>} */ hooks) =>
    createVitePlugin(() => ({ ...commonHooks(project), vite: { load, ...hooks } }))();

  const main = plugin({
    config() {
      const { crossOriginIsolated, models, transformers } = project.options;
      const headers = crossOriginIsolated ? ISOLATION : {};
      // What is bundled ahead for the development server passes no plugin.
      const exclude = ['webnnc', models && RUNTIME, (models || transformers) && '@huggingface/transformers'];
      return {
        optimizeDeps: { exclude: exclude.flatMap((name) => name || []) },
        worker: { plugins: () => [plugin({})] },
        server: { headers },
        preview: { headers },
      };
    },
    configResolved(resolved) {
      [config, project.root] = [resolved, resolved.root];
    },
    configureServer({ middlewares }) {
      const stubs = new Map(project.stubs(config.base).map(({ fileName, source }) => [config.base + fileName, source]));
      middlewares.use((request, response, next) => {
        const stub = [...stubs].find(([path]) => encodeURI(path) === request.url?.split('?')[0]);
        return stub ? response.end(stub[1]) : next();
      });
    },
    generateBundle: {
      // By then the Workers' bundles are part of it.
      order: 'post',
      handler(_, bundle) {
        warnOfLeftovers(project, this, bundle);
        if (this.environment?.config.consumer === 'server') return;
        for (const stub of project.stubs(config.base)) this.emitFile({ type: 'asset', ...stub });
      },
    },
  });
  return [main, serverFiles()];
}

export { webnnc as default, webnnc as 'module.exports' };
