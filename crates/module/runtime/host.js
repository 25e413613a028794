// What differs between a browser and Node.js.

/**
 * One of Node.js's modules, or nothing in a browser. Bundlers see no import here.
 * @param {string} name
 */
export const builtIn = (name) => Reflect.get(globalThis, 'process')?.getBuiltinModule?.(name);

/**
 * @param {URL} url
 * @param {RequestInit} init
 * @returns {Promise<Response>}
 */
export async function request(url, init) {
  const files = url.protocol === 'file:' && builtIn('fs');
  if (!files) return fetch(url, init);
  return files.existsSync(url) ? new Response(await files.openAsBlob(url)) : new Response(null, { status: 404 });
}

/** A timer would be slowed to 4 ms, or in a hidden tab to a second. */
export function nextTask() {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  }).then(() => port1.close());
}
