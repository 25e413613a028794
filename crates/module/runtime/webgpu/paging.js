// Shaders for tensors that are too large for one binding, and lie in several pages.

/** @type {(memory: number, page: number) => number} */
export const bindingOf = (memory, page) => 1 + memory + 16 * page;

/**
 * Gives a memory a variable for each page, and makes each function that touches it choose among them.
 * @param {string} code
 * @param {{ memory: number, pages: number, pageBytes: number }} split
 */
export function withPages(code, { memory, pages, pageBytes }) {
  const name = `memory_${memory}`;
  const variable = new RegExp(`^@.* (var<.*>) ${name}: (.*);$`, 'm');
  const access = new RegExp(`^(fn .*?) \\{ (.*${name}\\[at\\].*) \\}$`, 'gm');
  const [, space, type] = /** @type {RegExpMatchArray} */ (code.match(variable));
  const words = pageBytes / 4 / Number(type.match(/vec(\d)/)?.[1] ?? 1);
  const forEachPage = (/** @type {(page: number) => string} */ line) =>
    Array.from({ length: pages }, (_, page) => line(page)).join('\n');

  const variables = forEachPage((page) =>
    `@group(0) @binding(${bindingOf(memory, page)}) ${space} ${name}_${page}: ${type};`);
  return code.replace(variable, variables).replace(access, (_, head, body) => {
    const arms = forEachPage((page) =>
      `${page ? `case ${page}` : 'default'} { ${body.replaceAll(`${name}[at]`, `${name}_${page}[at % ${words}]`)} }`);
    return `${head} {\nswitch at / ${words} {\n${arms}\n}\n}`;
  });
}
