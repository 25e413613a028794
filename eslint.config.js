import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';

export default [
  { ignores: ['target', 'out', 'all-MiniLM-L6-v2', '**/dist', '**/vendor', 'examples/*/model'] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, Float16Array: 'readonly', MLGraphBuilder: 'readonly' } },
    rules: { 'max-len': ['error', { code: 120, ignoreUrls: true }], 'prefer-const': 'error' },
  },
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ['examples/**/*.ts', 'npm/types/*.ts'] })),
  {
    files: ['examples/*.js', 'examples/*/export.js', 'npm/**/*.js', 'xtask/dawn.js'],
    languageOptions: { globals: globals.node },
  },
];
