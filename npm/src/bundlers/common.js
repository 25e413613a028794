// What does not depend on the bundler, as hooks of unplugin.
import { BANNER, LOADED, REDIRECTED } from '../project.js';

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

/** The scripts of ours that name files. */
export const NAMES_FILES = /[\\/](model|files)\.js$/;

/**
 * Rollup and esbuild do not follow `new URL('./FILE', import.meta.url)`, so each one becomes what they do follow.
 * @param {string} code
 * @param {(name: string) => string} expressionFor the URL of a file beside the script
 */
export function replaceUrls(code, expressionFor) {
  if (!code.startsWith(BANNER)) return undefined;
  // The model's own names are in double quotes.
  return code.replace(/"(?:[^"\\\n]|\\.)*"|new URL\('\.\/([\w.-]+)', import\.meta\.url\)/g, (found, name) =>
    name ? expressionFor(name) : found);
}
