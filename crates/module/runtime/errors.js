// Errors that several engines share. Each script has its own copy of a class, so a field marks their kind.

/**
 * Marks an error as one back end's own, so that another may take over.
 * @param {Error} error
 */
export const refusal = (error) => Object.assign(error, { isRefusal: true });

/** @param {any} error */
export const isRefusal = (error) => Boolean(error?.isRefusal);

/**
 * @param {string} action
 * @param {Error} cause
 * @param {string} why
 */
export function refusalTo(action, cause, why = cause.message) {
  return refusal(new Error(`Cannot ${action}: ${why}`, { cause }));
}

/**
 * @param {string} input
 * @param {number[]} held the shape of the state
 * @param {number[]} needed by the run
 */
export function stateMismatch(input, held, needed) {
  const advice = 'Call reset() first, or give that input to run()';
  return new RangeError(`The state "${input}" has the shape [${held}], but this run needs [${needed}]. ${advice}`);
}
