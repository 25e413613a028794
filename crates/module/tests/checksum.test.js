import assert from 'node:assert/strict';
import { test } from 'node:test';

import { seededRandom } from '../runtime/random.js';
import { Checksum } from '../runtime/weights/checksum.js';

function digest(...pieces) {
  const checksum = new Checksum();
  pieces.forEach((piece) => checksum.update(piece));
  return checksum.digest();
}

const random = seededRandom(1);
const below = (limit) => Math.floor(random() * limit);

// The values are those of the reference implementation.
test('it is XXH32', () => {
  const ofText = (text) => digest(new TextEncoder().encode(text));
  assert.equal(ofText(''), 0x02cc5d05);
  assert.equal(ofText('abc'), 0x32d153ff);
  assert.equal(ofText('Nobody inspects the spammish repetition'), 0xe2293b2f);
});

test('it does not depend on where the pieces end', () => {
  for (let trial = 0; trial < 300; trial++) {
    const bytes = new Uint8Array(below(100)).map(() => below(256));
    const cuts = [0, ...Array.from({ length: 5 }, () => below(bytes.length)).sort((a, b) => a - b)];
    assert.equal(digest(...cuts.map((cut, index) => bytes.subarray(cut, cuts[index + 1]))), digest(bytes));
  }
});

test('it notices each flipped bit', () => {
  const bytes = new Uint8Array(77);
  for (let bit = 0; bit < 8 * bytes.length; bit++) {
    assert.notEqual(digest(bytes.with(bit >> 3, 1 << (bit & 7))), digest(bytes));
  }
});
