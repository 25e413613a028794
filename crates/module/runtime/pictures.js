// A picture as an input: resized, normalized and laid out. Only a module with such an input has this.

/**
 * @param {string} subject
 * @param {number | readonly number[]} given
 */
function forEachColour(subject, given) {
  const values = typeof given === 'number' ? [given, given, given] : Array.from(given);
  if (values.length === 3 && values.every(Number.isFinite)) return values;
  throw new TypeError(`${subject} must be a number, or one for each of red, green and blue`);
}

/**
 * @param {Feed} feed
 * @param {any} given
 * @returns {Picture}
 */
function checkedPicture({ name, dataType, shape }, { image, mean = 0, std = 1 }) {
  const subject = `the input "${name}"`;
  const isPlanar = shape[1] === 3;
  if (dataType !== 'float32' || shape.length !== 4 || shape[0] !== 1 || !(isPlanar || shape[3] === 3)) {
    const forms = 'float32[1,3,height,width] or float32[1,height,width,3]';
    throw new TypeError(`A picture must be ${forms}, but ${subject} is ${dataType}[${shape}]`);
  }
  const source = [
    image.displayWidth ?? image.videoWidth ?? image.naturalWidth ?? image.width,
    image.displayHeight ?? image.videoHeight ?? image.naturalHeight ?? image.height,
  ];
  if (!source.every((size) => size > 0)) {
    throw new TypeError(`The image of ${subject} has no pixels: it is closed, has not loaded yet, or is no image`);
  }
  const [height, width] = isPlanar ? shape.slice(2) : shape.slice(1, 3);
  const deviations = forEachColour(`The std of ${subject}`, std);
  if (deviations.includes(0)) throw new RangeError(`The std of ${subject} must not be 0`);
  return {
    image,
    source,
    width,
    height,
    pixelStride: isPlanar ? 1 : 3,
    channelStride: isPlanar ? width * height : 1,
    gain: deviations.map((deviation) => 1 / deviation),
    bias: forEachColour(`The mean of ${subject}`, mean).map((centre, colour) => -centre / deviations[colour]),
  };
}

/** @param {Picture} picture */
function pixelsOf({ image, source: [width, height] }) {
  if (image.data) return /** @type {Uint8ClampedArray} */ (image.data);
  const canvas = new OffscreenCanvas(width, height);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    canvas.getContext('2d', { willReadFrequently: true }));
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, width, height).data;
}

/**
 * The pixels of an axis that make each new one. Their weights form a triangle that widens as the picture shrinks, so
 * that every pixel counts.
 * @param {number} from
 * @param {number} to
 */
function resizingTaps(from, to) {
  const reach = Math.max(from / to, 1);
  return Array.from({ length: to }, (_, place) => {
    const centre = ((place + 0.5) * from) / to - 0.5;
    const first = Math.max(Math.ceil(centre - reach), 0);
    const length = Math.min(Math.floor(centre + reach), from - 1) - first + 1;
    const weights = Array.from({ length }, (_, tap) => 1 - Math.abs(first + tap - centre) / reach);
    const total = weights.reduce((sum, weight) => sum + weight);
    return { first, weights: weights.map((weight) => weight / total) };
  });
}

/** @param {Picture} picture */
function pictureElements(picture) {
  const { source, width, height, pixelStride, channelStride, gain, bias } = picture;
  const pixels = pixelsOf(picture);
  const columns = resizingTaps(source[0], width);
  const line = new Float32Array(4 * source[0]);
  const data = new Float32Array(3 * width * height);
  resizingTaps(source[1], height).forEach((rows, y) => {
    line.fill(0);
    rows.weights.forEach((weight, tap) => {
      const start = (rows.first + tap) * line.length;
      for (let at = 0; at < line.length; at++) line[at] += weight * pixels[start + at];
    });
    columns.forEach(({ first, weights }, x) => {
      for (let colour = 0; colour < 3; colour++) {
        let sum = 0;
        for (let tap = 0; tap < weights.length; tap++) sum += weights[tap] * line[4 * (first + tap) + colour];
        data[(y * width + x) * pixelStride + colour * channelStride] = (sum / 255) * gain[colour] + bias[colour];
      }
    });
  });
  return data;
}

/** @type {NonNullable<Definition['readPicture']>} */
export function readPicture(feed, given, engine) {
  const picture = checkedPicture(feed, given);
  return { ...feed, ...(engine?.takePicture?.(picture) ?? { data: pictureElements(picture) }) };
}
