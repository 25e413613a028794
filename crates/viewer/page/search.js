// Finding steps by operator, node name or tensor name.

/** @import { Item, Tree } from './types.js' */

import { byId, html } from './dom.js';
import { entryFor } from './panel.js';

/** How many results are listed ahead of the one that the user has reached. */
const PAGE = 50;

/**
 * @param {Tree} tree
 * @param {(item: Item) => void} goTo
 */
export function setUpSearch({ picture, items }, goTo) {
  const [field, list] = [/** @type {HTMLInputElement} */ (byId('search')), byId('results')];
  const texts = picture.steps.map(({ op, name, origin, scope, inputs, outputs, absorbed = [] }) => {
    const weights = inputs.map(([, index]) => picture.tensors[index]).filter((tensor) => tensor.weight);
    const tensors = [...weights, ...outputs.map((index) => picture.tensors[index])];
    const names = [op, name, origin, ...scope, ...absorbed.flat(), ...tensors.map((tensor) => tensor.name)];
    return names.join('\n').toLowerCase();
  });
  /** @type {Item[]} */
  let found = [];
  let [active, listed] = [0, 0];

  const optionAt = (/** @type {number} */ index) => {
    const option = html('li', { class: 'entry', role: 'option', id: `result-${index}` }, ...entryFor(found[index]));
    option.addEventListener('click', () => choose(found[index]));
    return option;
  };
  /** Results are added as they are needed, since there may be many thousands. */
  const listUpTo = (/** @type {number} */ count) => {
    while (listed < Math.min(count, found.length)) list.append(optionAt(listed++));
  };
  const highlight = (/** @type {number} */ index) => {
    listUpTo(index + PAGE);
    document.getElementById(`result-${active}`)?.setAttribute('aria-selected', 'false');
    active = index;
    const option = document.getElementById(`result-${active}`);
    option?.setAttribute('aria-selected', 'true');
    if (active) option?.scrollIntoView({ block: 'nearest' });
    else list.scrollTop = 0;
    field.setAttribute('aria-activedescendant', `result-${active}`);
  };
  const show = (/** @type {boolean} */ isShown) => {
    list.hidden = !isShown;
    field.setAttribute('aria-expanded', String(isShown));
  };
  const choose = (/** @type {Item} */ item) => {
    goTo(item);
    show(false);
    byId('frame').focus();
  };
  const update = () => {
    const words = field.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = items.filter((item) => item.step && words.every((word) => texts[item.id].includes(word)));
    const isExact = (/** @type {Item} */ { step }) =>
      Number([step?.op, step?.name].some((text) => text && words.includes(text.toLowerCase())));
    found = matches.sort((a, b) => isExact(b) - isExact(a));
    listed = 0;
    list.replaceChildren(html('li', { class: 'muted', role: 'presentation' }, `${found.length} found`));
    show(words.length > 0);
    highlight(0);
  };

  field.addEventListener('input', update);
  field.addEventListener('focus', update);
  field.addEventListener('blur', () => show(false));
  list.addEventListener('scroll', () => {
    if (list.scrollTop + 2 * list.clientHeight > list.scrollHeight) listUpTo(listed + PAGE);
  });
  // Keeps the focus in the field, so that the list outlives the click.
  list.addEventListener('pointerdown', (event) => event.preventDefault());
  field.addEventListener('keydown', (event) => {
    const step = { ArrowDown: 1, ArrowUp: found.length - 1 }[event.key];
    if (event.key === 'Escape') byId('frame').focus();
    else if (event.key === 'Enter' && found.length && !list.hidden) choose(found[active]);
    else if (step !== undefined && found.length) highlight((active + step) % found.length);
    else return;
    event.preventDefault();
  });
}
