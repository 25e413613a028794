import { Tokenizer } from '@huggingface/tokenizers';

import { fetchJson } from '../shared/fetch-json.js';
import { element, showBest, showError, showProgress, showStatus, start } from '../shared/page.js';
import { ARTICLES } from './articles.js';
import { type Model, load } from './model/model.js';

/** Shorter texts are padded to this many tokens, and longer ones are cut. */
const LENGTH = 32;

/** The mean of the tokens' vectors, scaled to length 1. */
async function embed(model: Model, tokenizer: Tokenizer, text: string): Promise<number[]> {
  const ids = tokenizer.encode(text).ids.slice(0, LENGTH);
  const padded = (values: number[]) => BigInt64Array.from({ length: LENGTH }, (_, at) => BigInt(values[at] ?? 0));
  const { last_hidden_state: tokens } = await model.run({
    input_ids: padded(ids),
    attention_mask: padded(ids.map(() => 1)),
    token_type_ids: padded([]),
  });
  const width = tokens.shape[2];
  const sum = new Array<number>(width).fill(0);
  tokens.data.subarray(0, ids.length * width).forEach((value, at) => (sum[at % width] += value));
  const length = Math.hypot(...sum);
  return sum.map((value) => value / length);
}

const dot = (a: number[], b: number[]) => a.reduce((sum, value, at) => sum + value * b[at], 0);

start(async () => {
  const [model, vocabulary, config] = await Promise.all([
    load({ dims: { batch_size: 1, sequence_length: LENGTH }, onProgress: showProgress }),
    fetchJson(new URL('./model/tokenizer.json', import.meta.url)),
    fetchJson(new URL('./model/tokenizer_config.json', import.meta.url)),
  ]);
  const tokenizer = new Tokenizer(vocabulary, config);
  const vectors = await Promise.all(ARTICLES.map((article) => embed(model, tokenizer, article)));

  async function search() {
    const started = performance.now();
    const query = await embed(model, tokenizer, element('input').value);
    showBest(ARTICLES.map((label, index) => ({ label, score: dot(query, vectors[index]) })));
    showStatus(`Searched in ${Math.round(performance.now() - started)} ms`, 'ready');
  }

  element('form').addEventListener('submit', (event) => {
    event.preventDefault();
    showStatus('Searching…', 'busy');
    search().catch(showError);
  });
  await search();
});
