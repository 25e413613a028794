// The page's address, which names the selected item and the shading, so that both can be shared.

/** @import { Item, Tree } from './types.js' */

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
 * @param {Item} item
 * @param {string | undefined} shading
 * @param {boolean} isJump Whether Back should return to the address before.
 * @param {Tree} tree
 */
export function writeAddress(item, shading, isJump, tree) {
  const key = keyOf(item);
  const fields = new URLSearchParams(item.parent ? [key] : []);
  const rank = itemsCalled(key, tree).indexOf(item);
  if (rank > 0) fields.set('n', String(rank + 1));
  if (shading) fields.set('shade', shading);
  const fragment = fields.toString().replaceAll('%2F', '/');
  if (fragment === location.hash.slice(1)) return;
  try {
    history[isJump ? 'pushState' : 'replaceState'](null, '', `#${fragment}`);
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
  return { item, shading: fields.get('shade') ?? '' };
}
