// Ordinary Transformers.js code. Node.js runs it on ONNX Runtime, and browsers on the adapter.
import * as library from '@huggingface/transformers';

const { AutoModelForCausalLM, Tensor, interpolate_4d, matmul, pipeline, random, rfft, slice, topk } = library;

const plain = ({ data, dims }) => ({ data: Array.from(data, Number), dims });

/** Some of its values are equal, and some are zeros. */
function tensor(...dims) {
  const length = dims.reduce((count, size) => count * size);
  return new Tensor('float32', Float32Array.from({ length }, (_, at) => Math.round(8 * Math.sin(at * at)) / 4), dims);
}

export const api = {
  async embed(name, options) {
    const events = [];
    const progress_callback = ({ status, file, loaded, total }) => events.push({ status, file, loaded, total });
    const extractor = await pipeline('feature-extraction', name, { ...options, progress_callback });
    const vectors = await extractor(['The lighthouse keeper lit the lamp.', 'Hello'], { pooling: 'mean' });
    const { backend } = extractor.model.sessions.model;
    await extractor.dispose();
    return { ...plain(vectors), backend, events };
  },

  async generate(name, options) {
    const model = await AutoModelForCausalLM.from_pretrained(name, { dtype: 'fp32', ...options });
    const prompt = (ids) => ({
      input_ids: new Tensor('int64', ids, [1, ids.length]),
      attention_mask: library.ones([1, ids.length]),
      max_new_tokens: 8,
    });
    const first = await model.generate({ ...prompt([3, 1, 4]), return_dict_in_generate: true });
    const { past_key_values } = first;
    const second = await model.generate({ ...prompt([...plain(first.sequences).data, 9]), past_key_values });
    const cache = past_key_values['past_key_values.0.key'];
    const { location } = cache;
    const keys = [...(await cache.ort_tensor.getData())];
    random.seed(1);
    const sampled = await model.generate({ ...prompt([2, 7]), do_sample: true, top_k: 5 });
    await model.dispose();
    return { tokens: [second, sampled].map((ids) => plain(ids).data), keys, location };
  },

  async operators() {
    const axis = (at) => new Tensor('int64', [at], []);
    const sizes = [[9, 4], [2, 13], [10, 14], [1, 1], [5, 7]];
    const modes = ['nearest', 'bilinear', 'bicubic'];
    const products = [[[3, 4], [4, 5]], [[2, 1, 3, 4], [3, 4, 2]], [[4], [2, 4, 3]], [[3, 4], [4]]];
    const results = await Promise.all([
      topk(tensor(3, 200), 7),
      topk(tensor(9)),
      ...products.map(([a, b]) => matmul(tensor(...a), tensor(...b))),
      ...modes.flatMap((mode) => sizes.map((size) => interpolate_4d(tensor(2, 2, 5, 7), { size, mode }))),
      slice(tensor(4, 5, 6), [1, -1], [100, -100], [0, -1], [2, -2]),
      slice(tensor(4, 5), [3], [1], [1]),
      rfft(tensor(2, 30), axis(-1)),
      rfft(tensor(7, 3), axis(0)),
    ]);
    return results.flat().map(plain);
  },
};
