// Pictures as inputs.
import { fails, load, same, setting, spy } from './check.js';

/** Two lines of four pixels. Red counts up along a line, green down the picture, and blue is full. */
function gradient() {
  const pixels = [0, 255].flatMap((green) => [0, 51, 102, 255].flatMap((red) => [red, green, 255, 255]));
  return new ImageData(Uint8ClampedArray.from(pixels), 4);
}

function canvasOf(image) {
  const canvas = Object.assign(document.createElement('canvas'), { width: image.width, height: image.height });
  canvas.getContext('2d').putImageData(image, 0, 0);
  return canvas;
}

const thousandths = ({ y }) => Array.from(y.data, (value) => Math.round(1000 * value) + 0);

export async function takesEachKindOfImageAsItIs() {
  const model = await load('mirror');
  const canvas = canvasOf(gradient());
  const frame = new VideoFrame(canvas, { timestamp: 0 });
  const planes = [[0, 200, 400, 1000, 0, 200, 400, 1000], [0, 0, 0, 0, 1000, 1000, 1000, 1000], Array(8).fill(1000)];
  for (const image of [gradient(), canvas, await createImageBitmap(canvas), frame]) {
    same(thousandths(await model.run({ x: { image, shape: [1, 3, 2, 4] } })), planes.flat());
  }
  frame.close();
}

export async function resizesAndNormalizes() {
  const model = await load('mirror', { dims: { height: 1, width: 2 } });
  // Halving gives a line's pixels the weights 3, 3 and 1, and then 1, 3 and 3.
  const reds = [(3 * 0.2 + 0.4) / 7, (0.2 + 3 * 0.4 + 3) / 7].map((red) => Math.round((1000 * (red - 0.5)) / 0.25));
  const x = { image: gradient(), mean: [0.5, 0, 2], std: [0.25, 1, -1] };
  same(thousandths(await model.run({ x })), [...reds, 500, 500, 1000, 1000]);
  // Doubling blends two neighbours by a quarter and three quarters.
  const doubled = thousandths(await model.run({ x: { image: gradient(), shape: [1, 3, 4, 1], std: 2 } }));
  same(doubled.slice(4, 8), [0, 125, 375, 500]);
}

export async function takesThePictureAsItWasWhenTheRunWasAskedFor() {
  const model = await load('mirror', { dims: { height: 1, width: 1 } });
  const canvas = canvasOf(gradient());
  const reads = spy(OffscreenCanvasRenderingContext2D.prototype, 'getImageData');
  const runs = ['red', 'lime', 'blue'].map((fillStyle) => {
    Object.assign(canvas.getContext('2d'), { fillStyle }).fillRect(0, 0, 4, 2);
    return model.run({ x: { image: canvas } });
  });
  same((await Promise.all(runs)).map(thousandths), [[1000, 0, 0], [0, 1000, 0], [0, 0, 1000]]);
  same(reads.length, setting.backend === 'webgpu' ? 0 : 3);
}

export async function namesWhatIsWrongWithAPicture() {
  const model = await load('mirror');
  const run = (more) => model.run({ x: { image: gradient(), shape: [1, 3, 2, 2], ...more } });
  await fails(run({ shape: undefined }), 'TypeError', '"height"', 'needs a size');
  await fails(run({ mean: [1, 2] }), 'TypeError', 'mean of the input "x"');
  await fails(run({ std: 0 }), 'RangeError', 'std of the input "x"');
  await fails(run({ image: document.createElement('video') }), 'TypeError', '"x" has no pixels');
}
