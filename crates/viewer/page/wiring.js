// Which of a group's boxes an edge joins, and which tensors get a stub instead.

/** @import { Box, Item, Stub, Tree } from './types.js' */

import { pathTo, stepsIn } from './item.js';

/** A tensor with more readers, such as a mask, gets a stub at each instead of edges across the picture. */
const MOST_READERS = 6;

/**
 * The edges among a group's children, and the stubs for tensors that come and go by other ways.
 * @param {Item} group
 * @param {Box[]} boxes Those of its children.
 * @param {boolean} isColumn Whether an edge may only join a box to the next.
 * @param {Tree} tree
 */
export function connect(group, boxes, isColumn, { producers, consumers }) {
  const depth = pathTo(group).length;
  const places = new Map(group.children.map((child, place) => [child, place]));
  const placeOf = (/** @type {Item} */ item) => places.get(pathTo(item)[depth]);
  /** @type {Map<string, Box & { stub: Stub }>} */
  const stubs = new Map();
  /** @type {Map<Box, Map<Box, number[]>>} */
  const links = new Map();
  const stubFor = (/** @type {string} */ key, /** @type {boolean} */ isIncoming) => {
    const stub = { isIncoming, ends: new Map() };
    const box = stubs.get(key) ?? { group, stub, lines: [], x: 0, y: 0, width: 0, height: 20 };
    stubs.set(key, box);
    return box;
  };
  const link = (/** @type {Box} */ from, /** @type {Box} */ to, /** @type {number} */ tensor) => {
    const targets = links.get(from) ?? new Map();
    links.set(from, targets.set(to, [...(targets.get(to) ?? []), tensor]));
  };

  const touched = stepsIn(group).flatMap(({ inputs, outputs }) => [...inputs.map(([, index]) => index), ...outputs]);
  for (const tensor of new Set(touched)) {
    const producer = producers.get(tensor);
    if (!producer) continue;
    const source = placeOf(producer);
    const byPlace = Map.groupBy(consumers.get(tensor) ?? [], placeOf);
    const readers = [...byPlace.keys()].filter((place) => place !== undefined).filter((place) => place !== source);
    const isCrowded = readers.length > MOST_READERS;
    const isJoined = (/** @type {number | undefined} */ place) =>
      source !== undefined && place !== undefined && (isColumn ? place === source + 1 : !isCrowded);
    const elsewhere = [...byPlace].flatMap(([place, items]) => (place === source || isJoined(place) ? [] : items));
    if (source !== undefined && elsewhere.length) {
      const exit = stubFor(`from ${source}`, false);
      exit.stub.ends.set(tensor, elsewhere);
      link(boxes[source], exit, tensor);
    }
    const isShared = readers.length > 1 && !isCrowded && !isColumn;
    for (const reader of readers) {
      const key = isShared ? `tensor ${tensor}` : `to ${reader}`;
      const from = source !== undefined && isJoined(reader) ? boxes[source] : stubFor(key, true);
      from.stub?.ends.set(tensor, [producer]);
      link(from, boxes[reader], tensor);
    }
  }
  return { stubs: [...stubs.values()], links };
}

/**
 * The steps that a stub leads to.
 * @param {Stub} stub
 */
export function endsOf({ ends }) {
  return [...new Set([...ends.values()].flat())];
}
