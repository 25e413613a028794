// Colouring the boxes by what they cost, or by where they run.

/** @import { Drawn, Totals } from './types.js' */

import { byId, html } from './dom.js';
import { BACKENDS } from './words.js';

/**
 * The total that each shading by cost shows.
 * @type {Record<string, keyof Totals | undefined>}
 */
const COSTS = { time: 'ms', compute: 'flops', weights: 'bytes' };

/**
 * The shadings that a model has data for, the most telling first.
 * @param {Totals} totals
 */
export function shadingsFor({ ms, webnn, wasm }) {
  return [...(ms ? ['time'] : []), 'compute', 'weights', ...(webnn || wasm ? ['backend'] : []), 'nothing'];
}

/**
 * @param {string} shading
 * @param {Totals} totals
 */
function legendFor(shading, { uncosted, problems }) {
  const key = (/** @type {string} */ look, /** @type {string} */ text) => [html('i', { class: `for-${look}` }), text];
  return [
    ...(COSTS[shading] ? key('heat', `more ${shading}`) : []),
    ...(shading === 'compute' && uncosted ? key('unknown', 'unknown') : []),
    ...(shading === 'backend' ? Object.entries(BACKENDS).flatMap(([look, name]) => key(look, name)) : []),
    ...(problems ? key('blocked', 'blocked') : []),
  ];
}

/**
 * Shades each closed box. A cost is measured against the dearest that is drawn.
 * @param {Iterable<Drawn>} boxes
 * @param {string} shading
 * @param {Totals} whole
 */
export function shade(boxes, shading, whole) {
  const closed = [...boxes].flatMap(({ box: { item }, element }) => (item && !item.isOpen ? [{ item, element }] : []));
  const key = COSTS[shading];
  const most = closed.reduce((highest, { item }) => Math.max(highest, key ? item.totals[key] : 0), 0);
  for (const { item, element } of closed) {
    element.style.setProperty('--heat', (key && most ? Math.sqrt(item.totals[key] / most) : 0).toFixed(2));
    element.classList.toggle('on-webnn', shading === 'backend' && item.totals.webnn > 0);
    element.classList.toggle('on-wasm', shading === 'backend' && item.totals.wasm > 0);
  }
  byId('frame').dataset.shading = shading;
  byId('legend').replaceChildren(...legendFor(shading, whole));
}
