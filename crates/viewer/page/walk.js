// Where the arrow keys lead.

/** @import { Box, Choice, Edge, Item, Tree } from './types.js' */

import { pathTo, shownAs } from './item.js';
import { choiceOf, layOut } from './layout.js';
import { endsOf } from './wiring.js';

/**
 * The item at the top of an open group.
 * @param {Item} group
 * @param {Tree} tree
 */
export function firstIn(group, tree) {
  return layOut(group, tree).boxes.find((box) => box.item)?.item ?? group;
}

/**
 * The next or the previous box of the same group, in reading order.
 * @param {Box} here
 * @param {1 | -1} direction
 * @param {Tree} tree
 */
export function beside(here, direction, tree) {
  const { boxes } = layOut(here.group, tree);
  return choiceOf(boxes[boxes.indexOf(here) + direction] ?? here);
}

/**
 * The box at the far end of an edge or, in an open group, the one that the edge's tensors reach.
 * @param {Item} far
 * @param {Edge} edge
 * @param {boolean} isDown
 * @param {Tree} tree
 */
function landing(far, { tensors }, isDown, { producers, consumers }) {
  const ends = tensors.flatMap((tensor) => (isDown ? consumers.get(tensor) : producers.get(tensor)) ?? []);
  const inside = ends.filter((end) => pathTo(end).includes(far)).sort((a, b) => a.id - b.id);
  return shownAs(inside.at(isDown ? 0 : -1) ?? far);
}

/**
 * What reads a box's results, or makes its operands. The way stops at a stub only if it forks there.
 * @param {Box} here
 * @param {boolean} isDown
 * @param {Tree} tree
 * @returns {Choice}
 */
export function along(here, isDown, tree) {
  if (here.stub && here.stub.isIncoming !== isDown) return shownAs(endsOf(here.stub)[0]);
  const farEnd = (/** @type {Edge} */ edge) => (isDown ? edge.to : edge.from);
  const distance = (/** @type {Edge} */ { from, to }) =>
    Math.abs(to.y - from.y - from.height) + Math.abs(to.x - from.x + (to.width - from.width) / 2) / 4;
  const isStub = (/** @type {Edge} */ edge) => Number(!farEnd(edge).item);
  const edges = layOut(here.group, tree).edges.filter((edge) => (isDown ? edge.from : edge.to) === here);
  const [edge] = edges.sort((a, b) => isStub(a) - isStub(b) || distance(a) - distance(b));
  if (!edge) return choiceOf(here);
  const far = choiceOf(farEnd(edge));
  if (!('ends' in far)) return landing(far, edge, isDown, tree);
  const [first, second] = new Set(endsOf(far).map(shownAs));
  return second ? far : first;
}
