// Code that was written for ONNX Runtime Web.
import * as ort from 'onnxruntime-web';

const bytesOf = async (url) => (await fetch(url)).arrayBuffer();

export const api = {
  async run(input, url, { asBytes, fetches, ...options } = {}) {
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create(asBytes ? await bytesOf(url) : url, options);
    const feeds = { x: new ort.Tensor('float32', input, [2, 64]) };
    const [outputs, filled] = [await session.run(feeds, fetches), new ort.Tensor(new Float32Array(128), [2, 64])];
    await session.run(feeds, { y: filled });
    const { inputNames, outputNames, inputMetadata } = session;
    const refusal = (given) => session.run(given).catch((error) => error.message);
    const refusals = [
      await refusal({}),
      await refusal({ ...feeds, z: feeds.x }),
      await refusal({ x: new ort.Tensor('int32', input, [2, 64]) }),
    ];
    await session.release();
    const [y, dims, isTensor] = [[...outputs.y.data], outputs.y.dims, outputs.y instanceof ort.Tensor];
    const described = { inputNames, outputNames, inputMetadata, names: Object.keys(outputs), dims, isTensor };
    return { y, filled: [...filled.data], described, refusals };
  },

  async onGpu(input, url) {
    const options = { executionProviders: ['webgpu'] };
    const first = await ort.InferenceSession.create(url, { ...options, preferredOutputLocation: { y: 'gpu-buffer' } });
    const second = await ort.InferenceSession.create(url, options);
    const device = await ort.env.webgpu.device;
    const buffer = device.createBuffer({ size: 512, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST });
    device.queue.writeBuffer(buffer, 0, Float32Array.from(input));

    const x = ort.Tensor.fromGpuBuffer(buffer, { dataType: 'float32', dims: [2, 64] });
    const { y, 7: other } = await first.run({ x });
    const locations = [y.location, y.gpuBuffer.constructor.name, other.location];
    const twice = [...(await second.run({ x: y })).y.data];
    const once = [...(await y.getData())];
    const twiceByCpu = [...(await second.run({ x: new ort.Tensor('float32', once, [2, 64]) })).y.data];
    return { once, twice, twiceByCpu, locations };
  },

  /** Releases a session without waiting for its runs, of which the first has still to build its graph. */
  async releaseEarly(input, url, options) {
    const session = await ort.InferenceSession.create(url, options);
    const run = () => session.run({ x: new ort.Tensor('float32', input, [2, 64]) });
    const started = [run(), run()];
    const released = session.release();
    const late = await run().catch((error) => error.message);
    await released;
    return { results: (await Promise.all(started)).map(({ y }) => [...y.data]), late };
  },
};
