// The part of WebNN that the runtime uses.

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
