import { fetchJson } from '../shared/fetch-json.js';
import { element, showBest, showError, showProgress, showStatus, start } from '../shared/page.js';
import { load } from './model/model.js';

/** @typedef {{ image_mean: number[], image_std: number[], crop_pct?: number }} Preprocessing */

/**
 * Draws the middle of the picture on the canvas, and returns it as normalised planes of red, green and blue.
 * @param {ImageBitmap} picture
 * @param {Preprocessing} preprocessing
 */
function pixelValues(picture, { image_mean: mean, image_std: deviation, crop_pct: crop = 1 }) {
  const { width, height } = element('canvas');
  const context = /** @type {CanvasRenderingContext2D} */ (element('canvas').getContext('2d'));
  const side = Math.min(picture.width, picture.height) * crop;
  context.reset();
  context.imageSmoothingQuality = 'high';
  context.drawImage(picture, (picture.width - side) / 2, (picture.height - side) / 2, side, side, 0, 0, width, height);
  const [{ data }, area] = [context.getImageData(0, 0, width, height), width * height];
  return Float32Array.from({ length: 3 * area }, (_, at) => {
    const channel = Math.floor(at / area);
    return (data[(at % area) * 4 + channel] / 255 - mean[channel]) / deviation[channel];
  });
}

/** @param {Float32Array} logits */
function softmax(logits) {
  const highest = Math.max(...logits);
  const weights = Array.from(logits, (logit) => Math.exp(logit - highest));
  const total = weights.reduce((a, b) => a + b);
  return weights.map((weight) => weight / total);
}

start(async () => {
  const [model, { id2label }, preprocessing] = await Promise.all([
    load({ onProgress: showProgress }),
    fetchJson(new URL('./model/config.json', import.meta.url)),
    fetchJson(new URL('./model/preprocessor_config.json', import.meta.url)),
  ]);
  const [, , height, width] = model.inputs.pixel_values.shape;
  Object.assign(element('canvas'), { width, height });

  /** @param {File} file */
  async function classify(file) {
    showStatus('Classifying…', 'busy');
    const pixels = pixelValues(await createImageBitmap(file), preprocessing);
    const started = performance.now();
    const { logits } = await model.run({ pixel_values: pixels });
    showBest(softmax(logits.data).map((score, id) => ({ label: id2label[id], score })));
    showStatus(`Classified in ${Math.round(performance.now() - started)} ms`, 'ready');
  }

  element('input').addEventListener('change', () => {
    const file = element('input').files?.[0];
    if (file) classify(file).catch(showError);
  });
});
