// What the tests of hosts share: the dense model's folder, a script that probes it, and the check of the answer.
import assert from 'node:assert/strict';

import { assertClose, compiled, reference } from './support.js';

const expected = await reference('models/dense.onnx');

export const FOLDER = { model: compiled('models/dense.onnx'), 'probe.mjs': { from: 'pages/probe.js' } };

/** What `npm init -y` writes. */
export const COMMONJS = '{ "name": "app", "type": "commonjs" }';

/** The start of a script in which `probe(load)` runs the model. */
export const importing = (model = './model/model.js', up = './') =>
  `import { probe } from '${up}probe.mjs';\nimport { load } from '${model}';\n`;

/** With a `reason`, the model is to have fallen back to one thread. */
export function assertRan({ y, threads, threadsReason }, reason) {
  assertClose(y, expected);
  assert.match(threadsReason ?? 'none', reason ?? /^none$/);
  assert.equal(threads, reason ? 1 : 2);
}
