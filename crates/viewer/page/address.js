// The page's address, which names the selected item and the shading, so that both can be shared.

/** @import { Choice, Item, Tree } from './types.js' */

import { pathTo } from './item.js';

/**
 * What an item goes by: `node=NAME` or `group=PATH`. Several steps may come from one node, and so share it.
 * @param {Item} item
 * @returns {[string, string]}
 */
function keyOf(item) {
  if (item.step) return ['node', item.step.name];
  const groups = pathTo(item).slice(1);
  return ['group', groups.map(({ label }) => label).join('/')];
}

/**
 * @param {[string, string]} key
 * @param {Tree} tree
 */
function itemsCalled([kind, name], { items }) {
  return items.filter((item) => Boolean(item.step) === (kind === 'node') && keyOf(item)[1] === name);
}

/**
 * The same for a stub that has been laid out again.
 * @param {Choice} choice
 * @param {Item | undefined} group The one around it.
 */
export function identityOf(choice, group) {
  return 'ends' in choice ? `${group?.id} ${choice.isIncoming} ${[...choice.ends.keys()]}` : String(choice.id);
}

/**
 * A stub has no address, so the history's entry holds the identity of the `choice`.
 * @param {{ item: Item, shading?: string, choice: string }} place
 * @param {boolean} isJump Whether Back should return to the address before.
 * @param {Tree} tree
 */
export function writeAddress({ item, shading, choice }, isJump, tree) {
  const key = keyOf(item);
  const fields = new URLSearchParams(item.parent ? [key] : []);
  const rank = itemsCalled(key, tree).indexOf(item);
  if (rank > 0) fields.set('n', String(rank + 1));
  if (shading) fields.set('shade', shading);
  const fragment = fields.toString().replaceAll('%2F', '/');
  const isNew = fragment !== location.hash.slice(1);
  if (!isNew && choice === history.state) return;
  try {
    history[isJump && isNew ? 'pushState' : 'replaceState'](choice, '', `#${fragment}`);
  } catch {
    // A sandboxed frame has no address of its own, and Safari limits how often one may change.
  }
}

/** @param {Tree} tree */
export function readAddress(tree) {
  const fields = new URLSearchParams(location.hash.slice(1));
  const kind = fields.has('node') ? 'node' : 'group';
  const namesakes = itemsCalled([kind, fields.get(kind) ?? ''], tree);
  const item = namesakes[Number(fields.get('n') ?? 1) - 1] ?? namesakes[0] ?? tree.root;
  return { item, shading: fields.get('shade') ?? '', choice: history.state };
}
