import assert from 'node:assert/strict';
import { test } from 'node:test';

import { seededRandom } from '../runtime/random.js';
import { Arena } from '../runtime/wasm/arena.js';
import { LinearMemory } from '../runtime/wasm/memory.js';

const unsharedBinary = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0);
const kernels = { module: new WebAssembly.Module(unsharedBinary), unsharedBinary };

const newArena = () => new Arena(new LinearMemory({ kernels, helpers: [], reservation: 0 }));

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

test('shared memory moves with its contents as it grows, until a phone refuses it', (context) => {
  const { Memory } = WebAssembly;
  const reserved = [];
  context.after(() => (WebAssembly.Memory = Memory));
  WebAssembly.Memory = function (limits) {
    if (limits.maximum > (limits.shared ? 1000 : 5000)) throw new RangeError('Out of memory');
    reserved.push(limits.maximum);
    return new Memory(limits);
  };
  const helper = { postMessage: context.mock.fn() };
  const onAlone = context.mock.fn();
  const memory = new LinearMemory({ kernels, helpers: [helper], reservation: 100 * 2 ** 16 }, onAlone);
  const arena = new Arena(memory);
  const first = arena.allocate(1);
  arena.bytes[first] = 7;
  const state = () => [memory.threads.count, arena.bytes.buffer instanceof SharedArrayBuffer, arena.bytes[first]];

  arena.allocate(6e6);
  arena.allocate(20e6);
  assert.deepEqual([state(), reserved, helper.postMessage.mock.callCount()], [[2, true, 7], [100, 794], 2]);
  arena.allocate(224e6);
  assert.deepEqual([state(), onAlone.mock.callCount()], [[1, false, 7], 1]);
  assert.throws(() => arena.allocate(50e6), /RangeError.*needs 301 MB.*251 MB/);
});
