// The pages in examples/, built for production on their real models, and used as a visitor would.
// With WEBNNC_SCREENSHOTS set to a folder, it leaves a wide and a narrow picture of each there.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';

import { RawAudio } from '@huggingface/transformers';
import { InferenceSession, Tensor } from 'onnxruntime-node';

import { download, serve, visit } from './support.js';

/**
 * @param {string} name
 * @param {(visitor: object) => Promise<void>} act
 */
function example(name, act, visits = [{ browser: 'chromium' }, { browser: 'firefox' }]) {
  test(name, async (t) => {
    await promisify(execFile)(process.execPath, ['run.js', 'build', name], { cwd: 'examples' }).catch((error) => {
      throw new Error(error.stdout + error.stderr);
    });
    const { url } = await serve(t, `examples/${name}/dist`);
    for (const { browser, backend = 'WebAssembly', query = '' } of visits) {
      await t.test(`${browser} on ${backend}`, async (t) => {
        const { page, warnings } = await visit(t, url + query, browser);
        const texts = (selector) => page.$$eval(selector, (all) => all.map((each) => each.textContent));
        const fill = (selector, text) => page.$eval(selector, (field, value) => (field.value = value), text);
        const settled = async () => {
          const body = await page.waitForSelector('[data-state=ready], [data-state=failed]', { timeout: 0 });
          const [status] = await texts('output');
          assert.equal(await body.evaluate(({ dataset }) => dataset.state), 'ready', status);
          return status;
        };
        const submit = async (text) => {
          await fill('input', text);
          await page.click('button');
          return settled();
        };
        await settled();
        await act({ page, texts, fill, settled, submit });
        assert.match((await texts('footer'))[0], new RegExp(`^Loaded in [\\d.]+ m?s\\. It runs on ${backend}\\.`));
        assert.deepEqual(warnings, []);
        const folder = process.env.WEBNNC_SCREENSHOTS;
        for (const width of folder ? [1100, 360] : []) {
          await page.setViewport({ width, height: 640 });
          await page.screenshot({ path: join(folder, `${name}-${browser}-${backend}-${width}.png`), fullPage: true });
        }
      });
    }
  });
}

example('semantic-search', async ({ texts, fill, submit }) => {
  assert.match(await submit('I want my money back'), /12 texts, 0 of them new, in \d/);
  assert.equal((await texts('li'))[0], 'Return an item and get a refund');

  // What matters in it comes after the model's 512 positions.
  const long = 'The committee read its report. '.repeat(100) + 'Bees make honey from nectar. '.repeat(20);
  await fill('textarea', ['Turn on two-step verification', long, 'The committee read its report.'].join('\n'));
  await submit('insects that collect pollen');
  assert.equal((await texts('li'))[0], long);
});

test('an error in loading stays on the screen, with a way to try again', async (t) => {
  const { url } = await serve(t, 'examples/semantic-search/dist');
  const { page } = await visit(t, 'about:blank');
  let isCut = true;
  await page.setRequestInterception(true);
  page.on('request', (request) => (isCut && /tokenizer/.test(request.url()) ? request.abort() : request.continue()));
  await page.goto(url, { waitUntil: 'networkidle0', timeout: 0 });
  assert.equal(await page.$eval('body', ({ dataset }) => dataset.state), 'failed');
  assert.match(await page.$eval('output', ({ textContent }) => textContent), /fetch/);
  isCut = false;
  await page.click('output + button');
  await page.waitForSelector('[data-state=ready]', { timeout: 120_000 });
});

test('a model with no tokenizer fails the build', async () => {
  const words = ['run.js', 'build', 'chat', resolve('models/dense.onnx')];
  const building = promisify(execFile)(process.execPath, words, { cwd: 'examples' });
  await assert.rejects(building, { stderr: /has no tokenizer.json or tokenizer_config.json/ });
});

example('chat', async ({ page, texts, fill, settled, submit }) => {
  // PyTorch's answers name the same city and river.
  await submit('What is the capital of France? Answer in one sentence.');
  const status = await submit('Which river runs through that city? Answer in one sentence.');
  assert.match(status, /^First token after [\d.]+ m?s, then \d+ more at [\d.]+ a second$/);
  const [first, second] = await texts('article.assistant');
  assert.match(first, /Paris/);
  assert.match(second, /Seine/);

  await submit('My name is Wendeline.');
  await submit('What is my name?');
  assert.match((await texts('article.assistant')).at(-1), /Wendeline/);

  // A reader who has scrolled up stays there, and stops the answer.
  await page.setViewport({ width: 360, height: 300 });
  await fill('input', `Write a very long story about https://example.com/${'page'.repeat(30)}`);
  await page.click('button');
  const grows = async () => {
    const { length } = (await texts('article.assistant')).at(-1);
    await page.waitForFunction((at) => document.querySelector('section').lastChild.textContent.length > at, {}, length);
  };
  await grows();
  await page.evaluate('scrollTo(0, 0)');
  await grows();
  assert.deepEqual(await page.evaluate('[scrollY, document.documentElement.scrollWidth <= innerWidth]'), [0, true]);
  await page.$eval('#stop', (button) => button.click());
  assert.match(await settled(), /^Stopped/);
});

/** A WAV file in which Piper, on ONNX Runtime, says these phonemes. */
async function speak(phonemes) {
  const voice = 'hf:rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx';
  const { phoneme_id_map: table, audio } = JSON.parse(readFileSync(download(`${voice}.json`)));
  const ids = [...[...`^${phonemes}`].flatMap((sign) => [...table[sign], 0]), ...table.$];
  const { output } = await (await InferenceSession.create(download(voice))).run({
    input: new Tensor('int64', ids, [1, ids.length]),
    input_lengths: new Tensor('int64', [ids.length]),
    scales: new Tensor('float32', [0, 1, 0]),
  });
  await new RawAudio(output.data, audio.sample_rate).save('speech.wav');
  return resolve('speech.wav');
}

let speech;
example('speech-to-text', async ({ page, texts, settled }) => {
  speech ??= await speak('wiː wˈɔːk tə ðə ɹˈɪvɚɹ ˈɛvɹi mˈɔːɹnɪŋ.');
  await (await page.$('input')).uploadFile(speech);
  await page.waitForSelector('[data-state=advancing], [data-state=failed]', { timeout: 0 });
  assert.match(await settled(), /^Transcribed [\d.]+ s of sound in \d/);
  assert.match((await texts('article'))[0], /^We walk to the river every morning\.?$/i);

  await (await page.$('input')).uploadFile(resolve('package.json'));
  await page.waitForSelector('[data-state=failed]');
  assert.deepEqual(await texts('output, article'), ['This browser cannot read that as a sound', '']);
  await (await page.$('input')).uploadFile(speech);
  await page.waitForSelector('[data-state=ready]', { timeout: 0 });
}, [{ browser: 'chromium' }]);

/** A chessboard in the top left quarter of a grey picture. */
const shadeAt = (x, y) => (x < 112 && y < 112 ? 255 * (((x / 14) ^ (y / 14)) & 1) : 128);

async function whatOnnxRuntimeSees() {
  const statistics = [[0.485, 0.229], [0.456, 0.224], [0.406, 0.225]];
  const shades = Array.from({ length: 224 * 224 }, (_, at) => shadeAt(at % 224, Math.floor(at / 224)) / 255);
  const data = statistics.flatMap(([mean, std]) => shades.map((shade) => (shade - mean) / std));
  const session = await InferenceSession.create('examples/camera/model/model.onnx');
  const { label } = await session.run({ picture: new Tensor('float32', data, [1, 3, 224, 224]) });
  return JSON.parse(readFileSync('examples/camera/model/config.json')).id2label[label.data[0]].split(',')[0];
}

example('camera', async ({ page, texts, settled }) => {
  await page.evaluate(`{
    const context = Object.assign(document.createElement('canvas'), { width: 224, height: 224 }).getContext('2d');
    const shadeAt = (at) => (${shadeAt})(at % 224, Math.floor(at / 224));
    const image = context.createImageData(224, 224);
    image.data.set(image.data.map((_, at) => (at % 4 === 3 ? 255 : shadeAt(at >> 2))));
    setInterval(() => context.putImageData(image, 0, 0), 50);
    navigator.mediaDevices.getUserMedia = async () => context.canvas.captureStream();
  }`);
  await page.click('button');
  await page.waitForSelector('figcaption:not(:empty), [data-state=failed]', { timeout: 0 });
  await settled();
  await page.click('button');
  assert.equal((await texts('figcaption'))[0].split(',')[0], await whatOnnxRuntimeSees());

  const [onBoard, offBoard] = await page.$eval('canvas', async (canvas) => {
    const context = new OffscreenCanvas(224, 224).getContext('2d', { willReadFrequently: true });
    context.drawImage(await createImageBitmap(await (await fetch(canvas.toDataURL())).blob()), 0, 0);
    return [56, 200].map((at) => context.getImageData(at, at, 1, 1).data[3]);
  });
  assert.ok(onBoard < 80 && offBoard > 150, `the shade is ${onBoard} on the board, and ${offBoard} off it`);
}, [{ browser: 'firefox' }, { browser: 'chromium-vulkan', backend: 'WebGPU', query: '?backend=webgpu' }]);

test('two examples are served at once', async (t) => {
  const start = async (name) => {
    const options = { cwd: 'examples', env: { ...process.env, NO_COLOR: '1' }, stdio: ['ignore', 'pipe', 'inherit'] };
    const server = spawn(process.execPath, ['run.js', 'serve', name], options);
    t.after(() => server.kill() && once(server, 'exit'));
    const url = await new Promise((found) => {
      server.stdout.on('data', (text) => `${text}`.match(/http:\S+/)?.forEach(found));
    });
    const script = await (await fetch(`${url}@fs${resolve('examples/shared/tokenizer.js')}`)).text();
    return new URL(script.match(/from "(.*tokenizers.*)"/)[1], url);
  };
  const dependencies = [await start('semantic-search'), await start('chat')];
  assert.notEqual(dependencies[0].pathname, dependencies[1].pathname);
  for (const url of dependencies) assert.equal((await fetch(url)).status, 200);
});
