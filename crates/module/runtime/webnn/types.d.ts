// What the compiler generates for WebNN, and what its engine passes around.

/** Makes a constant's elements from the bytes that the download holds for it. */
type Conversion = (stored: Uint8Array<ArrayBuffer>, result: NumberArray, dataType: DataType) => void;

interface WebnnGraph {
  inputs(sizes: number[]): Port[];
  outputs(sizes: number[]): Port[];
  /** The nodes that may overflow. If there are any, `build` returns one more output, with a flag for each. */
  overflowChecks: string[];
  /** The constants that it reads, unless it reads nearly all. */
  reads?: number[];
  /** Which of the back end's files names the node behind each builder call. */
  nodeNames: string;
  build(builder: any, inputs: MLOperand[], constants: MLOperand[], sizes: number[]): MLOperand[];
}

interface WebnnProgram extends WebnnGraph {
  dims: string[];
  /** Those that WebNN adds. */
  guards: Guards;
  /** In the order of the weights that they are made of. */
  constants: [place: number, dataType: DataType, shape: number[], conversion?: Conversion][];
  state: StatePair[];
  needsFloat16Array: boolean;
  steps?: WebnnSteps;
  /** A generator runs it once for each call. Its outputs are inputs of the steps. */
  prelude?: WebnnGraph;
}

interface WebnnSteps {
  /** Whether the dimension "tokens" counts the tokens of a step. */
  readsMany: boolean;
  /** Whether tokens sit at the start of the cache, or at its end. */
  fillsFromStart: boolean;
}

interface ConstantSink {
  /** The bytes are valid only during the call. */
  accept(index: number, descriptor: Descriptor, bytes: Uint8Array): void;
}

interface NamedData {
  name: string;
  data?: ArrayLike<number | bigint>;
}

interface Manifest {
  tensors: Record<string, { byteOffset: number; byteLength: number; dataType?: string; shape?: number[] }>;
}

/** An input of the graph, or with a key, a constant from the weights. */
type GraphInput = [name: string, dataType: DataType | 'int4' | 'uint4', shape: number[], key?: string];

/** What `emit-js` generates for a graph. A dimension that is given no size takes its bound. */
interface GraphDefinition extends Pick<Definition, 'dims' | 'guards'>, Pick<WebnnGraph, 'build'> {
  bounds: [name: string, size: number][];
  inputs(sizes: number[]): GraphInput[];
  outputs: string[];
}
