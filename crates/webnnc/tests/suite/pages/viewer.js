// What the viewer's tests do to its page, as a user would.

/**
 * Loads the viewer in a frame.
 * @param {string} url
 */
export async function open(url, width = 1200, height = 800) {
  const frame = Object.assign(document.createElement('iframe'), { src: url, width: `${width}`, height: `${height}` });
  await new Promise((loaded) => document.body.appendChild(frame).addEventListener('load', loaded));
  const page = /** @type {Window & typeof globalThis} */ (frame.contentWindow);
  const all = (/** @type {string} */ selector) =>
    /** @type {HTMLElement[]} */ ([...page.document.querySelectorAll(selector)]);
  /** The first match, or the first with this text in it. */
  const one = (/** @type {string} */ selector, text = '') => {
    const found = all(selector).find((element) => element.textContent?.includes(text));
    if (!found) throw new Error(`no ${selector} has the text "${text}"`);
    return found;
  };
  const press = (/** @type {string} */ key) =>
    page.document.activeElement?.dispatchEvent(new page.KeyboardEvent('keydown', { key, bubbles: true }));
  const type = (/** @type {string} */ text) => {
    const field = /** @type {HTMLInputElement} */ (page.document.activeElement);
    field.setRangeText(text, field.selectionStart ?? 0, field.selectionEnd ?? 0, 'end');
    field.dispatchEvent(new page.Event('input'));
  };
  return {
    page,
    all,
    one,
    press,
    type,
    texts: (/** @type {string} */ selector) => all(selector).map((element) => element.textContent),
    /** The breadcrumbs below the model's, and then the panel's heading. */
    place: () => all('aside nav .link:not(:first-child), aside h2').map((element) => element.textContent),
    /** The value beside a name in the panel. */
    fact: (/** @type {string} */ name) =>
      all('aside .row').find((row) => row.firstChild?.textContent === name)?.lastChild?.textContent ?? null,
    click(/** @type {string} */ selector, text = '', times = 1) {
      const element = one(selector, text);
      (element.closest('button') ?? one('#frame')).focus();
      for (let detail = 1; detail <= times; detail++)
        element.dispatchEvent(new page.MouseEvent('click', { bubbles: true, detail }));
    },
    search(/** @type {string} */ text) {
      press('/');
      type(text);
      press('Enter');
    },
    shadeBy(/** @type {string} */ value) {
      Object.assign(one('header select'), { value }).dispatchEvent(new page.Event('change'));
    },
    /** Whether all of it is in the window, with room for its text to be read. */
    isInView(/** @type {string} */ selector, text = '') {
      const [inner, outer] = [one(selector, text), one('#frame')].map((element) => element.getBoundingClientRect());
      const isAcross = inner.left >= outer.left && inner.right <= outer.right;
      return isAcross && inner.top >= outer.top && inner.bottom <= outer.bottom && inner.height >= 8;
    },
  };
}
