// Runs the dense model wherever this is, and says how that went.
const INPUT = Float32Array.from({ length: 128 }, (_, index) => Math.sin(index));

export async function probe(load, options) {
  const model = await load({ threads: 2, ...options });
  const { y } = await model.run({ x: { data: INPUT, shape: [2, 64] } });
  const { backend, threads, threadsReason } = model;
  model.dispose();
  return { y: [...y.data], backend, threads, threadsReason };
}
