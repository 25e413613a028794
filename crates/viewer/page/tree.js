// Folding the steps into nested groups by their name scopes.

/** @import { Item, Picture, Step, Totals, Tree } from './types.js' */

import { newItem } from './item.js';
import { cutUp, inParts } from './parts.js';
import { isPort } from './words.js';

/** Graphs up to this size start fully open. */
const SMALL_GRAPH = 40;
/** How many numbered siblings make a series. */
const SERIES = 4;
/** How many loose steps beside a series are folded. */
const LOOSE_STEPS = 6;
/** How many inputs or outputs are folded, whatever their names. */
const LOOSE_PORTS = 9;

/**
 * Replaces each set of at least `least` items that share a key with what `wrap` makes of them.
 * @param {Item[]} items
 * @param {(item: Item, index: number) => string | undefined} keyOf
 * @param {number} least
 * @param {(key: string, members: Item[]) => Item} wrap
 */
function gathered(items, keyOf, least, wrap) {
  const sets = Map.groupBy(items, (item, index) => keyOf(item, index) ?? item);
  return [...sets].flatMap(([key, set]) => (typeof key === 'string' && set.length >= least ? [wrap(key, set)] : set));
}

/**
 * @param {string} name
 * @param {Item[]} members
 * @returns {Item}
 */
function newSeries(name, members) {
  return { ...newItem(name || 'layers', cutUp(members)), kind: 'series', count: members.length };
}

/**
 * Folds groups such as `layers.3` or `block3` together with their like.
 * @param {Item[]} items
 */
function withStacks(items) {
  const stemOf = (/** @type {Item} */ { kind, label }) =>
    kind === 'scope' ? /^(.*?)[._]?\d+$/.exec(label)?.[1] : undefined;
  return gathered(items, stemOf, SERIES, newSeries);
}

/**
 * Folds inputs or outputs such as `past.3.key` together with their like, and then the rest if they are many.
 * @param {Item[]} items
 * @param {Step['role']} role
 */
function withPortsFolded(items, role) {
  const stemOf = (/** @type {Item} */ { step }) =>
    step?.role === role ? /^(.+?)[._]\d+\b/.exec(step.name)?.[1] : undefined;
  const roleOf = (/** @type {Item} */ { step }) => (step?.role === role ? `${role}s` : undefined);
  return gathered(gathered(items, stemOf, SERIES, newSeries), roleOf, LOOSE_PORTS, newSeries);
}

/**
 * Folds the many loose steps before a stack of layers, such as those that make a mask, and those after it.
 * @param {Item[]} items
 */
function aroundStack(items) {
  const stack = items.findIndex((item) => item.kind === 'series');
  if (stack < 0) return items;
  const sideOf = (/** @type {Item} */ { step, label }, /** @type {number} */ index) =>
    step && !label && !isPort(step) ? `${index < stack ? 'before' : 'after'} ${items[stack].label}` : undefined;
  return gathered(items, sideOf, LOOSE_STEPS, (name, members) => newItem(name, inParts(members)));
}

/**
 * @param {Item[]} leaves Steps whose scopes start with `scope`.
 * @param {string[]} scope
 * @param {Set<string>} subgraphs Their scopes, as JSON.
 * @returns {Item[]}
 */
function nested(leaves, scope, subgraphs) {
  const wrap = (/** @type {string} */ name, /** @type {Item[]} */ members) => {
    const inner = [...scope, name];
    const group = newItem(name, nested(members, inner, subgraphs));
    if (subgraphs.has(JSON.stringify(inner))) group.kind = 'subgraph';
    if (group.kind === 'subgraph' || group.children.length > 1) return group;
    // A scope with one thing in it only lends that its name.
    const [only] = group.children;
    only.label = only.label.startsWith(name) ? only.label : [name, only.label].filter(Boolean).join('/');
    return only;
  };
  const scoped = gathered(leaves, (leaf) => leaf.step?.scope[scope.length], 1, wrap);
  const roles = /** @type {const} */ (['input', 'parameter', 'output']);
  return inParts(roles.reduce(withPortsFolded, aroundStack(withStacks(scoped))));
}

/**
 * Numbers the groups, and sums up what each holds. A shared weight counts for its first reader.
 * @param {Tree} tree
 */
function addUp({ root, items, picture }) {
  const counted = new Set();
  const visit = (/** @type {Item} */ item) => {
    const { step, totals } = item;
    if (step) {
      totals.steps = 1;
      totals.flops = step.flops ?? 0;
      totals.uncosted = Number(step.flops === undefined && !isPort(step));
      totals.ms = step.timing?.ms ?? 0;
      totals.problems = Number(step.problem !== undefined);
      if (step.placement) item.backends.add(step.placement.backend);
      for (const [, tensor] of step.inputs) {
        const { weight } = picture.tensors[tensor];
        if (!weight || counted.has(weight.stored)) continue;
        totals.bytes += weight.bytes;
        counted.add(weight.stored);
      }
    } else {
      item.id = items.push(item) - 1;
    }
    for (const child of item.children) {
      child.parent = item;
      visit(child);
      for (const key of /** @type {(keyof Totals)[]} */ (Object.keys(totals))) totals[key] += child.totals[key];
      child.backends.forEach((backend) => item.backends.add(backend));
    }
  };
  visit(root);
}

/**
 * Opens the groups that hold most of the model, down to its stack of layers.
 * @param {Tree} tree
 */
function openMainGroups({ root, items }) {
  const { steps } = root.totals;
  for (const item of items) {
    const isMost = item.totals.steps > steps * 0.75 && item.kind !== 'series' && item.children.length <= SMALL_GRAPH;
    item.isOpen = item === root || (!item.step && (steps <= SMALL_GRAPH || isMost));
  }
}

/** @param {Picture} picture */
export function buildTree(picture) {
  const items = picture.steps.map((step, id) => ({ ...newItem('', [], step), id }));
  const subgraphs = new Set(picture.subgraphs.map((scope) => JSON.stringify(scope)));
  const root = newItem('', nested(items, [], subgraphs));
  /** @type {Tree} */
  const tree = { picture, root, items, producers: new Map(), consumers: new Map() };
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
