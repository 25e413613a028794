// What the compiler generates for WebGPU, and what the engine's parts pass to each other.

interface GpuProgram {
  /** The inputs that it reads, which for a part of a model are not all. */
  inputNames: string[];
  outputs: [name: string, dataType: DataType][];
  steps?: GrowingSteps;
  Profiler?: typeof import('./profiler.js').GpuProfiler;
  pictures?: { Pictures: typeof import('./pictures.js').GpuPictures; code: string };
  model: GpuCode;
  check: GpuCheck;
  /** The top-level declarations of all the shaders. */
  declarations: string[];
}

interface GpuCode {
  kernels: KernelRow[];
  schedule(machine: object, weights: Allocation[]): Schedule<Allocation>;
}

/** `bindings` has a letter for each: `r` if it is read, `w` if it is written, and `f` for the faults. */
type KernelRow = [name: string, bindings: string, shaders: ShaderRow[]];

/** One variant of a kernel. The fastest comes first, and the last needs no feature. */
type ShaderRow = [features: string[], declarations: number[]];

interface KernelSource {
  name: string;
  bindings: string;
  code: string;
}

interface GpuCheck extends GpuCode {
  weightLengths: number[];
  weightBytes: number[];
  inputLengths: number[];
  /** With the weighted sum of each, and that of its magnitudes. */
  outputs: [kernel: string, dataType: DataType, sum: number, magnitude: number][];
}

/** The memory of one tensor. */
interface Allocation {
  length: number;
  /** Whether its block is its own for good, and not the pool's. */
  isLasting: boolean;
  block?: GpuBlock;
  /** The script's own copy of a small one that it has written. */
  copy?: ArrayBuffer;
}

interface GpuBlock {
  /** All but the last have one size. */
  pages: GpuPage[];
  bytes: number;
  isFree: boolean;
  /** When a command last used it. */
  epoch: number;
  /** The last run that took it. */
  run: number;
}

interface GpuPage {
  buffer: GPUBuffer;
  offset: number;
  size: number;
}

/** Some bytes of one buffer, which are `at` this place in a larger range. */
interface GpuSpan {
  buffer: GPUBuffer;
  offset: number;
  length: number;
  at: number;
}

/** A span to read. All but its first `skipped` bytes go to the start of `target`, as far as that reaches. */
interface GpuPiece extends GpuSpan {
  skipped: number;
  target: Uint8Array;
}

interface GpuRegion {
  allocation: Allocation;
  start: number;
  length: number;
}

interface GpuDispatch {
  kernel: import('./kernels.js').GpuKernel;
  groups: number;
  groupCost: number;
  tensors: Allocation[];
  sizes: number[];
  checksSoFar: number;
}

/** Its elements are in `data`, or on the GPU. With neither they are zeros. */
interface GpuInput extends Descriptor {
  data?: NumberArray;
  allocation?: Allocation;
}

interface GpuRun {
  entries: Entry<Allocation>[];
  inputs: GpuInput[];
  inputNames: string[];
  outputs: { dataType: DataType; isRead: boolean }[];
  signal?: AbortSignal;
}

interface GpuResult {
  allocation: Allocation;
  shape: number[];
  /** Empty unless it is read. */
  bytes: ArrayBuffer;
}
