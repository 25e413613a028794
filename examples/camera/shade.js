// Darkens a canvas where a square map of heat, from 0 to 1, is cold.

/** @typedef {{ buffer?: GPUBuffer, read(): Promise<Float32Array> }} Heat a kept result */

const DARKEST = 0.8;

const SHADER = `
  @group(0) @binding(0) var<storage> heat: array<f32>;
  override side: u32;

  // One triangle covers the canvas.
  @vertex fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(array(vec2f(-1, -1), vec2f(3, -1), vec2f(-1, 3))[index], 0, 1);
  }

  @fragment fn pixel(@builtin(position) place: vec4f) -> @location(0) vec4f {
    return vec4f(0, 0, 0, ${DARKEST} * (1 - heat[u32(place.y) * side + u32(place.x)]));
  }`;

/**
 * Draws straight from the model's buffer.
 * @param {HTMLCanvasElement} canvas
 * @param {GPUDevice} device
 * @returns {(heat: Heat) => void}
 */
function onGpu(canvas, device) {
  const context = /** @type {GPUCanvasContext} */ (canvas.getContext('webgpu'));
  const format = navigator.gpu.getPreferredCanvasFormat();
  context.configure({ device, format, alphaMode: 'premultiplied' });
  const module = device.createShaderModule({ code: SHADER });
  const fragment = { module, targets: [{ format }], constants: { side: canvas.width } };
  const pipeline = device.createRenderPipeline({ layout: 'auto', vertex: { module }, fragment });

  return (heat) => {
    const entries = [{ binding: 0, resource: { buffer: /** @type {GPUBuffer} */ (heat.buffer) } }];
    const view = context.getCurrentTexture().createView();
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: 'clear', storeOp: 'store' }] });
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.draw(3);
    pass.end();
    device.queue.submit([encoder.finish()]);
  };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @returns {(heat: Heat) => Promise<void>}
 */
function onCpu(canvas) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  const image = context.createImageData(canvas.width, canvas.height);
  return async (heat) => {
    (await heat.read()).forEach((warmth, pixel) => (image.data[4 * pixel + 3] = 255 * DARKEST * (1 - warmth)));
    context.putImageData(image, 0, 0);
  };
}

/**
 * @param {HTMLCanvasElement} canvas with a pixel for each element of the map
 * @param {GPUDevice | undefined} device the model's, if it is on WebGPU
 */
export const shader = (canvas, device) => (device ? onGpu(canvas, device) : onCpu(canvas));
