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
  opSupportLimits(): object;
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

interface Weights {
  /** File names and lengths. Together the files are one stream, with the tensors back to back. */
  shards: [name: string, length: number][];
  tensors: [dataType: DataType, shape: number[], decoder?: Decoder][];
}

/** What the compiler generates for a model. `sizes` go with `dims`. */
interface Definition {
  /** The names of each output that feeds an input of the next run, and of that input. */
  state?: [output: string, input: string][];
  cache?: { tokens: number; fillsFromStart: boolean };
  dims: string[];
  weights: Weights;
  guards(sizes: number[]): [holds: boolean, rule: string, dims: string[]][];
  inputs(sizes: number[]): Port[];
  outputs(sizes: number[]): Port[];
  /** The nodes that may overflow. If there are any, `build` returns one more output, with a flag for each. */
  overflowChecks: string[];
  build(builder: MLGraphBuilder, inputs: MLOperand[], weights: MLOperand[], sizes: number[]): MLOperand[];
}

interface LoadOptions {
  context?: MLContext;
  dims?: Record<string, number>;
  baseUrl?: string | URL;
  onProgress?: (progress: { loaded: number; total: number }) => void;
  signal?: AbortSignal;
  cache?: string | boolean;
  keepWeights?: boolean;
  promptChunk?: number;
}

interface Sampling {
  temperature?: number;
  topK?: number;
  topP?: number;
  seed?: number;
}

interface Manifest {
  tensors: Record<string, { byteOffset: number; byteLength: number; dataType?: string; shape?: number[] }>;
}

/** An input of the graph, or with a key, a constant from the weights. */
type GraphInput = [name: string, dataType: DataType | 'int4' | 'uint4', shape: number[], key?: string];

/** What `emit-js` generates for a graph. A dimension that is given no size takes its bound. */
interface GraphDefinition extends Pick<Definition, 'dims' | 'guards' | 'build'> {
  bounds: [name: string, size: number][];
  inputs(sizes: number[]): GraphInput[];
  outputs: string[];
}
