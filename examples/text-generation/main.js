import { element, showError, showProgress, showStatus, start } from '../shared/page.js';

/** @typedef {import('./worker.js').Report} Report */

/**
 * Shows what the worker reports, until it has done its job.
 * @param {Worker} worker
 * @returns {Promise<void>}
 */
function follow(worker) {
  return new Promise((resolve, reject) => {
    worker.onerror = (event) => reject(event.message ?? 'The worker could not start');
    worker.onmessage = (/** @type {MessageEvent<Report>} */ { data }) => {
      if ('progress' in data) showProgress(data.progress);
      if ('error' in data) reject(data.error);
      if ('done' in data) resolve();
      if ('text' in data) {
        element('article').textContent = data.text;
        showStatus(`${data.tokens} tokens, ${(data.tokens / data.seconds).toFixed(1)} a second`, 'busy');
      }
    };
  });
}

start(async () => {
  const worker = new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
  await follow(worker);

  element('form').addEventListener('submit', async (event) => {
    event.preventDefault();
    element('fieldset').disabled = true;
    element('article').textContent = '';
    showStatus('Reading the prompt…', 'busy');
    worker.postMessage(element('input').value);
    await follow(worker).then(() => showStatus(`Done: ${element('output').textContent}`, 'ready'), showError);
    element('fieldset').disabled = false;
  });
});
