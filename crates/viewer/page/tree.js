// Folding the steps into nested groups by their name scopes.

/** @import { Item, Picture, Step, Tree } from './types.js' */

import { isPort } from './words.js';

/** A group with more children is cut into parts, which keeps each layout quick. */
const MOST_CHILDREN = 160;
/** Graphs up to this size start fully open. */
const SMALL_GRAPH = 40;
/** How many numbered siblings make a series. */
const SERIES = 4;
/** How many loose steps beside a series are folded. */
const LOOSE_STEPS = 6;

/**
 * @param {string} label
 * @param {Item[]} children
 * @param {Step} [step]
 * @returns {Item}
 */
function newItem(label, children, step) {
  return { id: 0, label, step, children, isSeries: false, isOpen: false, steps: 0, flops: 0, bytes: 0, problems: 0 };
}

/**
 * Replaces each set of at least `least` items that share a key with what `wrap` makes of them.
 * @param {Item[]} items
 * @param {(item: Item) => string | undefined} keyOf
 * @param {number} least
 * @param {(key: string, members: Item[]) => Item} wrap
 */
function gathered(items, keyOf, least, wrap) {
  const sets = Map.groupBy(items, (item) => keyOf(item) ?? item);
  return [...sets].flatMap(([key, set]) => (typeof key === 'string' && set.length >= least ? [wrap(key, set)] : set));
}

/**
 * What `layers.3`, `block3` or the input `past.3.key` has in common with its like.
 * @param {Item} item
 */
function seriesOf({ step, label }) {
  if (!step) return /^(.*?)[._]?\d+$/.exec(label)?.[1];
  return isPort(step) ? /^(.+?)[._]\d+\b/.exec(step.name)?.[1] : undefined;
}

/**
 * @param {Item[]} items
 * @returns {Item[]}
 */
function inParts(items) {
  if (items.length <= MOST_CHILDREN) return items;
  const size = Math.max(MOST_CHILDREN / 2, Math.ceil(items.length / MOST_CHILDREN));
  const part = (/** @type {number} */ index) => inParts(items.slice(index * size, (index + 1) * size));
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    newItem(`part ${index + 1}`, part(index)),
  );
}

/**
 * Folds the many loose steps before a stack of layers, such as those that make a mask, and those after it.
 * @param {Item[]} items
 */
function aroundStack(items) {
  const stack = items.findIndex((item) => item.isSeries && !item.children[0].step);
  if (stack < 0) return items;
  const side = (/** @type {Item} */ item) =>
    `${items.indexOf(item) < stack ? 'before' : 'after'} ${items[stack].label}`;
  const keyOf = (/** @type {Item} */ item) => (item.step && !item.label && !isPort(item.step) ? side(item) : undefined);
  return gathered(items, keyOf, LOOSE_STEPS, (name, members) => newItem(name, inParts(members)));
}

/**
 * @param {Item[]} leaves Steps whose scopes agree down to `depth`.
 * @param {number} depth
 * @returns {Item[]}
 */
function nested(leaves, depth) {
  const scoped = gathered(
    leaves,
    (leaf) => leaf.step?.scope[depth],
    1,
    (name, members) => {
      const children = nested(members, depth + 1);
      if (children.length > 1) return newItem(name, children);
      // A scope with one thing in it only lends that its name.
      const [only] = children;
      only.label = only.label.startsWith(name) ? only.label : [name, only.label].filter(Boolean).join('/');
      return only;
    },
  );
  const series = (/** @type {string} */ name, /** @type {Item[]} */ members) => ({
    ...newItem(name || 'layers', inParts(members)),
    isSeries: members.length <= MOST_CHILDREN,
  });
  return inParts(aroundStack(gathered(scoped, seriesOf, SERIES, series)));
}

/**
 * Numbers the groups, and sums up what each holds. A shared weight counts for its first reader.
 * @param {Tree} tree
 */
function addUp({ root, items, picture }) {
  const counted = new Set();
  const visit = (/** @type {Item} */ item) => {
    const { step } = item;
    if (step) {
      Object.assign(item, { steps: 1, flops: step.flops, problems: Number(step.problem !== undefined) });
      for (const [, tensor] of step.inputs) {
        if (!counted.has(tensor)) item.bytes += picture.tensors[tensor].weight?.bytes ?? 0;
        counted.add(tensor);
      }
    } else {
      item.id = items.push(item) - 1;
    }
    for (const child of item.children) {
      child.parent = item;
      visit(child);
      for (const total of /** @type {const} */ (['steps', 'flops', 'bytes', 'problems'])) item[total] += child[total];
    }
  };
  visit(root);
}

/**
 * Opens the groups that hold most of the model, down to its stack of layers.
 * @param {Tree} tree
 */
function openMainGroups({ root, items }) {
  for (const item of items) {
    const isMost = item.steps > root.steps * 0.75 && !item.isSeries && item.children.length <= SMALL_GRAPH;
    item.isOpen = item === root || (!item.step && (root.steps <= SMALL_GRAPH || isMost));
  }
}

/** @param {Picture} picture */
export function buildTree(picture) {
  const items = picture.steps.map((step, id) => ({ ...newItem('', [], step), id }));
  /** @type {Tree} */
  const tree = { picture, root: newItem('', nested(items, 0)), items, producers: new Map(), consumers: new Map() };
  picture.steps.forEach(({ inputs, outputs }, id) => {
    for (const tensor of outputs) tree.producers.set(tensor, items[id]);
    for (const tensor of new Set(inputs.map(([, index]) => index))) {
      if (!tree.consumers.get(tensor)?.push(items[id])) tree.consumers.set(tensor, [items[id]]);
    }
  });
  addUp(tree);
  openMainGroups(tree);
  return tree;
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
