// The structures that every back end shares.

type DataType = keyof typeof import('./arrays.js').ARRAYS;
type NumberArray = InstanceType<(typeof import('./arrays.js').ARRAYS)[DataType]>;

interface Descriptor {
  dataType: DataType;
  shape: number[];
}

interface Tensor extends Descriptor {
  data: NumberArray;
}

/** A result that the caller asked to keep. */
interface KeptTensor extends Descriptor {
  /** Where an engine holds it. */
  slot?: number;
  data?: NumberArray;
  readonly buffer?: GPUBuffer;
  /** Gives its buffer, if that is on this device, and keeps it as it is until the loan ends. */
  lend?(device: GPUDevice, loan: Promise<void>): GPUBuffer | undefined;
  read(): Promise<NumberArray>;
  dispose(): void;
}

type Results = Record<string, Tensor | KeptTensor>;
type Dims = Record<string, number>;
type Side = 'inputs' | 'outputs';
type BackendName = 'webnn' | 'webgpu' | 'wasm';

/** An input or output as declared, and the tensor that carries it, if WebNN's graph has one. */
interface Port extends Descriptor {
  name: string;
  tensor: Descriptor | null;
}

/** An output that feeds an input of the next run. */
interface StatePair {
  output: string;
  input: string;
}

/** For each rule: whether it holds, its words, and the dimensions in it. */
type Guards = (sizes: number[]) => [holds: boolean, rule: string, dims: string[]][];

type WeightFile = [name: string, length: number, checksum: number, url: URL];

/** What the compiler generates for a model. `sizes` go with `dims`. */
interface Definition {
  dims: string[];
  guards: Guards;
  inputs(sizes: number[]): Port[];
  outputs(sizes: number[]): Port[];
  /** For each input and axis, its place in `dims`, or -1. */
  axes?: number[][];
  /** The inputs whose elements nothing reads. */
  unread: string[];
  /** The inputs of the model's file that were compiled as constants. */
  constants?: string[];
  readDefaults?(options: LoadOptions): Promise<Map<string, Tensor>>;
  /** Present if some input may be a picture. */
  readPicture?(feed: Feed, given: object, engine?: Engine): Feed;
  state: StatePair[];
  generation?: GenerationLimits;
  /** Together the files are one stream, with the weights back to back. */
  weightFiles: WeightFile[];
  weightLengths: number[];
  backends: Backend[];
}

interface GenerationLimits {
  /** The most that the cache holds. */
  tokens: number;
  vocabulary: number;
}

/** A back end that the module was compiled for. */
interface Backend {
  name: BackendName;
  /** Why it cannot hold the whole model. */
  shortfall?: string;
  /** Absent if it holds none of the model. */
  load?(): Promise<{ Engine: new (setting: EngineSetting<any>) => Engine; program: unknown }>;
  scriptName?: string;
  /** Present if its script is also a Worker's. */
  worker?: WorkerScript;
  files: Record<string, URL>;
  /** Present if it holds the start of the model, with the back end that runs the rest. */
  split?: { rest: BackendName; part: number; SplitEngine: typeof import('./split.js').SplitEngine };
  suitability?: Suitability;
}

/** Whether the model is worth a device that each run must travel to and back from. */
interface Suitability {
  /** A run's work at typical sizes, over the work that would repay the trip. */
  payoff: number;
  /** For each dimension, the power of its size that the payoff grows by. */
  growth: [typicalSize: number, exponent: number][];
  /** Why the results there might not be exact. */
  caveat?: string;
}

interface WorkerScript {
  url: URL;
  spawn(): any;
}

interface Visitor {
  hasWebnn: boolean;
  hasWebAssembly: boolean;
  gpu: 'hardware' | 'software' | 'none';
}

interface Candidate {
  backend: Backend;
  /** Why it is sure to fail. */
  obstacle?: string;
}

interface Ranking {
  candidates: Candidate[];
  /** Why other back ends do not come before WebAssembly under `auto`. */
  reasons: string[];
}

/** What the parts of one loaded model share. */
interface ModelSetting {
  definition: Definition;
  options: LoadOptions;
  checker: import('./options.js').Checker;
  queue: import('./queue.js').Queue;
  weights: import('./weights/download.js').WeightFiles;
  defaults: Map<string, Tensor>;
}

interface EngineSetting<Program> extends ModelSetting {
  backend: Backend;
  /** What the compiler generated for this back end. */
  program: Program;
}

/**
 * All that a back end must do at run time. It keeps the order of the runs and resets that it is handed.
 * An error that is marked as a refusal lets another engine take the run. If it `isFatal`, that one takes all.
 */
interface Engine {
  readonly backend: BackendName | 'mixed';
  /** Gets whatever it runs on. It reads no weights, so a refusal here costs no download. */
  connect(): Promise<void>;
  /** Takes the weights, and any sizes that are known. After a damaged download it is called again. */
  load(source: WeightSource, dims: Dims): Promise<void>;
  /** Whether `run` may be called without `prepare`. */
  isReady(run: Run): boolean;
  /** Does what a run must wait for, such as building a graph, and answers with the function that starts it. */
  prepare(run: Run): Promise<() => Promise<Results>>;
  /** It has copied the inputs by the time that it returns. */
  run(run: Run): Promise<Results>;
  /** Takes new sizes for inputs that come without a shape, and resets the state. */
  resize(dims: Dims): Promise<void>;
  reset(): void;
  /** Frees everything, after the runs already started. */
  dispose(): void;

  /** Whether a kept result lies in this engine, so that a run need not copy it. */
  holds?(kept: KeptTensor): boolean;
  /** The inputs, with the elements of those that lie in this engine or on its device. */
  download?(inputs: Feed[]): Promise<Feed[]>;
  /** Takes other models' kept results where they lie, if it can, until they are given back. */
  borrow?(inputs: Feed[]): { inputs: Feed[]; giveBack(): void };
  /** Makes an input of a picture where the picture is, if it can. */
  takePicture?(picture: Picture): Pick<Feed, 'buffer' | 'afterUse'> | undefined;
  /** The ports of its current graph, with their tensors. */
  builtPorts?(side: Side): Port[] | undefined;
  readonly context?: MLContext;
  readonly gpuDevice?: GPUDevice;
  readonly threading?: Threading;
  dispatch?(inputs: Record<string, MLTensor>, outputs: Record<string, MLTensor>): void;
  profile?(): Promise<unknown> | undefined;
}

interface Threading {
  /** How many threads share a run. */
  count: number;
  /** Why they are fewer than were wanted, or why runs hold the caller's thread. */
  reason?: string;
}

/** The engine of a module that was compiled with `--kv-cache`. It is given one call at a time. */
interface GeneratingEngine extends Engine {
  /** Whether the tokens before a step that fails are still in the cache. */
  readonly survivesFailedSteps: boolean;
  /** The most of the pending tokens to read in one step. */
  stepLength(pending: number): number;
  /** Takes the inputs that stay the same for a whole text. */
  begin(feeds: Feeds, signal?: AbortSignal): Promise<void>;
  /** Drops tokens from the end of the cache, and answers with how many are left: `to`, or none. */
  rewind(lengths: { from: number; to: number }): Promise<number>;
  /** Answers with the next token, or without a choice, with the logits. */
  step(step: Step, signal?: AbortSignal): Promise<number | Float32Array>;
}

interface Step {
  ids: number[];
  /** That of the first. */
  position: number;
  choice?: Choice;
}

/** An input as it was given. State, and an input that is not read, may have no elements at all. */
interface Feed extends Descriptor {
  name: string;
  data?: NumberArray;
  kept?: KeptTensor;
  buffer?: GPUBuffer;
  /** Present if the buffer is the engine's own. It rejects if filling that has failed. */
  afterUse?(): Promise<void>;
}

/** An image, and the tensor that it is to become. */
interface Picture {
  image: any;
  /** The image's width and height. */
  source: number[];
  width: number;
  height: number;
  pixelStride: number;
  channelStride: number;
  /** For each colour, from 0 to 1. */
  gain: number[];
  bias: number[];
}

interface Feeds {
  inputs: Feed[];
  dims: Dims;
  /** Whether dimensions of one name have one size. */
  namesAgree: boolean;
}

interface Run extends Feeds {
  keep: string[];
  signal?: AbortSignal;
  /** The results of the first part of a split model, and which of the rests takes them. */
  carried?: { part: number; tensors: (Tensor | KeptTensor)[] };
}

interface WeightSource {
  remaining: number;
  /** Fills `target` with the next bytes. */
  read(target: Uint8Array): Promise<void>;
}

/** Fills the start of `target`, and answers with that part. It is empty at the end. */
type BodyReader = (target: Uint8Array<ArrayBuffer>) => Promise<Uint8Array<ArrayBuffer>>;

/** A weight file, and what earlier attempts have learnt of its copies. */
interface LocatedFile {
  url: URL;
  length: number;
  checksum: number;
  distrustsCacheApi?: boolean;
  distrustsHttpCache?: boolean;
  /** Whether the server's last copy was. */
  wasDamaged?: boolean;
}

interface RunOptions {
  keep?: string[];
  signal?: AbortSignal;
}

interface LoadOptions {
  backend?: 'auto' | BackendName;
  context?: MLContext;
  device?: 'cpu' | 'gpu' | 'npu';
  gpuDevice?: GPUDevice;
  threads?: number;
  dims?: Dims;
  baseUrl?: string | URL;
  onProgress?: (progress: { loaded: number; total: number }) => void;
  signal?: AbortSignal;
  cache?: string | boolean;
  keepWeights?: boolean;
  promptChunk?: number;
  seed?: number;
}

interface Sampling {
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  repetitionPenalty?: number;
  suppressTokens?: Iterable<number>;
  seed?: number;
}

/** All that choosing one token needs. */
interface Choice extends Required<Omit<Sampling, 'topP' | 'seed'>> {
  topP?: number;
  /** The tokens to penalise. */
  seen: number[];
  /** A random number from 0 up to 1. */
  draw: number;
}

interface GenerateOptions extends Sampling {
  inputs?: Record<string, unknown>;
  maxTokens?: number;
  stopTokens?: Iterable<number>;
  signal?: AbortSignal;
  logits?: (values: Float32Array, ids: number[]) => unknown;
}
