// Types for checking the runtime. The part of WebNN that it uses, then its own structures.

type DataType = keyof typeof import('./arrays.js').ARRAYS;
type NumberArray = InstanceType<(typeof import('./arrays.js').ARRAYS)[DataType]>;

interface Descriptor {
  dataType: DataType;
  shape: number[];
}

interface MLOperand extends Descriptor {}
interface MLTensor extends Descriptor {
  destroy(): void;
}
interface MLGraph {
  destroy(): void;
}
interface MLContext {
  createTensor(descriptor: Descriptor & { readable?: boolean; writable?: boolean }): Promise<MLTensor>;
  writeTensor(tensor: MLTensor, data: ArrayBufferView): void;
  readTensor(tensor: MLTensor): Promise<ArrayBuffer>;
  dispatch(graph: MLGraph, inputs: Record<string, MLTensor>, outputs: Record<string, MLTensor>): void;
  opSupportLimits(): Record<'input' | 'output', { dataTypes: string[] }>;
  lost?: Promise<{ message?: string }>;
  destroy(): void;
}
interface Navigator {
  ml?: { createContext(options?: object): Promise<MLContext> };
}
declare class MLGraphBuilder {
  constructor(context: MLContext);
  input(name: string, descriptor: Descriptor): MLOperand;
  constant(descriptor: Descriptor, data: ArrayBufferView): MLOperand;
  cast(input: MLOperand, dataType: DataType): MLOperand;
  mul(a: MLOperand, b: MLOperand): MLOperand;
  dequantizeLinear(input: MLOperand, scale: MLOperand, zeroPoint: MLOperand): MLOperand;
  build(outputs: Record<string, MLOperand>): Promise<MLGraph>;
}

/** An input or output as declared, and the tensor that carries it, if the graph has one. */
interface Port extends Descriptor {
  name: string;
  tensor: Descriptor | null;
}

/** Makes a weight's elements from the `stored` bytes that the download holds for it. */
interface Decoder {
  stored: number;
  decode(bytes: Uint8Array<ArrayBuffer>, result: ArrayBuffer): void;
}

/** For each rule: whether it holds, its words, and the dimensions in it. */
type Guards = (sizes: number[]) => [holds: boolean, rule: string, dims: string[]][];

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
  /** The names of each output that feeds an input of the next run, and of that input. */
  state: [output: string, input: string][];
  cache?: GeneratorDefinition;
  /** Together the files are one stream, with the weights back to back. */
  shards: [name: string, length: number, crc32: number, url: URL][];
  /** Why WebNN cannot hold the whole model. If there is a `webnn` too, it holds the first part. */
  beyondWebnn?: string;
  webnn?: WebnnDefinition;
  wasm?: WasmDefinition;
}

interface GeneratorDefinition {
  /** The most that the cache holds. */
  tokens: number;
  vocabulary: number;
  /** Whether tokens sit at the start of WebNN's cache, or at its end. */
  fillsFromStart: boolean;
  /** The inputs of a whole call. */
  given: Pick<Definition, 'inputs' | 'axes'>;
  wasm?: WasmSteps;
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

interface WebnnGraph {
  inputs(sizes: number[]): Port[];
  outputs(sizes: number[]): Port[];
  /** The nodes that may overflow. If there are any, `build` returns one more output, with a flag for each. */
  overflowChecks: string[];
  /** The weights that it reads, unless it reads nearly all. */
  places?: number[];
  /** A JSON list of how many builder calls each node makes, and its name. */
  nodes: URL;
  build(builder: any, inputs: MLOperand[], weights: MLOperand[], sizes: number[]): MLOperand[];
}

interface WebnnDefinition extends WebnnGraph {
  Engine: typeof import('./webnn/engine.js').WebnnEngine;
  /** Those that WebNN adds. */
  guards: Guards;
  /** The first weights of the stream. */
  tensors: [dataType: DataType, shape: number[], decoder?: Decoder][];
  expandsWeights: boolean;
  /** Whether runs are better left to WebAssembly, though WebNN holds the model. */
  handsOver: boolean;
  /** Whether JavaScript may have to compute float16s for it. */
  hasFloat16: boolean;
  /** A generator runs it once for each call. Its outputs are inputs of the steps. */
  prelude?: WebnnGraph;
}

interface WasmDefinition {
  script: URL;
  spawn(): any;
  load(): Promise<{ Engine: typeof import('./wasm/engine.js').WasmEngine; serve(): Call }>;
  plain: URL;
  relaxed: URL;
  /** The byte of a binary that says whether its memory is shared. */
  sharingFlag: number;
}

/** Asks the side that runs the schedule. */
type Call = (method: string, argument?: any, transfer?: Transferable[]) => Promise<any>;

/** A graph's sizes by input and axis, and its code: from the inputs' addresses to the outputs' and their shapes. */
type Entry = [axes: number[][], run: (inputs: number[], sizes: number[]) => [address: number, shape: number[]][]];

/** What the compiler generates for a model's Worker. */
interface Program {
  inputs: string[];
  /** Of each weight in the stream. */
  lengths: number[];
  schedule(machine: object, weights: number[]): {
    /** Yields the place of the weight that it waits for. */
    setUp(): Iterator<number, void>;
    cases: Entry[];
    /** What follows WebNN's part. */
    rest: Entry[];
    /** What a generator computes once for each call. */
    prelude: Entry[];
    /** The weights that it reads. */
    places: number[];
    calls?: [node: string, operator: string, kernel: string][];
  };
}

/** A tensor with a slot stays in the Worker: state under its input's name, and a kept result under a number. */
interface RunRequest {
  inputs: (Descriptor & { bytes?: Uint8Array; address?: number; slot?: string | number })[];
  outputs: { dataType: DataType; slot?: string | number }[];
  entry: 'cases' | 'rest' | 'prelude';
  /** Holds the inputs' bytes, and goes back after the results. */
  parcel?: ArrayBuffer;
}

/** Without a choice, the answer is the logits. */
interface StepRequest {
  ids: number[];
  position: number;
  choice?: Choice;
}

interface WeightSource {
  read(target: Uint8Array<ArrayBuffer>): Promise<void>;
}

/** An input as it was given. State, and an input that is not read, may have no data. */
interface Feed extends Descriptor {
  name: string;
  data?: NumberArray;
  slot?: number;
}

interface Feeds {
  inputs: Feed[];
  dims: Record<string, number>;
  /** Whether dimensions of one name have one size. */
  agrees: boolean;
}

type Results = Record<string, Descriptor & { data: NumberArray }>;

interface RunOptions {
  keep?: string[];
}

interface LoadOptions {
  backend?: 'auto' | 'webnn' | 'wasm';
  context?: MLContext;
  device?: 'cpu' | 'gpu' | 'npu';
  threads?: number;
  dims?: Record<string, number>;
  baseUrl?: string | URL;
  onProgress?: (progress: { loaded: number; total: number }) => void;
  signal?: AbortSignal;
  cache?: string | boolean;
  integrity?: boolean;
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

interface Manifest {
  tensors: Record<string, { byteOffset: number; byteLength: number; dataType?: string; shape?: number[] }>;
}

/** An input of the graph, or with a key, a constant from the weights. */
type GraphInput = [name: string, dataType: DataType | 'int4' | 'uint4', shape: number[], key?: string];

/** What `emit-js` generates for a graph. A dimension that is given no size takes its bound. */
interface GraphDefinition extends Pick<Definition, 'dims' | 'guards'>, Pick<WebnnDefinition, 'build'> {
  bounds: [name: string, size: number][];
  inputs(sizes: number[]): GraphInput[];
  outputs: string[];
}

interface StartRequest {
  module: WebAssembly.Module;
  /** A way to each other thread. */
  helpers: MessagePort[];
  seed?: number;
}
