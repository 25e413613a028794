type Backend = 'webnn' | 'webgpu' | 'wasm';

/** The flags of `webnnc compile`. Paths are from the project's root. */
export interface CompileOptions {
  /** Pins dimensions. */
  overrideDim?: Record<string, number>;
  /** Pins those in a JSON file. */
  overrideDimsFile?: string;
  /** Starts the model at these tensors. */
  inputs?: string[];
  /** Ends the model at these tensors. */
  outputs?: string[];
  /** Gives inputs constant values. */
  inputValue?: Record<string, string | number | boolean | number[]>;
  /** The back ends that the module gets. The default is all three, and `both` is WebNN and WebAssembly. */
  backend?: Backend | `${Backend},${Backend}` | 'both' | 'all';
  /** `portable`, or a file with one device's limits. */
  target?: string;
  /** Each output that stays on the device, and the input of the next run that it feeds. */
  state?: Record<string, string>;
  /** Makes a decoder generate text, with a cache of this many tokens. */
  kvCache?: number;
  /** Stores weights in fewer bits, which is lossy. */
  compress?: 'f16' | 'int8' | 'int4';
  /** Computes in float16 where that is safe, which is lossy. */
  precision?: 'f16';
  /** Lets a WebNN device expand quantized weights on every run. */
  keepQuantized?: boolean;
  /** The most bytes that one weight file holds. */
  shardSize?: number;
}

/** Options for every model, or a function of its path or its `hf:` name. */
export type Compile = CompileOptions | ((file: string) => CompileOptions | undefined);

export type Dtype =
  'fp32' | 'fp16' | 'q8' | 'int8' | 'uint8' | 'q4' | 'q4f16' | 'q2' | 'q2f16' | 'q1' | 'q1f16' | 'bnb4';

export interface Repository {
  /** A folder, or `hf:OWNER/REPO[@REVISION]`. The default is the hub's repository of the same name. */
  from?: string;
  /** The one that the page asks for. It is taken from the hub, unless `from` is a folder or names its own. */
  revision?: string;
  /**
   * Those that pages ask for, for all graphs or by graph. The default is `q8`, which the library takes on `wasm`. On
   * any other device it takes `fp32`.
   */
  dtype?: Dtype | Dtype[] | Record<string, Dtype | Dtype[]>;
  /** The graphs to compile, such as `['text_model']`. The default is all that the library may load. */
  graphs?: string[];
  /** The folder of the graphs. The default is `onnx`. */
  subfolder?: string;
  /** Replaces the plugin's own, for this repository. */
  compile?: Compile;
}

export interface Options {
  compile?: Compile;
  /** Repositories that Transformers.js loads from the site, compiled, by the name that the page uses. */
  transformers?: Record<string, Repository>;
  /** Models for `webnnc/ort`, which then stands in for `onnxruntime-web`: each URL, and its file or `hf:` name. */
  models?: Record<string, string>;
  /** Runs what `transformers` and `models` do not list on the app's ONNX Runtime Web, which is fetched only then. */
  fallback?: boolean;
  /** Leaves no `import()` in the build, as a service worker needs. Every visitor then downloads all the code. */
  static?: boolean;
  /** Makes the development server of Vite or webpack send the headers that threads need. */
  crossOriginIsolated?: boolean;
  /** Whether to write `NAME.onnx.d.ts` beside each imported model. The default is true. */
  types?: boolean;
  /** Where compiled models are kept. The default is `node_modules/.cache/webnnc`. */
  cacheDir?: string;
}
