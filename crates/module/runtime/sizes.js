// The sizes of open dimensions, and the model's rules for them.

/** Generated expressions for sizes call these. */
export const { floor, min, max } = Math;

/**
 * The size of each open dimension, checked against the model's rules.
 * @param {Pick<Definition, 'dims' | 'guards'>} definition
 * @param {Dims} dims
 * @param {number} least
 */
export function checkedSizes(definition, dims, least = 1) {
  const sizes = definition.dims.map((name) => {
    if (!Object.hasOwn(dims, name)) {
      throw new TypeError(`The dimension "${name}" needs a size: pass { dims: { ${JSON.stringify(name)}: N } }`);
    }
    if (!Number.isInteger(dims[name]) || dims[name] < least || dims[name] >= 2 ** 31) {
      throw new RangeError(`The dimension "${name}" must be an integer from ${least} to 2³¹ - 1, not ${dims[name]}`);
    }
    return dims[name];
  });
  for (const [holds, rule, names] of definition.guards(sizes)) {
    const given = names.map((name) => `${name} = ${dims[name]}`).join(', ');
    if (!holds) throw new RangeError(`${given} breaks the rule ${rule}`);
  }
  return sizes;
}

/**
 * @param {string[]} names
 * @param {Dims} dims
 */
export const hasAllSizes = (names, dims) => names.every((name) => Object.hasOwn(dims, name));

/**
 * Those of the given sizes that the model has a dimension for. Its rules apply once none is missing.
 * @param {Definition} definition
 * @param {Dims} given
 * @returns {Dims}
 */
export function checkedDims(definition, given) {
  const names = definition.dims.filter((name) => Object.hasOwn(given, name));
  const rules = hasAllSizes(definition.dims, given) ? definition : { dims: names, guards: () => [] };
  const sizes = checkedSizes(rules, given, 0);
  return Object.fromEntries(names.map((name, index) => [name, sizes[index]]));
}
