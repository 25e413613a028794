// Transformers.js 3, and a library that is built on it.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { test } from 'node:test';

import { contentsOf, download, project, publish, run, visit } from './support.js';

const RUNTIME = /ort-wasm.*\.wasm\n|_OrtCreateSession/;

const GENERATING = `import * as library from '@huggingface/transformers';
  export async function generate(name) {
    const model = await library.AutoModelForCausalLM.from_pretrained(name, { dtype: 'fp32' });
    const input_ids = new library.Tensor('int64', [3n, 1n, 4n], [1, 3]);
    const ids = await model.generate({ input_ids, attention_mask: library.ones([1, 3]), max_new_tokens: 8 });
    const { backend } = model.sessions.model;
    await model.dispose();
    const refusal = await model.generate({ input_ids, attention_mask: library.ones([1, 3]) }).catch(String);
    return { tokens: Array.from(ids.data, Number), backend, refusal };
  }
  globalThis.api = { generate };`;

const { generate } = await import(join(project({ 'stock.js': GENERATING }), 'stock.js'));
const expected = await generate(resolve('models/decoder'));

/** The oldest, which has ONNX Runtime inside it. */
async function installOldest(root) {
  const folder = join(root, 'node_modules/@huggingface/transformers');
  mkdirSync(folder, { recursive: true });
  const { stdout } = await run(folder, 'npm', 'pack', '-s', '--prefer-offline', '@huggingface/transformers@3.0.0');
  await run(folder, 'tar', 'xzf', stdout.trim(), '--strip-components=1');
}

const LATEST = { 'node_modules/@huggingface': { from: 'node_modules/kokoro-js/node_modules/@huggingface' } };

for (const [version, bundler] of [['3.0', 'vite'], ['3.8', 'webpack in development'], ['3.8', 'esbuild']]) {
  test(`with ${version} and ${bundler}, a decoder generates and is freed`, async (t) => {
    const root = project({ 'main.js': GENERATING, ...(version === '3.8' && LATEST) });
    if (version === '3.0') await installOldest(root);
    const transformers = { 'test/decoder': { from: '../models/decoder', dtype: 'fp32' } };
    const { call } = await visit(t, (await publish(t, bundler, root, { transformers })).url);
    const { tokens, backend, refusal } = await call('generate', 'test/decoder');
    assert.deepEqual([tokens, backend], [expected.tokens, 'wasm']);
    assert.match(refusal, /has been released/);
    assert.ok(!RUNTIME.test(contentsOf(join(root, 'dist'))));
  });
}

const KOKORO = 'onnx-community/Kokoro-82M-v1.0-ONNX';
const TEXT = 'Good day.';

const SPEAKING = `import { KokoroTTS } from 'kokoro-js';
  globalThis.api = {
    async speak(text) {
      // The library would fetch its voice from the hub, unless it is in this cache.
      const voice = 'https://huggingface.co/${KOKORO}/resolve/main/voices/af_heart.bin';
      await (await caches.open('kokoro-voices')).put(voice, await fetch('af_heart.bin'));
      const speaker = await KokoroTTS.from_pretrained('${KOKORO}', { dtype: 'q8' });
      return [...(await speaker.generate(text)).audio];
    },
  };`;

/** The loudness of each twentieth of a second. The phase of speech changes with the last bit of any sum. */
function envelope(samples, width = 1200) {
  const loudness = (_, index) => Math.hypot(...samples.slice(index * width, (index + 1) * width)) / Math.sqrt(width);
  return Array.from({ length: Math.floor(samples.length / width) }, loudness);
}

test('kokoro-js speaks as it does on ONNX Runtime, with none of that in the build', async (t) => {
  const voice = readFileSync('node_modules/kokoro-js/voices/af_heart.bin');
  const root = project({ 'main.js': SPEAKING, 'public/af_heart.bin': voice });
  const { url } = await publish(t, 'vite', root, { transformers: { [KOKORO]: { dtype: 'q8' } } });
  assert.ok(!RUNTIME.test(contentsOf(join(root, 'dist'))));
  const spoken = envelope(await (await visit(t, url)).call('speak', TEXT));

  const script = `import { KokoroTTS } from 'kokoro-js';
    const speaker = await KokoroTTS.from_pretrained(process.argv[1], { dtype: 'q8' });
    console.log(JSON.stringify([...(await speaker.generate(process.argv[2])).audio]));`;
  const folder = dirname(download(`hf:${KOKORO}/config.json`));
  const { stdout } = await run('.', process.execPath, '--input-type=module', '-e', script, folder, TEXT);
  const stock = envelope(JSON.parse(stdout));
  const overlap = spoken.reduce((sum, loudness, index) => sum + loudness * (stock[index] ?? 0), 0);
  const likeness = overlap / (Math.hypot(...spoken) * Math.hypot(...stock));
  t.diagnostic(`likeness ${likeness}, of ${spoken.length} and ${stock.length} twentieths`);
  assert.ok(likeness > 0.95 && Math.abs(spoken.length - stock.length) <= 1);
});
