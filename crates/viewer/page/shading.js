// Colouring the boxes by what they cost, or by where they run.

/** @import { Drawn, Totals } from './types.js' */

import { byId, html } from './dom.js';

/**
 * The total that each shading by cost shows.
 * @type {Record<string, keyof Totals | undefined>}
 */
const COSTS = { time: 'ms', compute: 'flops', weights: 'bytes' };

/**
 * The shadings that a model has data for, the most telling first.
 * @param {Totals} totals
 * @param {string[]} backends
 */
export function shadingsFor({ ms }, backends) {
  return [...(ms ? ['time'] : []), 'compute', 'weights', ...(backends.length ? ['backend'] : []), 'nothing'];
}

/**
 * @param {string} shading
 * @param {Totals} totals
 * @param {string[]} backends
 */
function legendFor(shading, { uncosted, problems }, backends) {
  const key = (/** @type {string} */ look, /** @type {string} */ text) => [html('i', { class: `for-${look}` }), text];
  return [
    ...(COSTS[shading] ? key('heat', `more ${shading}`) : []),
    ...(shading === 'compute' && uncosted ? key('unknown', 'unknown') : []),
    ...(shading === 'backend' ? backends.flatMap((title, index) => key(`backend-${index}`, title)) : []),
    ...(problems ? key('blocked', 'blocked') : []),
  ];
}

/**
 * Shades each closed box. A cost is measured against the dearest that is drawn.
 * @param {Iterable<Drawn>} boxes
 * @param {string} shading
 * @param {Totals} whole
 * @param {string[]} backends
 */
export function shade(boxes, shading, whole, backends) {
  const closed = [...boxes].flatMap(({ box: { item }, element }) => (item && !item.isOpen ? [{ item, element }] : []));
  const key = COSTS[shading];
  const most = closed.reduce((highest, { item }) => Math.max(highest, key ? item.totals[key] : 0), 0);
  for (const { item, element } of closed) {
    element.style.setProperty('--heat', (key && most ? Math.sqrt(item.totals[key] / most) : 0).toFixed(2));
    item.backends.forEach((index) => element.classList.toggle(`on-backend-${index}`, shading === 'backend'));
  }
  byId('frame').dataset.shading = shading;
  byId('legend').replaceChildren(...legendFor(shading, whole, backends));
}
