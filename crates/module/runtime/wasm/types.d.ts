// What the compiler generates for WebAssembly, and what passes between the page and the Worker.

/** The page's part. */
interface WasmProgram {
  createServer(): Server;
  /** The byte of either binary that says whether its memory is shared. */
  memoryFlagsAt: number;
  /** The bytes that the model is likely to need. */
  reservation: number;
  /** Whether a second copy of the model would be cheap, and would give the same results. */
  mayHaveTwin: boolean;
  steps?: GrowingSteps;
}

/** The Worker's part. */
interface WasmModel {
  Instance: typeof import('./instance.js').Instance;
  inputNames: string[];
  schedule(machine: object, weights: number[]): Schedule<number>;
}

/** The side that runs the schedule. */
interface Server {
  call(method: string, argument?: any, transfer?: Transferable[]): Promise<any>;
  abort(ticket: number): void;
  /** It calls this if it goes on without its helpers. */
  onAlone(): void;
}

interface Kernels {
  module: WebAssembly.Module;
  /** For compiling again, if shared memory is refused. */
  unsharedBinary: Uint8Array<ArrayBuffer>;
}

/** What a server needs before the weights. */
interface Launch {
  kernels: Kernels;
  helpers: MessagePort[];
  reservation: number;
}

interface InstanceSetting {
  memory: import('./memory.js').LinearMemory;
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

interface Upload {
  slot: Slot;
  shape: number[];
  /** The bytes of the whole input. */
  length: number;
  start: number;
  piece: Uint8Array;
}

interface WasmRun {
  entry: 'cases' | 'rest' | 'prelude';
  /** Which of the rests. */
  part?: number;
  inputs: WasmInput[];
  outputs: { dataType: DataType; slot?: Slot }[];
  /** Holds the inputs' bytes, and goes back with the results. */
  staging?: ArrayBuffer;
  /** For each result, a buffer that may be of its length. */
  spares?: (ArrayBuffer | undefined)[];
  /** Names a run that may be aborted. */
  ticket?: number;
}

interface WasmAnswer {
  outputs: { shape: number[]; bytes?: ArrayBuffer }[];
  staging?: ArrayBuffer;
  /** How long the run took. */
  ms: number;
}

/** Each thread's scratch memory is `stride` bytes after the one before. */
interface Scratch {
  address: number;
  stride: number;
}
