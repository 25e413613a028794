// What every example's page does: show the model loading, its back end, and how the work went.

const BACKENDS = { webnn: 'WebNN', webgpu: 'WebGPU', wasm: 'WebAssembly', mixed: 'two back ends' };

/**
 * The page's one element with this tag.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 */
export function element(tag) {
  return /** @type {HTMLElementTagNameMap[Tag]} */ (document.querySelector(tag));
}

/**
 * While it is loading or advancing, the bar shows.
 * @param {string} text
 * @param {'loading' | 'busy' | 'advancing' | 'ready' | 'failed'} state
 */
export function showStatus(text, state = 'busy') {
  element('output').textContent = text;
  document.body.dataset.state = state;
}

/** @param {{ loaded: number, total: number }} progress */
export function showProgress({ loaded, total }) {
  // One download goes on after another has failed.
  if (document.body.dataset.state === 'failed') return;
  element('progress').value = loaded / total;
  showStatus(`Loading: ${(loaded / 1e6).toFixed(1)} of ${(total / 1e6).toFixed(1)} MB`, 'loading');
}

/** @param {number} start a value of `performance.now()` */
export function timeSince(start) {
  const ms = performance.now() - start;
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** @param {{ backend: keyof typeof BACKENDS, fallbackReason?: string }} model that has just loaded */
export function showBackend({ backend, fallbackReason }) {
  const threads = backend === 'wasm' && !crossOriginIsolated ? ', with one thread' : '';
  const reason = fallbackReason ? ` ${fallbackReason}.` : '';
  element('footer').textContent = `Loaded in ${timeSince(0)}. It runs on ${BACKENDS[backend]}${threads}.${reason}`;
}

function offerReload() {
  const button = Object.assign(document.createElement('button'), { textContent: 'Try again' });
  button.addEventListener('click', () => location.reload());
  element('output').after(button);
}

/**
 * Turns the controls off during some work, and then shows its summary or its error.
 * @param {() => Promise<string>} work
 */
export async function perform(work) {
  const [controls, focused] = [element('fieldset'), document.activeElement];
  controls.disabled = true;
  if (document.body.dataset.state !== 'loading') showStatus('Working…');
  try {
    showStatus(await work(), 'ready');
  } catch (error) {
    showStatus(error instanceof Error ? error.message : String(error), 'failed');
  }
  // The footer is empty if the model did not load.
  controls.disabled = !element('footer').textContent;
  if (controls.disabled) offerReload();
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}

/** @param {() => Promise<string>} work */
export function onSubmit(work) {
  element('form').addEventListener('submit', (event) => {
    event.preventDefault();
    perform(work);
  });
}
