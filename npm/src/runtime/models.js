// The plugin replaces this with the models of its option `models`.

/** @type {(import('./session.js').Graph & { url: string, digest: string | null })[]} */
export default [];
