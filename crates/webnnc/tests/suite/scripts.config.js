// ESLint's rules for generated scripts.
import globals from 'globals';

export default [{
  languageOptions: { globals: { ...globals.browser, MLGraphBuilder: 'readonly' } },
  rules: { 'no-undef': 'error', 'no-redeclare': ['error', { builtinGlobals: false }] },
}];
