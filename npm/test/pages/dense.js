/** Runs the dense model, and says whether Workers did: a module falls back quietly where none starts. */
export async function runDense(load, input, options) {
  const [Native, alive] = [Worker, new Set()];
  globalThis.Worker = class extends Native {
    constructor(...given) {
      super(...given);
      alive.add(this);
      this.addEventListener('error', () => alive.delete(this));
    }

    terminate() {
      alive.delete(this);
      super.terminate();
    }
  };
  const model = await load(options);
  const { shape } = model.inputs.x;
  const { y } = await model.run({ x: { data: Float32Array.from(input), shape: [2, 64] } });
  const answer = { y: [...y.data], backend: model.backend, workers: alive.size, shape };
  globalThis.Worker = Native;
  model.dispose();
  return answer;
}
