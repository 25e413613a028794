// Placing boxes and edges. Each open group is laid out on its own and is then one box in its parent,
// so the work follows what is open and not the size of the model.

/** @import { Box, Choice, Dagre, Edge, Item, Layout, Stub, Tree } from './types.js' */

import { placeInColumn } from './column.js';
import { pathTo, stepsIn, whereIs } from './item.js';
import { connect, endsOf } from './wiring.js';
import { clipped, counted, isPort, labelOf, linesOf, mainOperators, shapeText } from './words.js';

/** The height of an open group's title, and of a box's first and further lines. */
export const [HEADER, FIRST_LINE, LINE] = [32, 28, 15];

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
 * @param {Item} group
 * @param {Tree} tree
 * @returns {Box}
 */
function boxOf(item, group, tree) {
  const lines = linesOf(item, tree.picture);
  if (item.kind === 'part' && !item.isOpen) lines.push(mainOperators(stepsIn(item)));
  const widths = lines.map((line, index) => widthOf(line, index ? '11px' : '600 13px'));
  const box = { item, group, lines, x: 0, y: 0 };
  if (item.isOpen) {
    const [inside, titleWidth] = [layOut(item, tree), widths[0] + widths[1] + 60];
    return { ...box, inside, titleWidth, width: Math.max(inside.width, titleWidth), height: inside.height + HEADER };
  }
  const [margin, least] = item.step ? [26, 64] : [48, 170];
  const height = FIRST_LINE + LINE * (lines.length - 1) + (item.step ? 0 : 6);
  return { ...box, width: Math.max(least, Math.max(...widths) + margin), height };
}

/**
 * A stub is named for its tensor or, where a port beside it bears that name already, for its other end.
 * @param {Stub} stub
 * @param {boolean} isBesidePort
 * @param {Tree} tree
 */
function stubText(stub, isBesidePort, { picture, producers }) {
  const [[tensor], ends] = [stub.ends.keys(), endsOf(stub)];
  if (stub.ends.size > 1) return counted(stub.ends.size, 'tensor');
  if (isBesidePort && ends.length > 1) return counted(ends.length, 'reader');
  if (isBesidePort) return clipped(whereIs(ends[0]) || labelOf(ends[0]), 26);
  return clipped(picture.tensors[tensor].name.replace(/_output_0$/, '') || producers.get(tensor)?.step?.op || '', 26);
}

/**
 * Places boxes and edges in layers, and returns the size of it all and the boxes in reading order.
 * @param {Box[]} boxes
 * @param {Edge[]} edges
 */
function placeInLayers(boxes, edges) {
  const ids = new Map(boxes.map((box, index) => [box, `n${index}`]));
  const graph = new library.graphlib.Graph();
  graph.setGraph({ nodesep: 22, edgesep: 14, ranksep: 30, marginx: 18, marginy: 14 });
  ids.forEach((id, box) => graph.setNode(id, box));
  for (const edge of edges)
    graph.setEdge(`${ids.get(edge.from)}`, `${ids.get(edge.to)}`, Object.assign(edge, { labelpos: 'c' }));
  library.layout(graph);
  boxes.sort((a, b) => a.y - b.y || a.x - b.x);
  // The library places middles, and we draw from corners.
  for (const box of boxes) Object.assign(box, { x: box.x - box.width / 2, y: box.y - box.height / 2 });
  return { width: graph.graph().width, height: graph.graph().height, boxes };
}

/**
 * Whether a group is a stack, a part of one, or cut into parts itself.
 * @param {Item} group
 */
function isStack(group) {
  const whole = pathTo(group).findLast(({ kind }) => kind !== 'part');
  return whole?.kind === 'series' || group.children.every(({ kind }) => kind === 'part');
}

/**
 * @param {Item} group
 * @param {Tree} tree
 * @returns {Layout}
 */
function arrange(group, tree) {
  const isColumn = isStack(group);
  const children = group.children.map((child) => boxOf(child, group, tree));
  const { stubs, links } = connect(group, children, isColumn, tree);
  const isOfPorts = group.children.every(({ step }) => step && isPort(step));
  for (const box of stubs) {
    box.lines = [stubText(box.stub, isOfPorts, tree)];
    box.width = widthOf(box.lines[0], '11px') + 20;
  }
  /** @type {Edge[]} */
  const edges = [...links].flatMap(([from, targets]) =>
    [...targets].map(([to, tensors]) => {
      const isAtStub = from.stub || to.stub;
      const several = isAtStub ? '' : counted(tensors.length, 'tensor');
      const isBare = isAtStub && isColumn && !isOfPorts;
      const label = isBare ? '' : tensors.length > 1 ? several : shapeText(tree.picture.tensors[tensors[0]]);
      return { from, to, tensors, label, points: [], x: 0, y: 0, width: widthOf(label, '10px') + 4, height: 12 };
    }),
  );
  return { ...(isColumn ? placeInColumn(children, edges) : placeInLayers([...children, ...stubs], edges)), edges };
}

/** @param {Box} box */
export function choiceOf({ item, stub }) {
  return /** @type {Choice} */ (item ?? stub);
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
