// Placing boxes and edges. Each open group is laid out on its own and is then one box in its parent,
// so the work follows what is open and not the size of the model.

/** @import { Box, Dagre, Edge, Item, Layout, Tree } from './types.js' */

import { pathTo, stepsIn } from './tree.js';
import { clipped, counted, linesOf, shapeText } from './words.js';

/** The height of an open group's title, and of a box's first and further lines. */
export const [HEADER, FIRST_LINE, LINE] = [32, 28, 15];
/** A tensor with more readers, such as a mask, gets a stub at each instead of edges across the picture. */
const MOST_READERS = 6;

const library = /** @type {Dagre} */ (Reflect.get(globalThis, 'dagre'));
const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement('canvas').getContext('2d'));

/**
 * @param {string} text
 * @param {string} font As in the style sheet.
 */
function widthOf(text, font) {
  ruler.font = `${font} system-ui, sans-serif`;
  return Math.ceil(ruler.measureText(text).width);
}

/**
 * @param {Item} item
 * @param {Tree} tree
 * @returns {Box}
 */
function boxOf(item, tree) {
  const lines = linesOf(item, tree.picture);
  const widths = lines.map((line, index) => widthOf(line, index ? '11px' : '600 13px'));
  const box = { item, lines, tensors: [], x: 0, y: 0 };
  if (item.isOpen) {
    const inside = layOut(item, tree);
    return {
      ...box,
      inside,
      width: Math.max(inside.width, widths[0] + widths[1] + 60),
      height: inside.height + HEADER,
    };
  }
  const [margin, least] = item.step ? [26, 64] : [48, 170];
  const height = FIRST_LINE + LINE * (lines.length - 1) + (item.step ? 0 : 6);
  return { ...box, width: Math.max(least, Math.max(...widths) + margin), height };
}

/**
 * The edges among a group's children, and the stubs for tensors that come and go by other ways.
 * @param {Item} group
 * @param {Map<Item, Box>} boxes
 * @param {Tree} tree
 */
function connect(group, boxes, { producers, consumers }) {
  const depth = pathTo(group).length;
  const boxAround = (/** @type {Item} */ item) => boxes.get(pathTo(item)[depth]);
  /** @type {Map<string, Box>} */
  const stubs = new Map();
  /** @type {Map<Box, Map<Box, number[]>>} */
  const links = new Map();
  const stub = (/** @type {string} */ key, /** @type {number} */ tensor, /** @type {boolean} */ isIncoming) => {
    const box = stubs.get(key) ?? { tensors: [], lines: [], isIncoming, x: 0, y: 0, width: 0, height: 20 };
    if (!box.tensors.includes(tensor)) box.tensors.push(tensor);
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
    const source = boxAround(producer);
    const around = new Set(consumers.get(tensor)?.map(boxAround));
    const readers = [...around].filter((box) => box !== undefined).filter((box) => box !== source);
    const isCrowded = readers.length > MOST_READERS;
    if (source && (isCrowded || around.has(undefined)))
      link(source, stub(`from ${source.item?.id}`, tensor, false), tensor);
    for (const reader of readers) {
      const key = readers.length > 1 && !isCrowded ? `tensor ${tensor}` : `to ${reader.item?.id}`;
      link(source && !isCrowded ? source : stub(key, tensor, true), reader, tensor);
    }
  }
  return { stubs: [...stubs.values()], links };
}

/**
 * @param {Item} group
 * @param {Tree} tree
 * @returns {Layout}
 */
function arrange(group, tree) {
  const { tensors } = tree.picture;
  const children = new Map(group.children.map((child) => [child, boxOf(child, tree)]));
  const { stubs, links } = connect(group, children, tree);
  for (const stub of stubs) {
    const [first, second] = stub.tensors;
    const name = tensors[first].name.replace(/_output_0$/, '') || tree.producers.get(first)?.step?.op || '';
    stub.lines = [second === undefined ? clipped(name, 26) : counted(stub.tensors.length, 'tensor')];
    stub.width = widthOf(stub.lines[0], '11px') + 20;
  }
  /** @type {Edge[]} */
  const edges = [...links].flatMap(([from, targets]) =>
    [...targets].map(([to, carried]) => {
      const several = from.item && to.item ? counted(carried.length, 'tensor') : '';
      const label = carried.length > 1 ? several : shapeText(tensors[carried[0]]);
      return {
        from,
        to,
        tensors: carried,
        label,
        points: [],
        x: 0,
        y: 0,
        width: widthOf(label, '10px') + 4,
        height: 12,
      };
    }),
  );

  const boxes = [...children.values(), ...stubs];
  const ids = new Map(boxes.map((box, index) => [box, `n${index}`]));
  const graph = new library.graphlib.Graph();
  graph.setGraph({ nodesep: 22, edgesep: 14, ranksep: 30, marginx: 18, marginy: 14 });
  ids.forEach((id, box) => graph.setNode(id, box));
  for (const edge of edges)
    graph.setEdge(`${ids.get(edge.from)}`, `${ids.get(edge.to)}`, Object.assign(edge, { labelpos: 'c' }));
  library.layout(graph);
  // The library places middles, and we draw from corners.
  for (const box of boxes) Object.assign(box, { x: box.x - box.width / 2, y: box.y - box.height / 2 });
  return { width: graph.graph().width, height: graph.graph().height, boxes, edges };
}

/** @type {Map<Item, Layout>} */
const remembered = new Map();

/**
 * @param {Item} group
 * @param {Tree} tree
 */
export function layOut(group, tree) {
  const layout = remembered.get(group) ?? arrange(group, tree);
  remembered.set(group, layout);
  return layout;
}

/**
 * Opens or closes a group, which changes the layout of those around it.
 * @param {Item} group
 * @param {boolean} isOpen
 */
export function setOpen(group, isOpen) {
  if (group.step || !group.parent || group.isOpen === isOpen) return;
  group.isOpen = isOpen;
  for (const outer of pathTo(group.parent)) remembered.delete(outer);
}
