// Weights in the Cache API.
import { failing, fails, load, looksUp, replace, requests, same, setting } from './check.js';

export async function servesReturnVisitsAndMendsBadEntries() {
  const [cache, downloads] = [`visits on ${setting.backend}`, requests(/\.bin$/)];
  const visit = async () => {
    let loaded;
    await looksUp(await load('lookup', { cache, onProgress: (progress) => ({ loaded } = progress) }));
    return [loaded, downloads()];
  };
  same([await visit(), await visit()], [[25_600, 3], [25_600, 3]]);
  const store = await caches.open(cache);
  const [first, second] = await store.keys();
  const bytes = new Uint8Array(await (await store.match(first)).arrayBuffer());
  bytes[9] ^= 1;
  await Promise.all([store.put(first, new Response(bytes)), store.put(second, new Response('short'))]);
  same([await visit(), await visit()], [[25_600, 5], [25_600, 5]]);
}

export async function storesNoDamagedFile() {
  const cache = `damage on ${setting.backend}`;
  await fails(load('lookup', { cache, baseUrl: failing('corrupt,404') }), '404');
  same(await (await caches.open(cache)).keys(), []);
}

export async function doesWithoutACacheThatFails() {
  const broken = () => () => Promise.reject(new DOMException('full', 'QuotaExceededError'));
  for (const [owner, method] of [[Cache, 'put'], [Cache, 'match'], [Cache, 'delete'], [CacheStorage, 'open']]) {
    replace(owner.prototype, method, broken);
    await looksUp(await load('lookup', { cache: 'failing' }));
  }
  replace(globalThis, 'caches', () => undefined);
  await looksUp(await load('lookup', { cache: true }));
}
