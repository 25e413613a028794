// The page takes the sound and shows the text. worker.js has the model.
import { element, perform, showBackend, showProgress, showStatus, timeSince } from '../shared/page.js';

const SAMPLE_RATE = 16000;
const RECORDING_MS = 5000;

const worker = new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });

/** @param {{ heard: number, windows: number, text: string }} progress */
function showTranscript({ heard, windows, text }) {
  element('progress').value = heard / windows;
  element('article').textContent = text.trim();
  showStatus(`Transcribing part ${Math.min(heard + 1, windows)} of ${windows}…`, 'advancing');
}

/** @returns {Promise<any>} The Worker's next answer. What it tells meanwhile is shown. */
const nextAnswer = () => new Promise((resolve, reject) => {
  worker.onerror = ({ message }) => reject(new Error(message || 'The Worker did not start'));
  worker.onmessage = ({ data: { download, progress, done, error } }) => {
    if (download) showProgress(download);
    else if (progress) showTranscript(progress);
    else if (error) reject(new Error(error));
    else resolve(done);
  };
});

/** @param {Blob} sound */
async function decode(sound) {
  const decoder = new OfflineAudioContext({ length: 1, sampleRate: SAMPLE_RATE });
  const audio = await decoder.decodeAudioData(await sound.arrayBuffer()).catch((cause) => {
    throw new Error('This browser cannot read that as a sound', { cause });
  });
  const channels = Array.from({ length: audio.numberOfChannels }, (_, channel) => audio.getChannelData(channel));
  const samples = channels[0].map((_, at) => channels.reduce((sum, channel) => sum + channel[at], 0) / channels.length);
  return { samples, seconds: audio.duration };
}

/** @param {Blob | Promise<Blob>} source */
async function transcribe(source) {
  element('article').textContent = '';
  const sound = await decode(await source);
  const started = performance.now();
  worker.postMessage(sound, [sound.samples.buffer]);
  element('article').textContent = (await nextAnswer()).text.trim();
  return `Transcribed ${sound.seconds.toFixed(1)} s of sound in ${timeSince(started)}`;
}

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
  showBackend(await nextAnswer());
  element('button').addEventListener('click', () => perform(() => transcribe(record())));
  element('input').addEventListener('change', () => {
    const file = element('input').files?.[0];
    if (file) perform(() => transcribe(file));
  });
  return 'Choose a sound file, or record yourself';
});
