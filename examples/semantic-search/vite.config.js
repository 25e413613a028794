import webnnc from 'webnnc/vite';

export default { plugins: [webnnc({ crossOriginIsolated: true })] };
