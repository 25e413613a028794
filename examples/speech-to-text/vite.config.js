import webnnc from 'webnnc/vite';

export default {
  plugins: [webnnc({ transformers: { 'Xenova/whisper-tiny': { dtype: 'q8' } }, crossOriginIsolated: true })],
};
