// The layout of a stack: one box below the other, with its stubs at its sides.
// A layered layout would make room for each layer's stubs by shifting it, and so build a staircase.

/** @import { Box, Edge } from './types.js' */

const [SIDE_MARGIN, END_MARGIN] = [18, 10];
/** The space between two boxes, with an edge and without. */
const [EDGE_GAP, PLAIN_GAP] = [34, 10];
/** The length of a stub's edge, beside its label. */
const STUB_GAP = 26;

/**
 * Places the boxes, their stubs and the edges' labels, and returns the size of it all and the boxes in reading order.
 * @param {Box[]} boxes Without the stubs.
 * @param {Edge[]} edges
 */
export function placeInColumn(boxes, edges) {
  const [arriving, leaving] = [Map.groupBy(edges, ({ to }) => to), Map.groupBy(edges, ({ from }) => from)];
  const widest = (/** @type {{ width: number }[]} */ all) => all.reduce((most, { width }) => Math.max(most, width), 0);
  const [entries, exits] = [edges.filter(({ from }) => from.stub), edges.filter(({ to }) => to.stub)];
  const [leftGap, rightGap] = [widest(entries) + STUB_GAP, widest(exits) + STUB_GAP];
  const left = SIDE_MARGIN + (entries.length && widest(entries.map(({ from }) => from)) + leftGap);
  const right = SIDE_MARGIN + (exits.length && widest(exits.map(({ to }) => to)) + rightGap);
  const width = widest(boxes);

  /** @type {Box[]} */
  const placed = [];
  let bottom = 0;
  for (const box of boxes) {
    const [into, outOf] = [arriving.get(box) ?? [], leaving.get(box) ?? []];
    const fromAbove = into.find(({ from }) => from.item);
    box.x = left + (width - box.width) / 2;
    box.y = bottom + (fromAbove ? EDGE_GAP : PLAIN_GAP);
    bottom = box.y + box.height;
    if (fromAbove) {
      const middle = { x: left + width / 2, y: box.y - EDGE_GAP / 2 - 3 };
      Object.assign(fromAbove, middle, { points: [middle, middle, middle] });
    }
    // Stubs stay level with the title of an open group.
    const level = box.y + Math.min(box.height / 2, 25);
    const putBeside = (/** @type {Edge} */ edge, /** @type {Box} */ stub, /** @type {number} */ x) => {
      placed.push(Object.assign(stub, { x, y: level - stub.height / 2 }));
      const [start, end] = [edge.from.x + edge.from.width, edge.to.x];
      const points = [start, end].map((x) => ({ x, y: level }));
      Object.assign(edge, { x: (start + end) / 2 - 3, y: level - 8, points, isLevel: true });
    };
    for (const edge of into) if (edge.from.stub) putBeside(edge, edge.from, box.x - leftGap - edge.from.width);
    placed.push(box);
    for (const edge of outOf) if (edge.to.stub) putBeside(edge, edge.to, box.x + box.width + rightGap);
  }
  return { width: left + width + right, height: bottom + END_MARGIN, boxes: placed };
}
