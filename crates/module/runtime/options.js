// Checking what a caller passes. A bad value is an error, and an unknown name gets a warning.

/** @typedef {[holds: (value: any) => boolean, expected: string]} Rule */

/** @type {Rule} */
export const ANYTHING = [() => true, 'anything'];
/** @type {Rule} */
export const FUNCTION = [(value) => typeof value === 'function', 'a function'];
/** @type {Rule} */
export const OBJECT = [(value) => typeof value === 'object', 'an object'];
/** @type {Rule} */
export const SEED = [Number.isFinite, 'a number'];
/** @type {Rule} */
export const SIGNAL = [(value) => typeof value.throwIfAborted === 'function', 'an AbortSignal'];

/** @type {(least: number) => Rule} */
export const integerFrom = (least) => [
  (value) => Number.isInteger(value) && value >= least,
  `an integer of at least ${least}`,
];

/** @type {(choices: string[]) => Rule} */
export const oneOf = (choices) => [(value) => choices.includes(value), choices.join(' or ')];

/**
 * The fewest changes of one letter that turn one name into another. Case and underscores do not count.
 * @param {string} from
 * @param {string} to
 */
function editDistance(from, to) {
  const letters = (/** @type {string} */ name) => [...name.toLowerCase().replaceAll('_', '')];
  const target = letters(to);
  let row = Array.from({ length: target.length + 1 }, (_, column) => column);
  for (const letter of letters(from)) {
    const above = row;
    row = [above[0] + 1];
    target.forEach((other, column) => {
      const replaced = above[column] + Number(letter !== other);
      row.push(Math.min(replaced, above[column + 1] + 1, row[column] + 1));
    });
  }
  return row[target.length];
}

/** Tells of each unknown name once, since a loop may pass it on every frame. */
export class Checker {
  /** @type {Set<string>} */
  #warned = new Set();

  /**
   * @param {string} kind
   * @param {readonly string[]} given
   * @param {string[]} known
   */
  names(kind, given, known) {
    for (const name of given) {
      if (known.includes(name)) continue;
      const warning = `webnnc: the ${kind} "${name}" is unknown, and is ignored`;
      if (this.#warned.has(warning)) continue;
      this.#warned.add(warning);
      const [nearest] = [...known].sort((a, b) => editDistance(name, a) - editDistance(name, b));
      console.warn(nearest === undefined ? warning : `${warning}. The nearest known one is "${nearest}"`);
    }
  }

  /**
   * A copy of the options that are given. A null stands for the default.
   * @template {object} T
   * @param {T | undefined} options
   * @param {Record<string, Rule>} rules
   * @returns {T}
   */
  options(options, rules) {
    const given = Object.entries(options ?? {}).filter(([, value]) => value !== undefined && value !== null);
    this.names('option', given.map(([name]) => name), Object.keys(rules));
    for (const [name, value] of given) {
      const [holds, expected] = Object.hasOwn(rules, name) ? rules[name] : ANYTHING;
      if (holds(value)) continue;
      const shown = typeof value === 'string' ? `"${value}"` : String(value);
      throw new (typeof value === 'number' ? RangeError : TypeError)(`${name} must be ${expected}, not ${shown}`);
    }
    return /** @type {T} */ (Object.fromEntries(given));
  }
}
