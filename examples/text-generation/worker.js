// Loads the model, and then answers each prompt that the page posts.

import { Tokenizer } from '@huggingface/tokenizers';

import { fetchJson } from '../shared/fetch-json.js';
import { load } from './model/model.js';

/**
 * @typedef {{ progress: { loaded: number, total: number } }
 *   | { text: string, tokens: number, seconds: number }
 *   | { done: true }
 *   | { error: unknown }} Report
 */

const MAX_TOKENS = 128;

const report = (/** @type {Report} */ message) => postMessage(message);

/** @param {Promise<unknown>} job */
const reportEnd = (job) => job.then(() => report({ done: true }), (error) => report({ error }));

const loading = Promise.all([
  load({ onProgress: (progress) => report({ progress }) }),
  fetchJson(new URL('./model/tokenizer.json', import.meta.url)),
  fetchJson(new URL('./model/tokenizer_config.json', import.meta.url)),
]).then(([model, vocabulary, config]) => ({ model, config, tokenizer: new Tokenizer(vocabulary, config) }));

/** @param {string} prompt */
async function answer(prompt) {
  const { model, config, tokenizer } = await loading;
  // A chat model in the ChatML convention answers the prompt, and any other continues it.
  const isChat = config.chat_template?.includes('<|im_start|>');
  const { ids } = tokenizer.encode(isChat ? `<|im_start|>user\n${prompt}<|im_end|>\n<|im_start|>assistant\n` : prompt);
  const stop = tokenizer.token_to_id(config.eos_token);
  const started = performance.now();
  const written = [];
  for await (const id of model.generate(ids, { maxTokens: MAX_TOKENS, stopTokens: stop === undefined ? [] : [stop] })) {
    written.push(id);
    // One character can span tokens, so the whole answer is decoded each time.
    report({ text: tokenizer.decode(written), tokens: written.length, seconds: (performance.now() - started) / 1000 });
  }
}

reportEnd(loading);
addEventListener('message', ({ data }) => reportEnd(answer(data)));
