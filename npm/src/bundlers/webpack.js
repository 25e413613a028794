import { createWebpackPlugin } from 'unplugin';

import { ISOLATION, LOADED, Project } from '../project.js';
import { commonHooks } from './common.js';

/** @typedef {import('../../types/options.js').Options} Options */

const webnnc = createWebpackPlugin((/** @type {Options | undefined} */ options) => {
  const project = new Project(options);
  let base = '/';
  return {
    ...commonHooks(project),
    load: {
      filter: { id: LOADED },
      handler(file) {
        const native = this.getNativeBuildContext?.();
        const loader = native?.framework === 'webpack' ? native.loaderContext : undefined;
        // With a rule of their own for the file, the user wants its URL.
        if (loader?._module?.type.startsWith('asset')) return undefined;
        // webpack's own cache knows neither the options nor the compiler's version.
        loader?.cacheable(false);
        return project.load(file, (watched) => this.addWatchFile(watched));
      },
    },
    webpack({ context, options: config }) {
      project.root = context;
      if (typeof config.output.publicPath === 'string') base = config.output.publicPath;
      // `new URL('./model.onnx', import.meta.url)` still means the file itself.
      for (const rule of /** @type {any[]} */ (config.module.rules)) {
        if (rule?.use?.[0]?.options?.plugin?.name === 'webnnc') rule.dependency = { not: ['url'] };
      }
      if (project.options.crossOriginIsolated) {
        const server = (config.devServer ||= {});
        server.headers = withIsolation(server.headers);
      }
    },
    buildEnd() {
      for (const stub of project.stubs(base)) this.emitFile({ type: 'asset', ...stub });
    },
  };
});

/**
 * @param {any} headers in any form that webpack-dev-server takes
 * @returns {unknown}
 */
function withIsolation(headers) {
  if (typeof headers === 'function') return (/** @type {unknown[]} */ ...given) => withIsolation(headers(...given));
  if (!Array.isArray(headers)) return { ...ISOLATION, ...headers };
  return [...Object.entries(ISOLATION).map(([key, value]) => ({ key, value })), ...headers];
}

export { webnnc as default, webnnc as 'module.exports' };
