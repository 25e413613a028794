import { element, onSubmit, perform, showBackend, showProgress, showStatus, timeSince } from '../shared/page.js';
import { id2label } from './model/config.json';
import { load } from './model/model.onnx';
import { shader } from './shade.js';

/** As the model was trained. */
const IMAGENET = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

const video = element('video');

/** @param {Awaited<ReturnType<typeof load>>} model */
function frameLoop(model) {
  const shade = shader(element('canvas'), model.gpuDevice);
  /** @param {MediaStream} camera */
  return async (camera) => {
    while (camera.active) {
      const started = performance.now();
      // On WebGPU, only the label and its chance come back.
      const { label, chance, heat } = await model.run({ picture: { image: video, ...IMAGENET } }, { keep: ['heat'] });
      await shade(heat);
      heat.dispose();
      const [name] = Reflect.get(id2label, `${label.data[0]}`).split(',');
      element('figcaption').textContent = `${name}, ${Math.round(100 * chance.data[0])}%`;
      showStatus(`The last frame took ${timeSince(started)}`, 'ready');
      await new Promise(requestAnimationFrame);
    }
  };
}

perform(async () => {
  const backend = /** @type {'auto'} */ (new URLSearchParams(location.search).get('backend') ?? 'auto');
  const model = await load({ backend, onProgress: showProgress });
  showBackend(model);
  const watch = frameLoop(model);

  /** @type {MediaStream | undefined} */
  let camera;
  const stop = () => {
    // Chrome would show black in place of the last frame.
    video.pause();
    camera?.getTracks().forEach((track) => track.stop());
    element('button').textContent = 'Start';
  };
  onSubmit(async () => {
    if (camera?.active) {
      stop();
      return 'Stopped';
    }
    camera = await navigator.mediaDevices.getUserMedia({ video: { facingMode: 'environment' } });
    video.srcObject = camera;
    await video.play();
    element('figure').hidden = false;
    element('button').textContent = 'Stop';
    watch(camera).catch((error) => {
      stop();
      showStatus(error.message, 'failed');
    });
    return 'Looking…';
  });
  return 'Press Start, and let the page use the camera';
});
