import type { Tokenizer } from '@huggingface/tokenizers';

import { element, onSubmit, perform, showBackend, showProgress, timeSince } from '../shared/page.js';
import { loadTokenizer } from '../shared/tokenizer.js';
import { ARTICLES } from './articles.js';
import { type Model, load } from './model/model.onnx';

/** The model was trained on texts of up to this many tokens. A longer one is read in passages. */
const PASSAGE = 128;

/** The mean of the tokens' vectors, scaled to length 1. Each run has its own size, so nothing is padded. */
async function embedPassage(model: Model, ids: number[]): Promise<number[]> {
  const tensor = (values: number[]) => ({ data: BigInt64Array.from(values, BigInt), shape: [1, ids.length] });
  const { last_hidden_state: tokens } = await model.run({
    input_ids: tensor(ids),
    attention_mask: tensor(ids.map(() => 1)),
    token_type_ids: tensor(ids.map(() => 0)),
  });
  const width = tokens.shape[2];
  const sum = new Array<number>(width).fill(0);
  tokens.data.forEach((value, at) => (sum[at % width] += value));
  const length = Math.hypot(...sum);
  return sum.map((value) => value / length);
}

/** A vector for each passage. Passages overlap by half, and each has the tokenizer's first and last token. */
function embed(model: Model, tokenizer: Tokenizer, text: string): Promise<number[][]> {
  const { ids } = tokenizer.encode(text);
  const [words, step] = [ids.slice(1, -1), PASSAGE / 2];
  const starts = Array.from({ length: Math.max(Math.ceil(words.length / step) - 1, 1) }, (_, index) => index * step);
  const passage = (start: number) => [ids[0], ...words.slice(start, start + PASSAGE), ...ids.slice(-1)];
  return Promise.all(starts.map((start) => embedPassage(model, passage(start))));
}

const dot = (a: number[], b: number[]) => a.reduce((sum, value, at) => sum + value * b[at], 0);

/** How alike the two closest passages are. */
const likeness = (a: number[][], b: number[][]) => Math.max(...a.flatMap((x) => b.map((y) => dot(x, y))));

function showBest(scored: { text: string; score: number }[]) {
  const rows = scored.toSorted((a, b) => b.score - a.score).slice(0, 5).map(({ text, score }) => {
    const row = document.createElement('li');
    row.append(Object.assign(document.createElement('span'), { textContent: text }));
    row.dataset.score = score.toFixed(2);
    row.style.setProperty('--score', `${Math.max(score, 0) * 100}%`);
    return row;
  });
  element('ol').replaceChildren(...rows);
}

element('textarea').value = ARTICLES.join('\n');

perform(async () => {
  const [model, { tokenizer }] = await Promise.all([
    load({ onProgress: showProgress }),
    loadTokenizer(
      new URL('./model/tokenizer.json', import.meta.url),
      new URL('./model/tokenizer_config.json', import.meta.url),
    ),
  ]);
  showBackend(model);
  const known = new Map<string, number[][]>();

  async function search() {
    const [started, before] = [performance.now(), known.size];
    const scored = [];
    const question = await embed(model, tokenizer, element('input').value);
    for (const text of element('textarea').value.split('\n').filter((line) => line.trim())) {
      const vectors = known.get(text) ?? (await embed(model, tokenizer, text));
      known.set(text, vectors);
      scored.push({ text, score: likeness(question, vectors) });
    }
    showBest(scored);
    return `Searched ${scored.length} texts, ${known.size - before} of them new, in ${timeSince(started)}`;
  }

  onSubmit(search);
  return search();
});
