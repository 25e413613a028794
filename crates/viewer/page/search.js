// Finding steps by operator, node name or tensor name.

/** @import { Item, Tree } from './types.js' */

import { byId, html } from './dom.js';
import { clipped } from './words.js';

const MOST_RESULTS = 50;

/**
 * @param {Tree} tree
 * @param {(item: Item) => void} goTo
 */
export function setUpSearch({ picture, items }, goTo) {
  const [field, list] = [/** @type {HTMLInputElement} */ (byId('search')), byId('results')];
  const texts = picture.steps.map(({ op, name, origin, scope, inputs, outputs }) => {
    const weights = inputs.map(([, index]) => picture.tensors[index]).filter((tensor) => tensor.weight);
    const tensors = [...weights, ...outputs.map((index) => picture.tensors[index])];
    return [op, name, origin, ...scope, ...tensors.map((tensor) => tensor.name)].join('\n').toLowerCase();
  });
  /** @type {Item[]} */
  let found = [];
  let active = 0;

  const highlight = (/** @type {number} */ index) => {
    active = index;
    found.forEach((_, place) => list.children[place].setAttribute('aria-selected', String(place === active)));
    list.children[active]?.scrollIntoView({ block: 'nearest' });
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
    found = matches.sort((a, b) => isExact(b) - isExact(a)).slice(0, MOST_RESULTS);
    const options = found.map((item, index) => {
      const { op, name } = picture.steps[item.id];
      const option = html(
        'li',
        { role: 'option', id: `result-${index}` },
        html('strong', {}, op),
        html('span', {}, clipped(name, 64)),
      );
      option.addEventListener('click', () => choose(item));
      return option;
    });
    list.replaceChildren(...options, html('li', { class: 'muted', role: 'presentation' }, `${matches.length} found`));
    show(words.length > 0);
    highlight(0);
  };

  field.addEventListener('input', update);
  field.addEventListener('focus', update);
  field.addEventListener('blur', () => show(false));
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
