// Recording dispatches, and submitting them before any submission could grow long enough to meet a watchdog.
import { COPY_TARGET, UNIFORM } from './gpu.js';
import { spansOf } from './pool.js';

/** Roughly the operations in one submission. The slowest GPUs take a tenth of a second for them. */
const SUBMISSION_COST = 2 ** 32;

/** What every device allows in one dispatch. */
const MOST_GROUPS = 65535;

/** Each dispatch has its own slots of one buffer for its arguments. Offsets go in steps of one slot. */
const SLOT_WORDS = 64;
const ARGUMENT_WORDS = 512 * SLOT_WORDS;

/** The first group, a zero and the count of index checks come before a dispatch's own arguments. */
const OWN_ARGUMENTS = 3;

export class Recorder {
  /** @type {GPUCommandEncoder | undefined} */
  #encoder;
  /** @type {GPUComputePassEncoder | undefined} */
  #pass;
  /** @type {GPUComputePipeline | undefined} The pass's. */
  #pipeline;
  #arguments = new Int32Array(ARGUMENT_WORDS);
  #offset = new Uint32Array(1);
  #filled = 0;
  #cost = 0;
  #device;
  #pool;
  #uniforms;
  /** @type {import('./profiler.js').GpuProfiler | undefined} */
  profiler;
  /** Whether much work has been submitted since this was cleared. */
  isFarAhead = false;

  /**
   * @param {GPUDevice} device
   * @param {import('./pool.js').Pool} pool
   */
  constructor(device, pool) {
    this.#device = device;
    this.#pool = pool;
    this.#uniforms = device.createBuffer({ size: 4 * ARGUMENT_WORDS, usage: UNIFORM | COPY_TARGET });
  }

  /** The encoder, outside any pass. */
  get encoder() {
    this.#pass?.end();
    this.#pass = undefined;
    this.#pipeline = undefined;
    return (this.#encoder ??= this.#device.createCommandEncoder());
  }

  /** @param {GpuDispatch} dispatch */
  dispatch({ kernel, groups, groupCost, tensors, sizes, checksSoFar }) {
    const words = Math.ceil((OWN_ARGUMENTS + sizes.length) / SLOT_WORDS) * SLOT_WORDS;
    const most = Math.min(Math.ceil(SUBMISSION_COST / groupCost), MOST_GROUPS);
    for (let first = 0; first < groups; first += most) {
      const count = Math.min(most, groups - first);
      const isLong = this.#cost > 0 && this.#cost + count * groupCost > SUBMISSION_COST;
      if (isLong || this.#filled + words > ARGUMENT_WORDS) this.endEpoch();
      this.isFarAhead ||= isLong;
      this.#cost += count * groupCost;

      const start = this.#filled;
      this.#filled += words;
      this.#arguments[start] = first;
      this.#arguments[start + 1] = 0;
      this.#arguments[start + 2] = checksSoFar;
      this.#arguments.set(sizes, start + OWN_ARGUMENTS);
      this.#offset[0] = 4 * start;

      const blocks = tensors.map((tensor) => this.#pool.use(tensor));
      const form = kernel.formFor(blocks);
      const pass = this.#passWith(/** @type {GPUComputePipeline} */ (form.pipeline));
      pass.setBindGroup(0, form.bindGroup(this.#uniforms, 4 * words, blocks), this.#offset, 0, 1);
      pass.dispatchWorkgroups(count);
    }
  }

  /** @param {GPUComputePipeline} pipeline */
  #passWith(pipeline) {
    // Only a whole pass can be timed.
    if (!this.#pass || this.profiler) this.#pass = this.encoder.beginComputePass(this.profiler?.nextPass());
    if (this.#pipeline !== pipeline) this.#pass.setPipeline(pipeline);
    this.#pipeline = pipeline;
    return this.#pass;
  }

  /**
   * Copies the start of one tensor to another.
   * @param {{ from: Allocation, to: Allocation, length: number }} copy
   */
  copy({ from, to, length }) {
    const target = this.#pool.use(to);
    for (const source of spansOf(this.#pool.use(from), 0, Math.ceil(length / 4) * 4)) {
      for (const { buffer, offset, length, at } of spansOf(target, source.at, source.length)) {
        this.encoder.copyBufferToBuffer(source.buffer, source.offset + at, buffer, offset, length);
      }
    }
  }

  submit() {
    if (this.#encoder) {
      const { queue } = this.#device;
      if (this.#filled) queue.writeBuffer(this.#uniforms, 0, this.#arguments, 0, this.#filled);
      queue.submit([this.encoder.finish()]);
      this.#encoder = undefined;
      this.#filled = 0;
      this.#cost = 0;
    }
    this.#pool.destroyDoomed();
  }

  /** A submission at a point that the sizes decide, and not the clock, so that like runs reuse the same blocks. */
  endEpoch() {
    this.submit();
    this.#pool.epoch++;
  }

  dispose() {
    this.#uniforms.destroy();
  }
}
