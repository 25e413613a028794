import { readFileSync } from 'node:fs';
import { createWebpackPlugin } from 'unplugin';

import { leftoverWarning } from '../leftovers.js';
import { ISOLATION, LOADED, Project } from '../project.js';
import { BANNER } from '../script.js';
import { NAMES_FILES, commonHooks } from './common.js';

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
    webpack(compiler) {
      const { context, options: config } = compiler;
      project.root = context;
      warnOfLeftovers(project, compiler);
      compiler.hooks.initialize.tap('webnnc', () => keepFilesOnServer(config));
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

/** @param {string} path */
const namesFiles = (path) => NAMES_FILES.test(path) && readFileSync(path, 'utf8').startsWith(BANNER);

/**
 * A server reads a model's files from its disk, where its build would give their addresses on the site.
 * @param {import('webpack').WebpackOptionsNormalized} config
 */
function keepFilesOnServer({ externalsPresets, module }) {
  if (!externalsPresets.node || externalsPresets.web) return;
  // Next.js leaves a file that ends in .wasm out of a deployment.
  const generator = { publicPath: './', filename: 'webnnc/[contenthash].bin' };
  module.rules.push(
    { test: namesFiles, parser: { url: true } },
    { issuer: namesFiles, dependency: 'url', generator },
  );
}

/**
 * @param {Project} project
 * @param {import('webpack').Compiler} compiler
 */
function warnOfLeftovers({ options }, { hooks, webpack }) {
  hooks.thisCompilation.tap('webnnc', (compilation) => {
    compilation.hooks.afterProcessAssets.tap('webnnc', (assets) => {
      const warning = leftoverWarning(options, Object.keys(assets), (name) => assets[name].source());
      if (warning) compilation.warnings.push(new webpack.WebpackError(`webnnc: ${warning}`));
    });
  });
}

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
