// The viewer's state, and what each click and key does to it.

/** @import { Box, Choice, Item, Picture, Rect, Stub } from './types.js' */

import { identityOf, readAddress, writeAddress } from './address.js';
import { Camera, FAR_SCALE, LEGIBLE_SCALE, READABLE_SCALE } from './camera.js';
import { byId, html } from './dom.js';
import { draw, slideTitles } from './draw.js';
import { pathTo } from './item.js';
import { choiceOf, setOpen } from './layout.js';
import { describe } from './panel.js';
import { setUpSearch } from './search.js';
import { shade, shadingsFor } from './shading.js';
import { restoreTheme, switchTheme } from './theme.js';
import { buildTree } from './tree.js';
import { along, beside, firstIn } from './walk.js';
import { endsOf } from './wiring.js';

/** A small graph is not blown up past this scale. */
const LARGEST_FIT = 1.1;

const tree = buildTree(/** @type {Picture} */ (JSON.parse(byId('picture').textContent ?? '')));
const [frame, world, panel, keyList] = ['frame', 'world', 'panel', 'keys'].map(byId);
const [field, menu] = /** @type {[HTMLInputElement, HTMLSelectElement]} */ ([byId('search'), byId('shading')]);
const shadings = shadingsFor(tree.root.totals, tree.picture.backends);
let scene = draw(tree);
/** @type {Choice} */
let selected = tree.root;
/** How the picture was last fitted to the window, unless it has moved since. */
let fitted = /** @type {'readably' | 'whole' | undefined} */ (undefined);
/** @type {{ parts: HTMLElement[], scrollTop: number }} */
let shownPanel = { parts: [], scrollTop: 0 };
/** @type {Map<string, typeof shownPanel>} Each as the user left it, so that Back finds its lists unfolded. */
const panels = new Map();
const camera = new Camera(frame, world, () => {
  fitted = undefined;
  slideTitles(scene.boxes.values(), -camera.x / camera.scale);
});

/** @param {Choice} choice */
function groupAround(choice) {
  return scene.boxes.get(choice)?.box.group;
}

/** @param {Choice} choice */
const identify = (choice) => identityOf(choice, groupAround(choice));

function show() {
  world.replaceChildren(scene.root);
  shade(scene.boxes.values(), menu.value, tree.root.totals, tree.picture.backends);
}

function redraw() {
  scene = draw(tree);
  show();
}

/** @param {boolean} isJump */
function updateAddress(isJump) {
  const item = 'ends' in selected ? (groupAround(selected) ?? tree.root) : selected;
  const shading = menu.value === shadings[0] ? undefined : menu.value;
  writeAddress({ item, shading, choice: identify(selected) }, isJump, tree);
}

/**
 * @param {Choice} choice
 * @param {boolean} isJump Whether Back should undo it.
 */
function select(choice, isJump = false) {
  selected = choice;
  shownPanel.scrollTop = panel.scrollTop;
  scene.boxes.forEach(({ element }, other) => element.classList.toggle('selected', other === choice));
  scene.edges.forEach((element, { from, to }) =>
    element.classList.toggle('selected', choiceOf(from) === choice || choiceOf(to) === choice),
  );
  shownPanel = panels.get(identify(choice)) ?? { parts: describe(choice, groupAround(choice), tree), scrollTop: 0 };
  panels.set(identify(choice), shownPanel);
  panel.replaceChildren(...shownPanel.parts);
  panel.scrollTop = shownPanel.scrollTop;
  updateAddress(isJump);
}

/**
 * Where something begins: at its own box, or at the first in an open group.
 * @param {Choice} choice
 * @returns {Rect}
 */
function heartOf(choice) {
  const first = 'ends' in choice || !choice.isOpen ? choice : firstIn(choice, tree);
  return first === choice ? (scene.boxes.get(choice) ?? scene.bounds) : heartOf(first);
}

function revealSelected() {
  camera.reveal(scene.boxes.get(selected) ?? scene.bounds, heartOf(selected));
}

/** Fits the picture's width and height to the window, each unless that would make it unreadable. */
function fitReadably() {
  const { across, down } = camera.scalesFor(scene.bounds);
  const isTooWide = across < FAR_SCALE;
  const [widthFit, heightFit] = [isTooWide ? READABLE_SCALE : across, down < LEGIBLE_SCALE ? 1 : down];
  camera.centre(scene.bounds, Math.min(LARGEST_FIT, widthFit, heightFit));
  if (selected !== tree.root || isTooWide) revealSelected();
  fitted = 'readably';
}

/** @param {number} factor */
function zoom(factor) {
  if (selected === tree.root) camera.zoom(factor);
  else camera.zoomOn(factor, heartOf(selected));
}

/** A second time, it shows all of the picture, however small. */
function fit() {
  if (fitted !== 'readably') return fitReadably();
  const { across, down } = camera.scalesFor(scene.bounds);
  camera.centre(scene.bounds, Math.min(LARGEST_FIT, across, down));
  fitted = 'whole';
}

/**
 * @param {Choice} choice
 * @param {boolean} isJump
 */
function goTo(choice, isJump = false) {
  if ('parent' in choice && choice.parent && !scene.boxes.has(choice)) {
    for (const group of pathTo(choice.parent)) setOpen(group, true);
    redraw();
  }
  select(choice, isJump);
  if (choice === tree.root) fitReadably();
  else revealSelected();
}

/**
 * Opens or closes a group, and keeps the middle of its top where it was on the screen, if it is in view so.
 * @param {Item} group
 */
function toggle(group) {
  const before = scene.boxes.get(group);
  if (group.step || !before) return;
  setOpen(group, !group.isOpen);
  redraw();
  const after = scene.boxes.get(group) ?? before;
  const [right, down] = [before.x - after.x + (before.width - after.width) / 2, before.y - after.y];
  camera.pan(right * camera.scale, down * camera.scale);
  goTo(group);
}

function collapseAll() {
  for (const item of tree.items) setOpen(item, false);
  redraw();
  goTo(tree.root);
}

/** @param {(here: Box) => Choice} next */
function move(next) {
  const here = scene.boxes.get(selected)?.box;
  goTo(here ? next(here) : firstIn(tree.root, tree));
}

/**
 * Goes to a stub's other end or, if it has several, offers them in the panel.
 * @param {Stub} stub
 */
function follow(stub) {
  const [first, second] = endsOf(stub);
  if (!second) return goTo(first, true);
  select(stub);
  /** @type {HTMLElement | null} */ (panel.querySelector('.entry'))?.focus();
}

function enter() {
  if ('ends' in selected) return follow(selected);
  const group = selected;
  if (group.step) return;
  if (!group.isOpen) toggle(group);
  goTo(firstIn(group, tree));
}

function leave() {
  if (keyList.matches(':popover-open')) keyList.hidePopover();
  else if (document.activeElement?.matches('button')) frame.focus();
  else goTo(groupAround(selected) ?? tree.root);
}

/**
 * Moves among the panel's links while one has the focus, and otherwise with the data.
 * @param {1 | -1} direction
 */
function moveDown(direction) {
  const links = /** @type {HTMLElement[]} */ ([...panel.querySelectorAll('.link')]);
  const place = links.findIndex((link) => link === document.activeElement);
  if (place < 0) move((here) => along(here, direction > 0, tree));
  else links[place + direction]?.focus();
}

function startSearch() {
  field.value = '';
  field.focus();
}

function followAddress() {
  const { item, shading, choice } = readAddress(tree);
  menu.value = shadings.includes(shading) ? shading : shadings[0];
  show();
  goTo(item);
  const stub = [...scene.boxes.keys()].find((each) => 'ends' in each && identify(each) === choice);
  if (stub) goTo(stub);
}

/**
 * By key. A button with `data-key` does the same as its key.
 * @type {Record<string, (() => void) | undefined>}
 */
const COMMANDS = {
  '/': startSearch,
  '+': () => zoom(1.25),
  '=': () => zoom(1.25),
  '-': () => zoom(0.8),
  '?': () => keyList.togglePopover(),
  f: fit,
  c: collapseAll,
  d: switchTheme,
  ' ': () => ('ends' in selected ? follow(selected) : toggle(selected)),
  Enter: enter,
  Escape: leave,
  ArrowUp: () => moveDown(-1),
  ArrowDown: () => moveDown(1),
  ArrowLeft: () => move((here) => beside(here, -1, tree)),
  ArrowRight: () => move((here) => beside(here, 1, tree)),
};

addEventListener('keydown', (event) => {
  const { key, target } = event;
  const command = COMMANDS[key];
  const takers = key === 'Enter' || key === ' ' ? 'input, select, button' : 'input, select';
  const isTaken = target instanceof Element && target.matches(takers);
  if (!command || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  command();
});

addEventListener('click', ({ target, detail }) => {
  const button = target instanceof Element ? target.closest('button') : undefined;
  if (!button) return;
  const { key, goto } = button.dataset;
  if (key) COMMANDS[key]?.();
  if (goto) goTo(tree.items[Number(goto)], true);
  // After a click the keys are the graph's again. A button that was reached with Tab keeps them.
  if (goto || detail > 0) frame.focus();
});

frame.addEventListener('click', ({ target, detail }) => {
  if (camera.dragged > 4 || !(target instanceof Element)) return;
  const [choice] = [...scene.boxes].find(([, { element }]) => element.contains(target)) ?? [tree.root];
  // Opening a group or following a stub moves the picture, so a second click would hit something else.
  if (detail > 1 && choice !== selected) return;
  if ('ends' in choice) follow(choice);
  else if (!choice.step && (target.closest('.toggle') ? detail < 2 : detail === 2)) toggle(choice);
  else select(choice);
});

let isPointing = false;
addEventListener('pointerdown', () => (isPointing = true));
addEventListener('keydown', () => (isPointing = false));
menu.addEventListener('change', () => {
  shade(scene.boxes.values(), menu.value, tree.root.totals, tree.picture.backends);
  updateAddress(false);
  if (isPointing) frame.focus();
});
addEventListener('hashchange', followAddress);
addEventListener('resize', () => (fitted ? fitReadably() : revealSelected()));

menu.append(...shadings.map((value) => html('option', { value }, value === 'backend' ? 'back end' : value)));
setUpSearch(tree, (item) => goTo(item, true));
document.title = `${tree.picture.title} · webnnc`;
byId('title').textContent = tree.picture.title;
restoreTheme();
followAddress();
performance.mark('ready');
