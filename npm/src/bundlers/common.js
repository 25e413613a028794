// What does not depend on the bundler, as hooks of unplugin.
import { leftoverWarning } from '../leftovers.js';
import { LOADED, REDIRECTED } from '../project.js';
import { BANNER } from '../script.js';

/**
 * @param {import('../project.js').Project} project
 * @returns {import('unplugin').UnpluginOptions}
 */
export const commonHooks = (project) => ({
  name: 'webnnc',
  enforce: 'pre',
  resolveId: { filter: { id: REDIRECTED }, handler: (name, importer) => project.redirect(name, importer) },
  load: {
    filter: { id: LOADED },
    handler(file) {
      return project.load(file, (watched) => this.addWatchFile(watched));
    },
  },
  transform: project.transform,
});

/**
 * For Rollup and Vite, whose output has one form.
 * @param {import('../project.js').Project} project
 * @param {{ warn(message: string): void }} context
 * @param {Record<string, { code?: string, source?: string | Uint8Array }>} bundle
 */
export function warnOfLeftovers({ options }, context, bundle) {
  const read = (/** @type {string} */ name) => bundle[name].code ?? Buffer.from(bundle[name].source ?? '');
  const warning = leftoverWarning(options, Object.keys(bundle), read);
  if (warning) context.warn(warning);
}

/** The scripts of ours that name files. */
export const NAMES_FILES = /[\\/](model|model\.static|files)\.js$/;

/**
 * Rollup and esbuild do not follow `new URL('./FILE', import.meta.url)`, so each one becomes what they do follow.
 * @param {string} code
 * @param {(name: string) => string} expressionFor the URL of a file beside the script
 */
export function replaceUrls(code, expressionFor) {
  if (!code.startsWith(BANNER)) return undefined;
  // The model's own names are in double quotes.
  const stringOrUrl = /"(?:[^"\\\n]|\\.)*"|new URL\('\.\/([\w.-]+)(?:\?no-inline)?', import\.meta\.url\)/g;
  return code.replace(stringOrUrl, (found, name) => (name ? expressionFor(name) : found));
}
