// What the viewer's tests do to its page, as a user would.

/**
 * Loads the viewer in a frame.
 * @param {string} url
 */
export async function open(url) {
  const frame = Object.assign(document.createElement('iframe'), { src: url, width: '1200', height: '800' });
  await new Promise((loaded) => document.body.appendChild(frame).addEventListener('load', loaded));
  const page = /** @type {Window & typeof globalThis} */ (frame.contentWindow);
  const one = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (page.document.querySelector(selector));
  const press = (/** @type {string} */ key) =>
    page.document.activeElement?.dispatchEvent(new page.KeyboardEvent('keydown', { key, bubbles: true }));
  return {
    page,
    one,
    press,
    texts: (/** @type {string} */ selector) => [...page.document.querySelectorAll(selector)].map((e) => e.textContent),
    search(/** @type {string} */ value) {
      press('/');
      Object.assign(one('#search'), { value }).dispatchEvent(new page.Event('input'));
      press('Enter');
    },
    isInView(/** @type {string} */ selector) {
      const [inner, outer] = [selector, '#frame'].map((part) => one(part).getBoundingClientRect());
      return (
        inner.left >= outer.left && inner.right <= outer.right && inner.top >= outer.top && inner.bottom <= outer.bottom
      );
    },
  };
}
