// Turning a layout into SVG.

/** @import { Box, Choice, Drawn, Edge, Item, Layout, Point, Stub, Tree } from './types.js' */

import { svg } from './dom.js';
import { FIRST_LINE, HEADER, LINE, choiceOf, layOut } from './layout.js';
import { isPort, kindOf, typeText } from './words.js';

/**
 * A smooth line that leaves and arrives vertically.
 * @param {Edge} edge
 */
function pathOf({ from, to, points, isLevel }) {
  if (isLevel) return `M${points[0].x},${points[0].y}H${points[1].x}`;
  const middle = points.slice(1, -1);
  const isDown = from.y < to.y;
  const end = (/** @type {Box} */ box, /** @type {Point} */ near, /** @type {boolean} */ atBottom) => {
    const [centre, reach] = [box.x + box.width / 2, box.width / 2 - 14];
    const offset = box.inside ? near.x - centre : (near.x - centre) / 4;
    return { x: centre + Math.max(-reach, Math.min(reach, offset)), y: box.y + (atBottom ? box.height : 0) };
  };
  const all = [end(from, middle[0], isDown), ...middle, end(to, middle[middle.length - 1], !isDown)];
  const curves = all.slice(1).map(({ x, y }, index) => {
    const half = (all[index].y + y) / 2;
    return `C${all[index].x},${half} ${x},${half} ${x},${y}`;
  });
  return `M${all[0].x},${all[0].y}${curves.join('')}`;
}

/**
 * @param {Box} box
 * @param {Item} item
 */
function drawItem({ width, height, lines, inside, titleWidth = 0 }, item) {
  const { step, kind, totals } = item;
  const [x, y, rx] = step ? [13, 18.5, isPort(step) ? 14 : 6] : [30, 21, 10];
  const details = lines.slice(1).map((line, index) => {
    const place = inside ? { x: titleWidth - 12, y } : { x, y: y + LINE * (index + 1) };
    return svg('text', { class: 'detail', ...place }, line);
  });
  const caption = svg('g', { class: 'caption' }, svg('text', { class: 'name', x, y }, lines[0]), ...details);
  const look = step ? kindOf(step) : `${inside ? 'open' : 'group'} ${kind}`;
  const element = svg(
    'g',
    { class: `item ${look}${totals.problems ? ' blocked' : ''}` },
    svg('title', {}, step?.name ?? item.label),
    svg('rect', { class: 'body', width, height, rx }),
    ...(totals.uncosted && !inside ? [svg('rect', { class: 'hatch', width, height, rx })] : []),
    caption,
  );
  if (kind === 'series' && !inside) element.prepend(svg('rect', { class: 'stack', x: 4, y: 4, width, height, rx }));
  if (!step) {
    const sign = svg('path', { class: 'sign', d: inside ? 'M12,14l5,5l5,-5' : 'M15,11l5,5l-5,5' });
    caption.append(svg('g', { class: 'toggle' }, svg('rect', { width: 28, height: HEADER }), sign));
  } else if (!isPort(step)) {
    element.append(svg('rect', { class: 'stripe', x: 4, y: 6, width: 4, height: height - FIRST_LINE + 16, rx: 2 }));
  }
  return element;
}

/**
 * @param {Box} box
 * @param {Stub} stub
 * @param {Tree} tree
 */
function drawStub({ width, height, lines }, { ends }, { picture }) {
  const [first, second] = [...ends.keys()].map((index) => picture.tensors[index]);
  return svg(
    'g',
    { class: 'stub' },
    svg('title', {}, second ? 'Click to choose one' : `${first.name}: ${typeText(first)}`),
    svg('rect', { width, height, rx: 10 }),
    svg('text', { x: 10, y: 14 }, lines[0]),
  );
}

/** @param {Edge} edge */
function drawEdge(edge) {
  const label = svg('text', { x: edge.x, y: edge.y + 3.5 }, edge.label);
  return svg('g', { class: edge.tensors.length > 1 ? 'edge bundle' : 'edge' }, svg('path', { d: pathOf(edge) }), label);
}

/**
 * Draws everything that is open, and says where each box and edge went.
 * @param {Tree} tree
 */
export function draw(tree) {
  const root = svg('g', {});
  /** @type {Map<Choice, Drawn>} */
  const boxes = new Map();
  /** @type {Map<Edge, SVGElement>} */
  const edges = new Map();
  const place = (/** @type {Layout} */ layout, /** @type {Point} */ corner, /** @type {number} */ depth) => {
    const level = svg('g', { class: 'level', transform: `translate(${corner.x},${corner.y})` });
    level.style.setProperty('--depth', String(depth));
    root.append(level);
    for (const edge of layout.edges) edges.set(edge, level.appendChild(drawEdge(edge)));
    for (const box of layout.boxes) {
      const { inside, width, height } = box;
      const [x, y, choice] = [corner.x + box.x, corner.y + box.y, choiceOf(box)];
      const element = level.appendChild('ends' in choice ? drawStub(box, choice, tree) : drawItem(box, choice));
      element.setAttribute('transform', `translate(${box.x},${box.y})`);
      boxes.set(choice, { x, y, width, height, box, element });
      if (inside) place(inside, { x: x + (width - inside.width) / 2, y: y + HEADER }, depth + 1);
    }
  };
  const layout = layOut(tree.root, tree);
  place(layout, { x: 0, y: 0 }, 0);
  return { root, boxes, edges, bounds: { x: 0, y: 0, width: layout.width, height: layout.height } };
}

/**
 * Slides the title of each open group along its top, so that it stays in view.
 * @param {Iterable<Drawn>} boxes
 * @param {number} left Where the window's left side is, in the picture.
 */
export function slideTitles(boxes, left) {
  for (const { x, width, box, element } of boxes) {
    if (!box.titleWidth) continue;
    const shift = Math.max(0, Math.min(left - x, width - box.titleWidth));
    element.querySelector('.caption')?.setAttribute('transform', `translate(${shift},0)`);
  }
}
