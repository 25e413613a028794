// WebNN as a package of typings would declare it, from its IDL.

interface Navigator {
  readonly ml: { createContext(): Promise<MLContext> };
}

interface MLTensorDescriptor {
  dataType: 'float32' | 'float16' | 'int32' | 'uint32' | 'int64' | 'uint64' | 'int8' | 'uint8';
  shape: readonly number[];
  readable?: boolean;
  writable?: boolean;
}

declare class MLTensor {
  readonly shape: readonly number[];
  destroy(): void;
}

interface MLContext {
  readonly lost: Promise<{ message: string }>;
  createTensor(descriptor: MLTensorDescriptor): Promise<MLTensor>;
  readTensor(tensor: MLTensor): Promise<ArrayBuffer>;
  writeTensor(tensor: MLTensor, data: AllowSharedBufferSource): undefined;
  destroy(): undefined;
}
