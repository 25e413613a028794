// Items: the steps, and the groups that they fold into.

/** @import { Item, Step } from './types.js' */

import { labelOf } from './words.js';

/**
 * @param {string} label
 * @param {Item[]} children
 * @param {Step} [step]
 * @returns {Item}
 */
export function newItem(label, children, step) {
  const totals = { steps: 0, flops: 0, uncosted: 0, bytes: 0, ms: 0, problems: 0 };
  return { id: 0, kind: step ? 'step' : 'scope', label, step, children, isOpen: false, totals, backends: new Set() };
}

/**
 * The groups around an item, outermost first, and then the item.
 * @param {Item} item
 * @returns {Item[]}
 */
export function pathTo(item) {
  return item.parent ? [...pathTo(item.parent), item] : [item];
}

/**
 * @param {Item} item
 * @returns {Step[]}
 */
export function stepsIn(item) {
  return item.step ? [item.step] : item.children.flatMap(stepsIn);
}

/**
 * The box that shows an item: its own, or that of the outermost closed group around it.
 * @param {Item} item
 */
export function shownAs(item) {
  return pathTo(item).find((each) => !each.isOpen) ?? item;
}

/**
 * The groups around an item, in words. A stack is left out, since its layers repeat its name.
 * @param {Item} item
 */
export function whereIs(item) {
  const groups = pathTo(item).slice(1, -1);
  const telling = groups.filter((group) => group === item.parent || !['series', 'part'].includes(group.kind));
  return telling.map(labelOf).join(' › ');
}
