import assert from 'node:assert/strict';
import { test } from 'node:test';

import { seededRandom } from '../runtime/random.js';
import { Arena, createMemory } from '../runtime/wasm/arena.js';

const newArena = () => new Arena(createMemory({ shared: false }));

test('blocks never overlap, and freed ones join up', () => {
  const random = seededRandom(1);
  const arena = newArena();
  const start = arena.allocate(0);
  arena.free(start);
  const blocks = [];
  for (let step = 0; step < 2000; step++) {
    if (blocks.length && random() < 0.45) {
      arena.free(blocks.splice(Math.floor(random() * blocks.length), 1)[0].address);
      continue;
    }
    const length = Math.floor(random() * 5000);
    const address = arena.allocate(length);
    assert.ok(blocks.every((other) => address >= other.end || address + length <= other.address));
    blocks.push({ address, end: address + Math.max(length, 1) });
  }
  arena.sweep();
  assert.equal(arena.allocate(1e7), start);
});

test('it hands out addresses past 2 GiB, and says what it lacks at 4', () => {
  const arena = newArena();
  arena.allocate(2 ** 31);
  const high = arena.allocate(2 ** 30);
  assert.ok(high > 2 ** 31 && arena.bytes.length >= high + 2 ** 30);
  assert.throws(() => arena.allocate(2 ** 30), /needs 4295 MB of memory, but gets no more than the 3222 MB/);
  arena.free(high);
  assert.equal(arena.allocate(1), high);
});

test('a double free is an error', () => {
  const arena = newArena();
  const address = arena.allocate(8);
  arena.free(address);
  assert.throws(() => arena.free(address), /no buffer/);
});

test('it makes do with what a phone will reserve', (context) => {
  const { Memory } = WebAssembly;
  context.after(() => (WebAssembly.Memory = Memory));
  WebAssembly.Memory = function (limits) {
    if (limits.maximum > 5000) throw new RangeError('Out of memory');
    return new Memory(limits);
  };
  const arena = new Arena(createMemory({ shared: true }));
  arena.allocate(250e6);
  assert.ok(arena.bytes.buffer instanceof SharedArrayBuffer);
  assert.throws(() => arena.allocate(50e6), /RangeError.*needs 301 MB.*251 MB/);
});
