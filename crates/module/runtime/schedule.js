// What the back ends that run a schedule share: choosing a case, and the calls that need no device.
import { seededRandom } from './random.js';

/** The sizes do not suit one case of the model, but may suit another. */
export class WrongCase extends RangeError {}

/**
 * @param {string} rule
 * @param {(string | number)[]} given the name and the value of each size in it
 */
function brokenRule(rule, given) {
  const sizes = given.flatMap((name, index) => (index % 2 ? [] : `${name} = ${given[index + 1]}`));
  return `${sizes.join(', ')} breaks the rule ${rule}`;
}

/** A machine's ways to end a run. */
export const FAILURES = {
  /** @type {(rule: string, ...given: (string | number)[]) => never} */
  refuse(rule, ...given) {
    throw new RangeError(brokenRule(rule, given));
  },

  /** @type {(rule: string, ...given: (string | number)[]) => never} */
  rejectCase(rule, ...given) {
    throw new WrongCase(brokenRule(rule, given));
  },

  /** @type {(message: string) => never} */
  fail(message) {
    throw new RangeError(`The model took a branch that cannot run. ${message}`);
  },
};

/** @type {(node: string, index: bigint, size: number) => RangeError} */
export const indexFault = (node, index, size) =>
  new RangeError(`${node}: the index ${index} is out of range for a size of ${size}`);

/** @type {(value: bigint, least: number) => number} */
export const saturatedSize = (value, least) => Math.min(Math.max(Number(value), least), 2 ** 31 - 1);

/**
 * Float32s from 0 up to 1. With more bits than those have, a number could round up to 1.
 * @param {number} [seed]
 */
export function randomFloats(seed) {
  const random = seed === undefined ? Math.random : seededRandom(seed);
  return () => Math.floor(random() * 2 ** 24) / 2 ** 24;
}

/**
 * The value of each of an entry's sizes.
 * @param {number[][]} axes for each input and axis, which size it is, or -1
 * @param {Descriptor[]} inputs
 * @param {string[]} names
 */
export function sizesOfEntry(axes, inputs, names) {
  /** @type {number[]} */
  const sizes = [];
  axes.forEach((own, input) => own.forEach((size, axis) => {
    const given = inputs[input].shape[axis];
    if (size < 0 || (sizes[size] ??= given) === given) return;
    const wanted = `${sizes[size]}, as in "${names[axes.findIndex((each) => each.includes(size))]}"`;
    throw new WrongCase(`Axis ${axis} of the input "${names[input]}" has size ${given}, but must be ${wanted}`);
  }));
  return sizes;
}

/** @type {<T extends Descriptor & { grows: boolean }>(cache: T, position: number) => T} With its tokens so far. */
export const cacheAt = (cache, position) => (cache.grows ? { ...cache, shape: cache.shape.with(-2, position) } : cache);
