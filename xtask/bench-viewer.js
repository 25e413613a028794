// Times the viewer in a page that serves it.

import { open } from '../crates/webnnc/tests/suite/pages/viewer.js';

/**
 * Milliseconds until `work` is done and painted.
 * @param {() => unknown} work
 */
async function timed(work) {
  const started = performance.now();
  await work();
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - started;
}

/** @param {string} url */
export async function measure(url) {
  const opening = open(url);
  const load = await timed(() => opening);
  const viewer = await opening;
  const search = await timed(() => viewer.search('matmul'));
  if (!viewer.isInView('.item.selected')) throw new Error('the search led to no node');
  return [load, search];
}
