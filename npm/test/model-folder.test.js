// How examples/run.js fills an example's `model` folder.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';

import { fillFolder } from './examples/model-folder.js';

/** A new example, in which each of these files holds its own path. */
function example(...paths) {
  const root = mkdtempSync('example-');
  const folder = join(root, 'model');
  const write = (path, text) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  };
  for (const path of paths) write(path, path);
  return {
    write,
    fill(sources, derived) {
      fillFolder(folder, new Map(Object.entries(sources).map(([name, path]) => [name, join(root, path)])), derived);
    },
    contents() {
      const names = readdirSync(folder).filter((name) => !name.startsWith('.'));
      return Object.fromEntries(names.map((name) => [name, readFileSync(join(folder, name), 'utf8')]));
    },
  };
}

test('a model that lies in the folder stays, and so does all that is beside it', () => {
  const { fill, contents } = example('model/mine.onnx', 'model/tokenizer.json', 'model/notes.txt');
  const before = contents();
  for (let time = 0; time < 2; time++) {
    fill({ 'model.onnx': 'model/mine.onnx', 'tokenizer.json': 'model/tokenizer.json' });
    assert.deepEqual(contents(), { ...before, 'model.onnx': 'model/mine.onnx' });
  }
});

test('another model replaces the earlier copies, unless it is one of them', () => {
  const { fill, contents } = example('a.onnx', 'a.data', 'b.onnx');
  fill({ 'model.onnx': 'a.onnx', 'a.data': 'a.data' });
  fill({ 'model.onnx': 'model/model.onnx', 'a.data': 'model/a.data' });
  assert.deepEqual(contents(), { 'model.onnx': 'a.onnx', 'a.data': 'a.data' });
  fill({ 'model.onnx': 'b.onnx' });
  assert.deepEqual(contents(), { 'model.onnx': 'b.onnx' });
});

test("a file of the user's is never overwritten", () => {
  const { fill, write, contents } = example('a.onnx');
  fill({ 'model.onnx': 'a.onnx' });
  write('model/model.onnx', 'trained for a week');
  const exported = { name: 'model.onnx', write: () => write('model/model.onnx', 'exported') };
  assert.throws(() => fill({ 'model.onnx': 'a.onnx' }), /model\.onnx would be overwritten/);
  assert.throws(() => fill({ 'model.safetensors': 'a.onnx' }, exported), /model\.onnx would be overwritten/);
  assert.deepEqual(contents(), { 'model.onnx': 'trained for a week' });
});
