/** @param {URL} url */
export async function fetchJson(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`Cannot load ${url}: the server answered ${response.status}`);
  return response.json();
}
