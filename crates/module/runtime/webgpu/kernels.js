// A kernel on a device: its pipeline, and the bind group of each set of blocks that it has been called on.
import { refusal, refusalTo } from '../errors.js';
import { bindingOf, withPages } from './paging.js';

const COMPUTE_STAGE = 4;

/** @typedef {{ group?: GPUBindGroup, next?: WeakMap<object, GroupTree> }} GroupTree */

export class GpuKernel {
  /** @type {GPUComputePipeline | undefined} */
  pipeline;
  /** @type {Promise<void> | undefined} */
  #compiled;
  /** @type {GroupTree} By the arguments' buffer, and then by each block in turn. */
  #groups = {};
  /** @type {Map<string, GpuKernel>} By the pages of each memory. */
  #pagedForms = new Map();
  #gpu;
  #source;
  #layout;

  /**
   * @param {import('./gpu.js').Gpu} gpu
   * @param {KernelSource} source
   * @param {number[]} [pages] of each memory
   */
  constructor(gpu, source, pages = []) {
    this.#gpu = gpu;
    this.#source = source;
    this.reportsFaults = source.bindings.endsWith('f');
    /** How many of a call's arguments are tensors. */
    this.tensorCount = source.bindings.length - Number(this.reportsFaults);

    /** @type {GPUBindGroupLayoutEntry[]} */
    const entries = [...source.bindings].flatMap((use, memory) =>
      Array.from({ length: pages[memory] ?? 1 }, (_, page) => ({
        binding: bindingOf(memory, page),
        visibility: COMPUTE_STAGE,
        buffer: { type: use === 'r' ? 'read-only-storage' : 'storage' },
      })));
    if (entries.length > gpu.device.limits.maxStorageBuffersPerShaderStage) {
      const need = `${entries.length} bindings of up to ${gpu.pageBytes / 2 ** 20} MiB`;
      throw refusal(new RangeError(`The tensors of a ${source.name} need ${need}, which is more than this GPU has`));
    }
    entries.push({ binding: 0, visibility: COMPUTE_STAGE, buffer: { type: 'uniform', hasDynamicOffset: true } });
    this.#layout = gpu.device.createBindGroupLayout({ entries });
  }

  /** @returns {GPUComputePipelineDescriptor} */
  #descriptor() {
    const { device } = this.#gpu;
    const { name: label, code } = this.#source;
    return {
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [this.#layout] }),
      compute: { module: device.createShaderModule({ label, code }), entryPoint: 'main' },
    };
  }

  compile() {
    return (this.#compiled ??= this.#gpu.device.createComputePipelineAsync(this.#descriptor()).then(
      (pipeline) => void (this.pipeline = pipeline),
      (cause) => Promise.reject(refusalTo(`compile the shader ${this.#source.name}`, cause)),
    ));
  }

  /**
   * The form of the kernel for some blocks. One for pages is made when it is first needed.
   * @param {GpuBlock[]} blocks
   */
  formFor(blocks) {
    if (blocks.every(({ pages }) => pages.length === 1)) return this;
    const counts = blocks.map(({ pages }) => pages.length);
    let form = this.#pagedForms.get(`${counts}`);
    if (!form) {
      const { pageBytes, device } = this.#gpu;
      const code = counts.reduce(
        (text, pages, memory) => (pages > 1 ? withPages(text, { memory, pages, pageBytes }) : text),
        this.#source.code,
      );
      form = new GpuKernel(this.#gpu, { ...this.#source, code }, counts);
      form.pipeline = device.createComputePipeline(form.#descriptor());
      this.#pagedForms.set(`${counts}`, form);
    }
    return form;
  }

  /**
   * @param {GPUBuffer} uniforms
   * @param {number} size of the arguments there
   * @param {GpuBlock[]} blocks
   */
  bindGroup(uniforms, size, blocks) {
    const tree = blocks.reduce(branchFor, branchFor(this.#groups, uniforms));
    return (tree.group ??= this.#gpu.device.createBindGroup({
      layout: this.#layout,
      entries: [
        { binding: 0, resource: { buffer: uniforms, size } },
        ...blocks.flatMap(({ pages }, memory) =>
          pages.map((resource, page) => ({ binding: bindingOf(memory, page), resource }))),
      ],
    }));
  }
}

/**
 * @param {GroupTree} tree
 * @param {object} key
 * @returns {GroupTree}
 */
function branchFor(tree, key) {
  const next = (tree.next ??= new WeakMap());
  const known = next.get(key);
  if (known) return known;
  const branch = {};
  next.set(key, branch);
  return branch;
}

/** The kernels of a model and of its check, which share those that have the same text. */
export class KernelCache {
  /** @type {Map<string, GpuKernel>} */
  #kernels = new Map();
  #gpu;
  #declarations;
  #features;
  /** Whether some kernel is not its baseline. */
  hasVariants = false;

  /**
   * @param {import('./gpu.js').Gpu} gpu
   * @param {string[]} declarations
   * @param {string[]} features that variants may use
   */
  constructor(gpu, declarations, features) {
    this.#features = features;
    this.#gpu = gpu;
    this.#declarations = declarations;
  }

  /** @param {KernelRow} row */
  get([name, bindings, shaders]) {
    const isPossible = (/** @type {ShaderRow} */ [needs]) => needs.every((need) => this.#features.includes(need));
    const [needs, numbers] = /** @type {ShaderRow} */ (shaders.find(isPossible));
    this.hasVariants ||= needs.length > 0;
    const code = numbers.map((number) => this.#declarations[number]).join('\n\n');
    const kernel = this.#kernels.get(code) ?? new GpuKernel(this.#gpu, { name, bindings, code });
    this.#kernels.set(code, kernel);
    return kernel;
  }
}
