import type { InferenceSession, Tensor, env } from 'onnxruntime-common';

export { InferenceSession, Tensor, env } from 'onnxruntime-common';
export type { Env, OnnxValue, TypedTensor } from 'onnxruntime-common';

declare const ort: { InferenceSession: typeof InferenceSession; Tensor: typeof Tensor; env: typeof env };
export default ort;
