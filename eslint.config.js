import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target', 'out', '**/dist', '**/vendor'] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, Float16Array: 'readonly', MLGraphBuilder: 'readonly' } },
    rules: { 'max-len': ['error', { code: 120, ignoreUrls: true }], 'prefer-const': 'error' },
  },
];
