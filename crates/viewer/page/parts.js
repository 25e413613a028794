// Cutting a long list of items into a few parts, which keeps each layout quick and each picture short.

/** @import { Item } from './types.js' */

import { newItem, stepsIn } from './item.js';
import { isPort } from './words.js';

/** A group with more children is cut. */
const MOST_CHILDREN = 160;
/** So many parts fit on a screen, with the inputs above them and the outputs below. */
const MOST_PARTS = 6;
/** The size of part to aim for. */
const PART_SIZE = 40;

/**
 * For each item, how many tensors a cut just before it would sever.
 * @param {Item[]} items
 */
function severedBefore(items) {
  /** @type {Map<number, { made: number, lastRead: number }>} */
  const spans = new Map();
  items.forEach((item, index) => {
    for (const { inputs, outputs } of stepsIn(item)) {
      for (const [, tensor] of inputs) Object.assign(spans.get(tensor) ?? {}, { lastRead: index });
      for (const tensor of outputs) spans.set(tensor, { made: index, lastRead: index });
    }
  });
  const changes = new Array(items.length + 1).fill(0);
  for (const { made, lastRead } of spans.values()) {
    changes[made + 1] += 1;
    changes[lastRead + 1] -= 1;
  }
  let alive = 0;
  return changes.map((change) => (alive += change));
}

/**
 * Where the parts begin and end: at about even distances, where the fewest tensors cross.
 * @param {Item[]} items
 */
function boundsOf(items) {
  const count = Math.min(MOST_PARTS, Math.ceil(items.length / PART_SIZE));
  const [size, severed] = [items.length / count, severedBefore(items)];
  const cuts = Array.from({ length: count - 1 }, (_, index) => {
    const even = Math.round((index + 1) * size);
    let best = even;
    for (let distance = 1; distance < size / 3; distance++) {
      for (const cut of [even - distance, even + distance]) if (severed[cut] < severed[best]) best = cut;
    }
    return best;
  });
  return [0, ...cuts, items.length];
}

/**
 * @param {Item[]} items
 * @param {number} before How many steps the earlier parts hold.
 * @returns {Item[]}
 */
export function cutUp(items, before = 0) {
  if (items.length <= MOST_CHILDREN) return items;
  const bounds = boundsOf(items);
  return bounds.slice(1).map((end, index) => {
    const [members, start] = [items.slice(bounds[index], end), before];
    const [first, last] = [items[bounds[index]].label, items[end - 1].label];
    before += members.flatMap(stepsIn).length;
    const label = first && last ? `${first} – ${last}` : `nodes ${start + 1}–${before}`;
    return { ...newItem(label, cutUp(members, start)), kind: 'part' };
  });
}

/**
 * Like `cutUp`, but inputs and outputs stay outside the parts.
 * @param {Item[]} items
 */
export function inParts(items) {
  if (items.length <= MOST_CHILDREN) return items;
  const sideOf = (/** @type {Item} */ item) => {
    const [first] = stepsIn(item);
    return isPort(first) ? (first.role === 'output' ? 'after' : 'before') : 'inner';
  };
  const { before = [], inner = [], after = [] } = Object.groupBy(items, sideOf);
  return [...cutUp(before), ...cutUp(inner), ...cutUp(after)];
}
