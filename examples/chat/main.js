import { Template } from '@huggingface/jinja';

import { element, onSubmit, perform, showBackend, showProgress, showStatus, timeSince } from '../shared/page.js';
import { loadTokenizer } from '../shared/tokenizer.js';
import { load } from './model/model.onnx';

/** The option `kvCache` in vite.config.js. */
const CACHE_TOKENS = 2048;
const ANSWER_TOKENS = 256;

/** Newer exports have the template in a file of its own. */
const templates = import.meta.glob('./model/chat_template.jinja', { query: '?raw', import: 'default', eager: true });

/** @param {{ role: string, content: string }} message */
function show({ role, content }) {
  const bubble = Object.assign(document.createElement('article'), { className: role, textContent: content });
  return element('section').appendChild(bubble);
}

perform(async () => {
  const [model, { tokenizer, config }] = await Promise.all([
    load({ onProgress: showProgress }),
    loadTokenizer(
      new URL('./model/tokenizer.json', import.meta.url),
      new URL('./model/tokenizer_config.json', import.meta.url),
    ),
  ]);
  const source = Object.values(templates)[0] ?? config.chat_template;
  if (!source) throw new Error('This is no chat model: it has no chat_template.jinja, and none in its configuration');
  const [template, stopTokens] = [new Template(source), [tokenizer.token_to_id(config.eos_token) ?? []].flat()];
  showBackend(model);

  /** @type {{ role: string, content: string }[]} */
  const history = [];

  /**
   * The earliest turns are forgotten when the cache has no room for an answer.
   * @param {typeof history} messages
   * @returns {number[]}
   */
  function promptFor(messages) {
    const text = template.render({ ...config, messages, add_generation_prompt: true });
    const { ids } = tokenizer.encode(text, { add_special_tokens: false });
    if (ids.length + ANSWER_TOKENS <= CACHE_TOKENS) return ids;
    if (messages.length === 1) throw new Error('That message is too long');
    return promptFor(messages.slice(2));
  }

  onSubmit(async () => {
    const [question, answer] = [{ role: 'user', content: element('input').value }, { role: 'assistant', content: '' }];
    const prompt = promptFor([...history, question]);
    const [, bubble] = [question, answer].map(show);
    element('input').value = '';

    const [started, written] = [performance.now(), /** @type {number[]} */ ([])];
    let [summary, firstAt, wait] = ['The model had nothing to say', 0, ''];
    // The earlier turns are still in the cache, so only the new message is read.
    for await (const id of model.generate(prompt, { maxTokens: ANSWER_TOKENS, stopTokens, repetitionPenalty: 1.1 })) {
      if (written.push(id) === 1) [firstAt, wait] = [performance.now(), timeSince(started)];
      // One character can span tokens, so the whole answer is decoded each time.
      bubble.textContent = answer.content = tokenizer.decode(written, { clean_up_tokenization_spaces: false });
      const rate = (1000 * (written.length - 1)) / (performance.now() - firstAt) || 0;
      summary = `First token after ${wait}, then ${written.length - 1} more at ${rate.toFixed(1)} a second`;
      showStatus(summary);
      element('output').scrollIntoView({ block: 'nearest' });
    }
    history.push(question, answer);
    return summary;
  });
  return 'Ready';
});
