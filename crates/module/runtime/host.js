// What differs between a browser and Node.js.

/**
 * One of Node.js's modules, or nothing in a browser. Bundlers see no import here.
 * Electron's windows have those modules too, but not all of them work, so whatever knows of isolation is a browser.
 * @param {string} name
 */
export const builtIn = (name) =>
  ('crossOriginIsolated' in globalThis ? undefined : Reflect.get(globalThis, 'process')?.getBuiltinModule?.(name));

/**
 * Where one of the module's files is.
 * @param {URL} url as a bundler has left it. Next.js's are not real URLs, and have no protocol
 */
export function fileAt(url) {
  // Under jsdom, a test runner points the URL at a server that does not exist.
  const folder = url.protocol === 'http:' && builtIn('url') && /** @type {any} */ (import.meta).dirname;
  if (folder) return builtIn('url').pathToFileURL(`${folder}/${url.pathname.split('/').pop()}`);
  return url.protocol ? new URL(url.href.replace('?no-inline', '')) : url;
}

/** A timer would be slowed to 4 ms, or in a hidden tab to a second. */
export function nextTask() {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  }).then(() => port1.close());
}
