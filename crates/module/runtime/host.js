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
