import webnnc from 'webnnc/vite';

export default { plugins: [webnnc({ compile: { kvCache: 2048, compress: 'int8' }, crossOriginIsolated: true })] };
