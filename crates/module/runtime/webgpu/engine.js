// A model on WebGPU: its device, its state, and the results that the caller keeps there.
import { ARRAYS, byteLength, isSameShape } from '../arrays.js';
import { refusal, stateMismatch } from '../errors.js';
import { compileChecked } from './check.js';
import { COPY_SOURCE, Gpu, STORAGE } from './gpu.js';
import { GpuInstance } from './instance.js';

/** @typedef {{ allocation: Allocation, shape: number[] }} GpuResident */

/** @implements {Engine} */
export class WebgpuEngine {
  backend = /** @type {const} */ ('webgpu');
  /** @type {Gpu | undefined} */
  #gpu;
  /** @type {GpuInstance | undefined} */
  #instance;
  /** @type {import('./profiler.js').GpuProfiler | undefined} */
  #profiler;
  /** @type {import('./pictures.js').GpuPictures | undefined} */
  #pictures;
  /** @type {Map<string, GpuResident>} By the input that each feeds. */
  #state = new Map();
  /** @type {WeakMap<object, GpuResident | undefined>} By its `read`, which a copy shares. None once disposed. */
  #kept = new WeakMap();
  /** @type {Set<Promise<void>>} Those of kept results to other models. */
  #loans = new Set();
  #isDisposed = false;
  #setting;

  /** @param {EngineSetting<GpuProgram>} setting */
  constructor(setting) {
    this.#setting = setting;
  }

  get gpuDevice() {
    return this.#gpu?.device;
  }

  get instance() {
    return /** @type {GpuInstance} */ (this.#instance);
  }

  async connect() {
    const { options, program } = this.#setting;
    this.#gpu = await Gpu.open(options.gpuDevice, program.Profiler ? ['timestamp-query'] : []);
    this.#profiler = program.Profiler && new program.Profiler(this.#gpu.device);
    this.#pictures = program.pictures && new program.pictures.Pictures(this.#gpu, program.pictures.code);
  }

  /** @param {WeightSource} source */
  async load(source) {
    const { definition, options, program } = this.#setting;
    const gpu = /** @type {Gpu} */ (this.#gpu);
    await this.#instance?.dispose();
    this.#instance = new GpuInstance(program.model, gpu, options.seed);
    const checked = compileChecked(this.#instance, program, gpu);
    await this.#instance.load(source, definition.weightLengths, checked).finally(() => checked.catch(() => {}));
    if (this.#profiler) this.#instance.startProfiling(this.#profiler);
  }

  /** @type {NonNullable<Engine['holds']>} */
  holds(kept) {
    return this.#kept.has(kept.read);
  }

  /** @type {NonNullable<Engine['borrow']>} */
  borrow(inputs) {
    let giveBack = () => {};
    /** @type {Promise<void>} */
    const loan = new Promise((resolve) => (giveBack = resolve));
    const borrowed = inputs.map((feed) => {
      const { kept, ...rest } = feed;
      const buffer = kept && !this.holds(kept) && kept.lend?.(/** @type {GPUDevice} */ (this.gpuDevice), loan);
      return buffer ? { ...rest, buffer } : feed;
    });
    return { inputs: borrowed, giveBack };
  }

  /** @param {Picture} picture */
  takePicture(picture) {
    return this.#gpu?.isLost ? undefined : this.#pictures?.take(picture);
  }

  /** A run may wait for the GPU at any point, so each has the queue to itself. */
  isReady() {
    return false;
  }

  /**
   * @param {Feed} feed
   * @returns {GpuInput}
   */
  inputOf(feed) {
    const { name, dataType, shape, data, kept, buffer } = feed;
    if (data) return feed;
    if (buffer) return { dataType, shape, allocation: this.#adopt(feed, buffer) };
    const resident = kept ? this.#kept.get(kept.read) : this.#state.get(name);
    if (resident && isSameShape(resident.shape, shape)) return { dataType, shape, allocation: resident.allocation };
    if (kept) throw new TypeError('A kept tensor has been disposed, or given another shape');
    if (resident) throw stateMismatch(name, resident.shape, shape);
    return feed;
  }

  /**
   * @param {Feed} feed
   * @param {GPUBuffer} buffer
   */
  #adopt(feed, buffer) {
    const length = Math.ceil(byteLength(feed) / 4) * 4;
    const subject = `The buffer of the input "${feed.name}"`;
    if (!(buffer.usage & STORAGE)) throw new TypeError(`${subject} needs the usage STORAGE`);
    if (buffer.size < length) throw new RangeError(`${subject} has ${buffer.size} bytes, but needs ${length}`);
    return length ? this.instance.pool.borrow(buffer) : undefined;
  }

  /**
   * The run is done here. What starts it only takes its results, so one that fails or is aborted changes no state.
   * @type {Engine['prepare']}
   */
  async prepare({ inputs, carried, keep, signal }) {
    const { definition, program, backend } = this.#setting;
    const { schedule } = this.instance;
    const fedBy = (/** @type {string} */ name) => definition.state.find(({ output }) => output === name)?.input;
    const isRead = (/** @type {string} */ name) => !keep.includes(name) && fedBy(name) === undefined;
    const feedOf = (/** @type {string} */ name) => /** @type {Feed} */ (inputs.find((feed) => feed.name === name));
    const own = program.inputNames.map((name) => this.inputOf(feedOf(name)));
    const results = await this.instance.run({
      entries: carried ? [schedule.rest[carried.part]] : schedule.cases,
      inputs: [...own, ...(carried?.tensors ?? [])],
      inputNames: program.inputNames,
      outputs: program.outputs.map(([name, dataType]) => ({ dataType, isRead: isRead(name) })),
      signal,
    }).catch((error) => {
      // Sizes that a part does not suit may suit another case of the whole model.
      if (backend.split && error instanceof RangeError) throw refusal(error);
      throw error?.isFatal ? Object.assign(error, { losesState: this.#state.size > 0 }) : error;
    });
    await Promise.all(inputs.map((feed) => feed.afterUse?.()));

    return async () => Object.fromEntries(program.outputs.flatMap(([name, dataType], index) => {
      const { allocation, shape, bytes } = results[index];
      const fed = fedBy(name);
      if (isRead(name)) return [[name, { data: new ARRAYS[dataType](bytes), shape, dataType }]];
      this.instance.pool.keep(allocation);
      const resident = { allocation, shape: [...shape] };
      if (fed === undefined) return [[name, /** @type {Results[string]} */ (this.#keptTensor(resident, dataType))]];
      this.#release(this.#state.get(fed));
      this.#state.set(fed, resident);
      return [];
    }));
  }

  /** @type {Engine['run']} */
  async run(run) {
    return (await this.prepare(run))();
  }

  /**
   * @param {GpuResident} resident
   * @param {DataType} dataType
   * @returns {KeptTensor}
   */
  #keptTensor(resident, dataType) {
    const { allocation, shape } = resident;
    let isDisposed = false;
    const live = () => {
      if (isDisposed) throw new TypeError('A kept tensor has been disposed');
      this.#gpu?.checkAlive();
      if (this.#isDisposed) throw new Error('The model has been disposed');
      return allocation;
    };
    const onePage = () => {
      const { pages } = this.instance.pool.use(live());
      if (pages.length > 1) throw new RangeError('This tensor is too large for one GPUBuffer here. Use read()');
      return pages[0].buffer;
    };
    const kept = {
      shape: [...shape],
      dataType,
      get buffer() {
        return onePage();
      },
      lend: (/** @type {GPUDevice} */ device, /** @type {Promise<void>} */ loan) => {
        const isGone = isDisposed || this.#isDisposed || this.#gpu?.isLost;
        if (isGone || device !== this.gpuDevice || allocation.block?.pages.length !== 1) return undefined;
        this.#loans.add(loan);
        loan.then(() => this.#loans.delete(loan));
        return onePage();
      },
      read: async () => new ARRAYS[dataType](await this.instance.read(live(), byteLength({ dataType, shape }))),
      dispose: () => {
        isDisposed = true;
        // A run that has been asked for may still read it.
        this.#setting.queue.inOrder(() => {
          const held = this.#kept.get(kept.read);
          if (this.#loans.size) Promise.all(this.#loans).then(() => this.#release(held));
          else this.#release(held);
          this.#kept.set(kept.read, undefined);
        });
      },
    };
    this.#kept.set(kept.read, resident);
    return kept;
  }

  /** @param {GpuResident | undefined} resident */
  #release(resident) {
    if (resident) this.instance.pool.free(resident.allocation);
  }

  /** @type {NonNullable<Engine['download']>} */
  download(inputs) {
    return Promise.all(inputs.map(async (feed) => {
      const { name, dataType, shape, kept, buffer } = feed;
      if (!buffer && !(kept && this.holds(kept))) return feed;
      if (buffer && !(buffer.usage & COPY_SOURCE)) {
        throw new TypeError(`WebAssembly must read the input "${name}", so its buffer needs the usage COPY_SRC`);
      }
      const { allocation } = this.inputOf(feed);
      const bytes = allocation ? await this.instance.read(allocation, byteLength(feed)) : new ArrayBuffer(0);
      return { name, dataType, shape, data: new ARRAYS[dataType](bytes) };
    }));
  }

  async resize() {
    this.reset();
  }

  reset() {
    this.#state.forEach((resident) => this.#release(resident));
    this.#state.clear();
  }

  profile() {
    return this.#profiler?.report(this.instance);
  }

  async dispose() {
    this.#isDisposed = true;
    await Promise.all(this.#loans);
    await this.#instance?.dispose();
    this.#pictures?.dispose();
    this.#gpu?.close();
  }
}
