// What every example's page does: check for WebNN, show the model loading, and show scores.

const NO_WEBNN = `This browser has no WebNN, or it is turned off. In Chrome or Edge, open
  chrome://flags/#web-machine-learning-neural-network, choose Enabled, and restart the browser.
  The page must come from localhost or over HTTPS.`;

/**
 * The page's one element with this tag.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 */
export function element(tag) {
  return /** @type {HTMLElementTagNameMap[Tag]} */ (document.querySelector(tag));
}

/**
 * @param {string} text
 * @param {'loading' | 'busy' | 'ready' | 'failed'} state
 */
export function showStatus(text, state) {
  element('output').textContent = text;
  document.body.dataset.state = state;
}

/** @param {unknown} error */
export function showError(error) {
  showStatus(error instanceof Error ? error.message : String(error), 'failed');
}

/** @param {{ loaded: number, total: number }} progress */
export function showProgress({ loaded, total }) {
  element('progress').value = loaded / total;
  const megabytes = (/** @type {number} */ bytes) => (bytes / 1e6).toFixed(1);
  const text = loaded < total ? `Loading: ${megabytes(loaded)} of ${megabytes(total)} MB` : 'Building the graph…';
  showStatus(text, 'loading');
}

/**
 * Sets the page up if the browser can run it, and then turns its controls on.
 * @param {() => Promise<void>} setUp
 */
export async function start(setUp) {
  if (!('ml' in navigator)) return showError(NO_WEBNN);
  try {
    await setUp();
    element('fieldset').disabled = false;
    showStatus(`Ready in ${(performance.now() / 1000).toFixed(1)} s`, 'ready');
  } catch (error) {
    showError(error);
  }
}

/**
 * Lists the five best, with a bar for each.
 * @param {{ label: string, score: number }[]} scored
 */
export function showBest(scored) {
  const rows = scored.toSorted((a, b) => b.score - a.score).slice(0, 5).map(({ label, score }) => {
    const row = Object.assign(document.createElement('li'), { textContent: label });
    row.dataset.score = score.toFixed(2);
    row.style.setProperty('--score', `${Math.max(score, 0) * 100}%`);
    return row;
  });
  element('ol').replaceChildren(...rows);
}
