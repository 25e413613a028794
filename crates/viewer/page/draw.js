// Turning a layout into SVG.

/** @import { Box, Edge, Item, Layout, Point, Rect, Tree } from './types.js' */

import { svg } from './dom.js';
import { FIRST_LINE, HEADER, LINE, layOut } from './layout.js';
import { isPort, kindOf, typeText } from './words.js';

/**
 * A smooth line that leaves and arrives vertically.
 * @param {Edge} edge
 */
function pathOf({ from, to, points }) {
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
function drawItem({ width, height, lines, inside }, item) {
  const { step } = item;
  const [x, y, rx] = step ? [13, 18.5, isPort(step) ? 14 : 6] : [30, 21, 10];
  const details = lines.slice(1).map((line, index) => {
    const place = inside
      ? { x: width - 12, y, 'text-anchor': 'end' }
      : { x, y: y + LINE * (index + 1), 'text-anchor': 'start' };
    return svg('text', { class: 'detail', ...place }, line);
  });
  const kind = step ? kindOf(step) : inside ? 'open' : 'group';
  const element = svg(
    'g',
    { class: `item ${kind}${item.problems ? ' blocked' : ''}`, 'data-item': item.id },
    svg('title', {}, step?.name ?? item.label),
    svg('rect', { class: 'body', width, height, rx }),
    svg('text', { class: 'name', x, y }, lines[0]),
    ...details,
  );
  if (item.isSeries && !inside) element.prepend(svg('rect', { class: 'stack', x: 4, y: 4, width, height, rx }));
  if (!step) {
    const sign = svg('path', { class: 'sign', d: inside ? 'M12,14l5,5l5,-5' : 'M15,11l5,5l-5,5' });
    element.append(svg('g', { class: 'toggle' }, svg('rect', { width: 28, height: HEADER }), sign));
  } else if (!isPort(step)) {
    element.append(svg('rect', { class: 'stripe', x: 4, y: 6, width: 4, height: height - FIRST_LINE + 16, rx: 2 }));
  }
  return element;
}

/**
 * @param {Box} box
 * @param {Tree} tree
 */
function drawStub({ width, height, lines, tensors, isIncoming }, { picture, producers, consumers }) {
  const otherEnd = isIncoming ? producers.get(tensors[0]) : consumers.get(tensors[0])?.at(-1);
  const listed = tensors
    .slice(0, 12)
    .map((index) => `${picture.tensors[index].name}: ${typeText(picture.tensors[index])}`);
  return svg(
    'g',
    { class: 'stub', 'data-goto': otherEnd?.id ?? '' },
    svg('title', {}, listed.join('\n')),
    svg('rect', { width, height, rx: 10 }),
    svg('text', { x: 10, y: 14 }, lines[0]),
  );
}

/**
 * Draws everything that is open, and says where each item and edge went.
 * @param {Tree} tree
 */
export function draw(tree) {
  const scene = {
    root: svg('g', {}),
    /** @type {Map<Item, Rect & { element: SVGElement }>} */
    items: new Map(),
    /** @type {Map<Edge, SVGElement>} */
    edges: new Map(),
  };
  const place = (/** @type {Layout} */ { boxes, edges }, /** @type {Point} */ corner) => {
    const layer = svg('g', { transform: `translate(${corner.x},${corner.y})` });
    scene.root.append(layer);
    for (const edge of edges) {
      const label = svg('text', { x: edge.x, y: edge.y + 3.5 }, edge.label);
      const element = svg(
        'g',
        { class: `edge${edge.tensors.length > 1 ? ' bundle' : ''}` },
        svg('path', { d: pathOf(edge) }),
        label,
      );
      scene.edges.set(edge, layer.appendChild(element));
    }
    for (const box of boxes) {
      const { item, inside, width, height } = box;
      const [x, y] = [corner.x + box.x, corner.y + box.y];
      const element = layer.appendChild(item ? drawItem(box, item) : drawStub(box, tree));
      element.setAttribute('transform', `translate(${box.x},${box.y})`);
      if (item) scene.items.set(item, { x, y, width, height, element });
      if (inside) place(inside, { x: x + (width - inside.width) / 2, y: y + HEADER });
    }
  };
  const layout = layOut(tree.root, tree);
  place(layout, { x: 0, y: 0 });
  return { ...scene, bounds: { x: 0, y: 0, width: layout.width, height: layout.height } };
}
