// A model's inputs and outputs.

/**
 * @param {string} name
 * @param {DataType} dataType
 * @param {number[]} shape
 * @param {DataType | null} [tensorType] null if WebNN's graph has no tensor for it
 * @param {number[]} [tensorShape]
 * @returns {Port}
 */
export function port(name, dataType, shape, tensorType = dataType, tensorShape = shape) {
  return { name, dataType, shape, tensor: tensorType && { dataType: tensorType, shape: tensorShape } };
}

/**
 * Names come from the model's file, so they become own properties whatever they are, even `__proto__`.
 * @template T
 * @param {Port[]} ports
 * @param {(port: Port, index: number) => T} value
 */
export const byName = (ports, value) => Object.fromEntries(ports.map((each, index) => [each.name, value(each, index)]));

/**
 * The ports, with NaN for each size that `dims` lacks.
 * @param {Definition} definition
 * @param {Side} side
 * @param {Dims} dims
 */
export function portsAt(definition, side, dims) {
  return definition[side](definition.dims.map((name) => (Object.hasOwn(dims, name) ? dims[name] : NaN)));
}

/**
 * @param {StatePair[]} state
 * @param {Side} side
 * @param {string} name
 */
export function isState(state, side, name) {
  return state.some(({ input, output }) => name === (side === 'inputs' ? input : output));
}
