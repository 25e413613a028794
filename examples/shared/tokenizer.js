import { Tokenizer } from '@huggingface/tokenizers';

/** @param {URL} url */
async function fetchJson(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`Cannot load ${url}: the server answered ${response.status}`);
  return response.json();
}

/**
 * @param {URL} vocabularyUrl of tokenizer.json
 * @param {URL} configUrl of tokenizer_config.json
 */
export async function loadTokenizer(vocabularyUrl, configUrl) {
  const [vocabulary, config] = await Promise.all([vocabularyUrl, configUrl].map(fetchJson));
  return { tokenizer: new Tokenizer(vocabulary, config), config };
}
