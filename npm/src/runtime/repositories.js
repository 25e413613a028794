// The plugin replaces this with the files of each repository in its option `transformers`.

/** @typedef {{ name: string, size: number } & ({ url: URL } | import('./session.js').Graph)} File */

/** @type {Map<string, { revision: string, files: File[] }>} */
export default new Map();
