import webnnc from 'webnnc/vite';

export default { plugins: [webnnc({ compile: { compress: 'f16' }, crossOriginIsolated: true })] };
