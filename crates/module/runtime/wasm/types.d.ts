// What the compiler generates for WebAssembly, and what passes between the page and the Worker.

/** The page's part. */
interface WasmProgram {
  createServer(): Server;
  /** The byte of either binary that says whether its memory is shared. */
  memoryFlagsAt: number;
  steps?: WasmSteps;
}

interface WasmSteps {
  /** With room for all the tokens. */
  caches: [DataType, number[]][];
  /** What the prelude hands to the steps. */
  carried: DataType[];
  readsMany: boolean;
  /** Whether a cache that is cut short is the cache of a shorter text. */
  onlyAppends: boolean;
}

/** The Worker's part. */
interface WasmModel {
  Instance: typeof import('./instance.js').Instance;
  inputNames: string[];
  schedule(machine: object, weights: number[]): {
    /** Yields the place of the weight that it waits for. */
    setUp(): Iterator<number, void>;
    cases: Entry[];
    /** What follows another back end's part. */
    rest: Entry[];
    /** What a generator computes once for each call. */
    prelude: Entry[];
    /** The weights that it reads. */
    places: number[];
    calls?: [node: string, operator: string, kernel: string][];
  };
}

/**
 * A graph's sizes by input and axis, and its code: from the inputs' addresses to the outputs' and their shapes.
 * It yields when a pause is due.
 */
type Entry = [
  axes: number[][],
  run: (inputs: number[], sizes: number[]) => Generator<void, [address: number, shape: number[]][]>,
];

/** The side that runs the schedule. */
interface Server {
  call(method: string, argument?: any, transfer?: Transferable[]): Promise<any>;
  abort(ticket: number): void;
}

interface InstanceSetting {
  threads: import('./threads.js').Threads;
  pacer: import('./pacer.js').Pacer;
  /** Of each weight in the stream. */
  lengths: number[];
  seed?: number;
}

/** Names a tensor that stays in the Worker: state by its input's name, and a kept result by a number. */
type Slot = string | number;

/** Its elements are in `bytes`, in a slot, or at a fixed address. With none of those they are zeros. */
interface WasmInput extends Descriptor {
  bytes?: Uint8Array;
  slot?: Slot;
  address?: number;
}

interface WasmRun {
  entry: 'cases' | 'rest' | 'prelude';
  inputs: WasmInput[];
  outputs: { dataType: DataType; slot?: Slot }[];
  /** Holds the inputs' bytes, and goes back with the results. */
  staging?: ArrayBuffer;
  /** Names a run that may be aborted. */
  ticket?: number;
}

interface WasmAnswer {
  outputs: { shape: number[]; bytes?: ArrayBuffer }[];
  staging?: ArrayBuffer;
}

/** Each thread's scratch memory is `stride` bytes after the one before. */
interface Scratch {
  address: number;
  stride: number;
}
