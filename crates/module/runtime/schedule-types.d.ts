// What the planner generates. A `Handle` is whatever a machine's `allocate` gives.

interface Schedule<Handle> {
  /** Yields the place of the weight that it waits for. */
  setUp(): Iterator<number, void>;
  cases: Entry<Handle>[];
  /** What follows each other back end's part. */
  rest: Entry<Handle>[];
  /** What a generator computes once for each call. */
  prelude: Entry<Handle>[];
  /** The weights that it reads. */
  places: number[];
  calls?: [node: string, operator: string, kernel: string][];
}

/**
 * A graph's sizes by input and axis, and its code: from the inputs to the outputs and their shapes.
 * It yields nothing when a pause is due, and a promise when it waits for a readback.
 */
type Entry<Handle> = [
  axes: number[][],
  run: (inputs: Handle[], sizes: number[]) => Generator<any, [handle: Handle, shape: number[]][]>,
];

/** A text generator whose caches grow in place. */
interface GrowingSteps {
  /** With room for all the tokens. */
  caches: [dataType: DataType, shape: number[], grows: boolean][];
  /** What the prelude hands to the steps. */
  carried: DataType[];
  readsMany: boolean;
  /** Whether a cache that is cut short is the cache of a shorter text. */
  onlyAppends: boolean;
}
