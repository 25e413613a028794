import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createRollupPlugin } from 'unplugin';

import { Project } from '../project.js';
import { NAMES_FILES, commonHooks, replaceUrls, warnOfLeftovers } from './common.js';

/**
 * Ships the files that a compiled module names.
 * @type {import('rollup').TransformHook}
 */
function shipFiles(code, script) {
  const replaced = NAMES_FILES.test(script) && replaceUrls(code, (name) => {
    const reference = this.emitFile({ type: 'asset', name, source: readFileSync(join(dirname(script), name)) });
    return `new URL(import.meta.ROLLUP_FILE_URL_${reference})`;
  });
  return replaced ? { code: replaced, map: null } : undefined;
}

const webnnc = createRollupPlugin((/** @type {import('../../types/options.js').Options | undefined} */ options) => {
  const project = new Project(options);
  return [
    {
      ...commonHooks(project),
      // Ahead of node-resolve, wherever that is listed.
      rollup: { resolveId: { order: 'pre', handler: (name, importer) => project.redirect(name, importer) } },
    },
    {
      name: 'webnnc-files',
      buildEnd() {
        for (const stub of project.stubs()) this.emitFile({ type: 'asset', ...stub });
      },
      rollup: {
        transform: shipFiles,
        generateBundle(_, bundle) {
          warnOfLeftovers(project, this, bundle);
        },
      },
    },
  ];
});

export { webnnc as default, webnnc as 'module.exports' };
