// Nothing here is particular to webnnc, but for the line that shows the back end. See vite.config.js.
import { pipeline, read_audio } from '@huggingface/transformers';

import { element, perform, showBackend, showProgress, showStatus, timeSince } from '../shared/page.js';

const SAMPLE_RATE = 16000;
const RECORDING_MS = 5000;

/** @returns {Promise<Blob>} */
async function record() {
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  const recorder = new MediaRecorder(microphone);
  recorder.start();
  showStatus('Listening…');
  setTimeout(() => microphone.getTracks().forEach((track) => track.stop()), RECORDING_MS);
  return new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
}

perform(async () => {
  const transcriber = await pipeline('automatic-speech-recognition', 'Xenova/whisper-tiny', {
    dtype: 'q8',
    progress_callback: (event) => event.status === 'progress_total' && showProgress(event),
  });
  showBackend(transcriber.model.sessions.model);

  /** @param {Blob} sound */
  async function transcribe(sound) {
    showStatus('Transcribing…');
    const url = URL.createObjectURL(sound);
    const samples = await read_audio(url, SAMPLE_RATE).finally(() => URL.revokeObjectURL(url));
    const started = performance.now();
    const { text } = await transcriber(samples, { language: 'en', chunk_length_s: 30 });
    element('article').textContent = text.trim();
    return `Transcribed ${(samples.length / SAMPLE_RATE).toFixed(1)} s of sound in ${timeSince(started)}`;
  }

  element('button').addEventListener('click', () => perform(async () => transcribe(await record())));
  element('input').addEventListener('change', () => {
    const file = element('input').files?.[0];
    if (file) perform(() => transcribe(file));
  });
  return 'Choose a sound file, or record yourself';
});
