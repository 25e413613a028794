// Nothing here is particular to webnnc, but for the line that tells the back end. See vite.config.js.
// It is a Worker because Transformers.js takes seconds to turn a sound into a spectrogram.
import { TextStreamer, pipeline } from '@huggingface/transformers';

/** Whisper hears 30 seconds at a time, and the pipeline lets those overlap by 5 on each side. */
const WINDOW_SECONDS = 30;
const OVERLAP_SECONDS = 5;

/** @param {() => Promise<object>} work */
const answer = (work) => work().then((done) => postMessage({ done }), (error) => postMessage({ error: `${error}` }));

answer(async () => {
  const transcriber = await pipeline('automatic-speech-recognition', 'Xenova/whisper-tiny', {
    dtype: 'q8',
    device: 'auto',
    progress_callback: (event) => event.status === 'progress_total' && postMessage({ download: event }),
  });

  /** @param {{ samples: Float32Array, seconds: number }} sound */
  function transcribe({ samples, seconds }) {
    const windows = 1 + Math.max(0, Math.ceil((seconds - WINDOW_SECONDS) / (WINDOW_SECONDS - 2 * OVERLAP_SECONDS)));
    const progress = { heard: 0, windows, text: '' };
    const streamer = new TextStreamer(transcriber.tokenizer, {
      skip_prompt: true,
      callback_function: (text) => postMessage({ progress: Object.assign(progress, { text: progress.text + text }) }),
    });
    const end = streamer.end.bind(streamer);
    streamer.end = () => {
      progress.heard++;
      end();
    };
    postMessage({ progress });
    const options = { language: 'en', chunk_length_s: WINDOW_SECONDS, stride_length_s: OVERLAP_SECONDS, streamer };
    return transcriber(samples, options);
  }

  addEventListener('message', ({ data }) => answer(() => transcribe(data)));
  const { backend, fallbackReason } = transcriber.model.sessions.model;
  return { backend, fallbackReason };
});
