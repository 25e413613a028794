import { Template } from '@huggingface/jinja';

import { element, onSubmit, perform, showBackend, showProgress, showStatus, timeSince } from '../shared/page.js';
import { loadTokenizer } from '../shared/tokenizer.js';
import { load } from './model/model.onnx';

/** The option `kvCache` in vite.config.js. */
const CACHE_TOKENS = 2048;
const ANSWER_TOKENS = 256;
const REPETITION_PENALTY = 1.1;

const stopButton = /** @type {HTMLButtonElement} */ (document.querySelector('#stop'));

/** Newer exports have the template in a file of its own. */
const templates = import.meta.glob('./model/chat_template.jinja', { query: '?raw', import: 'default', eager: true });

/** @param {{ role: string, content: string }} message */
function show({ role, content }) {
  const bubble = Object.assign(document.createElement('article'), { className: role, textContent: content });
  return element('section').appendChild(bubble);
}

/**
 * Makes the answer's own tokens less likely. The option `repetitionPenalty` would cover the prompt too, and so the
 * very words that a question asks for.
 * @param {number} promptLength
 * @returns {(logits: Float32Array, ids: number[]) => void}
 */
const discourageRepeats = (promptLength) => (logits, ids) => {
  for (const id of new Set(ids.slice(promptLength))) logits[id] *= REPETITION_PENALTY ** -Math.sign(logits[id]);
};

/** @param {() => void} change The page follows it only if the reader is at its end. */
function following(change) {
  const page = document.documentElement;
  const isAtEnd = page.scrollTop + page.clientHeight >= page.scrollHeight - 8;
  change();
  if (isAtEnd) page.scrollTop = page.scrollHeight;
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

  /**
   * Writes the answer into its bubble, and says how that went.
   * @param {number[]} prompt
   * @param {HTMLElement} bubble
   */
  async function write(prompt, bubble) {
    let isStopped = false;
    stopButton.onclick = () => (isStopped = true);
    const started = performance.now();
    const options = { maxTokens: ANSWER_TOKENS, stopTokens, logits: discourageRepeats(prompt.length) };
    /** @type {number[]} */
    const written = [];
    let summary = 'The model had nothing to say';
    let first = { at: 0, wait: '' };
    // The earlier turns are still in the cache, so only the new message is read.
    for await (const id of model.generate(prompt, options)) {
      if (written.push(id) === 1) first = { at: performance.now(), wait: timeSince(started) };
      const rate = (1000 * (written.length - 1)) / (performance.now() - first.at) || 0;
      summary = `First token after ${first.wait}, then ${written.length - 1} more at ${rate.toFixed(1)} a second`;
      following(() => {
        // One character can span tokens, so the whole answer is decoded each time.
        bubble.textContent = tokenizer.decode(written, { clean_up_tokenization_spaces: false });
        showStatus(summary);
      });
      if (isStopped) return `Stopped. ${summary}`;
    }
    return written.length < ANSWER_TOKENS ? summary : `Cut off at ${ANSWER_TOKENS} tokens: ask it to go on. ${summary}`;
  }

  onSubmit(async () => {
    const question = { role: 'user', content: element('input').value };
    const prompt = promptFor([...history, question]);
    const [, bubble] = [question, { role: 'assistant', content: '' }].map(show);
    element('input').value = '';
    stopButton.hidden = false;
    scrollTo(0, document.documentElement.scrollHeight);
    const summary = await write(prompt, bubble).finally(() => (stopButton.hidden = true));
    history.push(question, { role: 'assistant', content: bubble.textContent ?? '' });
    return summary;
  });
  return 'Ready';
});
