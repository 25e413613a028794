// The viewer's state, and what each click and key does to it.

/** @import { Item, Picture } from './types.js' */

import { Camera } from './camera.js';
import { byId } from './dom.js';
import { draw } from './draw.js';
import { layOut, setOpen } from './layout.js';
import { describe } from './panel.js';
import { setUpSearch } from './search.js';
import { buildTree, pathTo } from './tree.js';

const tree = buildTree(/** @type {Picture} */ (JSON.parse(byId('picture').textContent ?? '')));
const [frame, world, panel] = [byId('frame'), byId('world'), byId('panel')];
const heat = /** @type {HTMLSelectElement} */ (byId('heat'));
const camera = new Camera(frame, world);
let scene = draw(tree);
let selected = tree.root;

/** Shades each closed box by its cost, against the dearest in view. */
function shade() {
  const cost = (/** @type {Item} */ item) =>
    item.isOpen ? 0 : ({ flops: item.flops, bytes: item.bytes }[heat.value] ?? 0);
  const most = [...scene.items.keys()].reduce((highest, item) => Math.max(highest, cost(item)), 1);
  scene.items.forEach(({ element }, item) =>
    element.style.setProperty('--heat', Math.sqrt(cost(item) / most).toFixed(2)),
  );
}

function redraw() {
  scene = draw(tree);
  world.replaceChildren(scene.root);
  shade();
}

/** @param {Item} item */
function select(item) {
  selected = item;
  scene.items.forEach(({ element }, other) => element.classList.toggle('selected', other === item));
  scene.edges.forEach((element, { from, to }) =>
    element.classList.toggle('selected', from.item === item || to.item === item),
  );
  panel.replaceChildren(...describe(item, tree));
  panel.scrollTop = 0;
}

/** @param {Item} item */
function goTo(item) {
  if (item.parent && !scene.items.has(item)) {
    for (const group of pathTo(item.parent)) setOpen(group, true);
    redraw();
  }
  select(item);
  camera.reveal(scene.items.get(item) ?? scene.bounds);
}

/**
 * Opens or closes a group, and keeps the middle of its top where it was on the screen.
 * @param {Item} group
 */
function toggle(group) {
  const before = scene.items.get(group);
  setOpen(group, !group.isOpen);
  redraw();
  const after = scene.items.get(group);
  if (before && after) {
    camera.pan(
      (before.x - after.x + (before.width - after.width) / 2) * camera.scale,
      (before.y - after.y) * camera.scale,
    );
  }
  select(group);
}

function collapseAll() {
  for (const item of tree.items) setOpen(item, false);
  redraw();
  select(tree.root);
  camera.fit(scene.bounds, true);
}

/**
 * Selects the nearest box in a direction. Up and down prefer those that an edge leads to.
 * @param {number} right
 * @param {number} down
 */
function move(right, down) {
  const { boxes, edges } = layOut(selected.parent ?? tree.root, tree);
  const here = boxes.find((box) => box.item === selected);
  if (!here) return goTo(tree.root.children[0]);
  const linked = edges
    .filter((edge) => (down > 0 ? edge.from : edge.to) === here)
    .map((edge) => (down > 0 ? edge.to : edge.from));
  const candidates = boxes.flatMap((box) => {
    const [dx, dy] = [box.x - here.x + (box.width - here.width) / 2, box.y - here.y + (box.height - here.height) / 2];
    const [ahead, aside] = [dx * right + dy * down, Math.abs(dx * down + dy * right)];
    const isLinked = down !== 0 && linked.includes(box);
    return box.item && ahead > 1 ? [{ item: box.item, distance: (ahead + 4 * aside) / (isLinked ? 100 : 1) }] : [];
  });
  goTo(candidates.sort((a, b) => a.distance - b.distance)[0]?.item ?? selected);
}

function enter() {
  if (selected.step) return;
  if (!selected.isOpen) toggle(selected);
  goTo(selected.children[0]);
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  style.colorScheme = isDark ? 'light' : 'dark';
}

/**
 * By key. A button with `data-key` does the same as its key.
 * @type {Record<string, (() => void) | undefined>}
 */
const COMMANDS = {
  '/': () => byId('search').focus(),
  '+': () => camera.zoom(1.25),
  '=': () => camera.zoom(1.25),
  '-': () => camera.zoom(0.8),
  '?': () => byId('keys').togglePopover(),
  f: () => camera.fit(scene.bounds, false),
  c: collapseAll,
  d: switchTheme,
  ' ': () => toggle(selected),
  Enter: enter,
  Escape: () => goTo(selected.parent ?? tree.root),
  ArrowUp: () => move(0, -1),
  ArrowDown: () => move(0, 1),
  ArrowLeft: () => move(-1, 0),
  ArrowRight: () => move(1, 0),
};

/**
 * A `data-` attribute of an event's target or of something around it.
 * @param {Event} event
 * @param {string} name
 */
function dataAt({ target }, name) {
  return target instanceof Element ? target.closest(`[data-${name}]`)?.getAttribute(`data-${name}`) : undefined;
}

addEventListener('keydown', (event) => {
  const { key, target } = event;
  const command = COMMANDS[key];
  const isTaken =
    target instanceof Element &&
    target.matches(key === 'Enter' || key === ' ' ? 'input, select, button' : 'input, select');
  if (!command || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  command();
});

addEventListener('click', (event) => {
  const [key, destination, id] = ['key', 'goto', 'item'].map((name) => dataAt(event, name));
  const isInFrame = event.target instanceof SVGElement && frame.contains(event.target);
  if (isInFrame && camera.dragged > 4) return;
  const item = id ? tree.items[Number(id)] : tree.root;
  const onToggle = event.target instanceof Element && event.target.closest('.toggle');
  if (key) COMMANDS[key]?.();
  else if (destination) goTo(tree.items[Number(destination)]);
  else if (item.parent && !item.step && (onToggle ? event.detail < 2 : event.detail === 2)) toggle(item);
  else if (isInFrame) select(item);
});

heat.addEventListener('change', shade);
setUpSearch(tree, goTo);
document.title = `${tree.picture.title} · webnnc`;
byId('title').textContent = tree.picture.title;
redraw();
select(tree.root);
camera.fit(scene.bounds, true);
performance.mark('ready');
