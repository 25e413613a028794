// Light or dark, which outlasts a reload.

const KEY = 'webnnc-theme';
const { style } = document.documentElement;

/**
 * A sandboxed frame has no storage.
 * @param {(storage: Storage) => string | null | void} use
 */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

export function restoreTheme() {
  style.colorScheme = withStorage((storage) => storage.getItem(KEY)) ?? '';
}

export function switchTheme() {
  const isDark = style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  style.colorScheme = isDark ? 'light' : 'dark';
  withStorage((storage) => storage.setItem(KEY, style.colorScheme));
}
