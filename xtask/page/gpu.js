// Counting what an engine asks of WebGPU.

/** @typedef {{ dispatches: number, readbacks: number, boundBytes: number }} Work */

const STORAGE_USAGE = 128;

/** @type {Work} */
const work = { dispatches: 0, readbacks: 0, boundBytes: 0 };
const held = { pipelines: 0, bytes: 0, mostBytes: 0 };
let adapter = '';
let isEmpty = false;

/** @typedef {(original: (...given: any[]) => any, given: any[], self: any) => unknown} Wrapper */

/** @type {(type: { prototype: any }, name: string, wrapper: Wrapper) => void} */
function wrap({ prototype }, name, wrapper) {
  const original = prototype[name];
  prototype[name] = function (/** @type {unknown[]} */ ...given) {
    return wrapper(original.bind(this), given, this);
  };
}

/** @type {(type: { prototype: any }, name: string, note: (result: any, given: any[], self: any) => void) => void} */
const after = (type, name, note) => wrap(type, name, (original, given, self) => {
  const result = original(...given);
  note(result, given, self);
  return result;
});

/**
 * The size of a bind group's storage buffers, each once.
 * @param {GPUBindGroupEntry[]} entries
 */
function storageBytes(entries) {
  const bindings = entries.map(({ resource }) => /** @type {GPUBufferBinding} */ (resource));
  const stored = bindings.filter(({ buffer }) => buffer?.usage & STORAGE_USAGE);
  const sizes = new Map(stored.map(({ buffer, size }) => [buffer, size ?? buffer.size]));
  return [...sizes.values()].reduce((sum, size) => sum + size, 0);
}

function countDispatches() {
  /** @type {WeakMap<object, number>} */
  const bytesOf = new WeakMap();
  /** @type {WeakSet<object>} Pipelines that only pick rows, and so read little of what they bind. */
  const pickers = new WeakSet();
  let picks = false;
  let bytes = 0;
  for (const name of ['createComputePipeline', 'createComputePipelineAsync']) {
    after(GPUDevice, name, async (pipeline, [{ label, compute }]) => {
      held.pipelines++;
      if (/gather|lookup/i.test(label ?? compute.module.label)) pickers.add(await pipeline);
    });
  }
  after(GPUDevice, 'createBindGroup', (group, [{ entries }]) => bytesOf.set(group, storageBytes(entries)));
  after(GPUComputePassEncoder, 'setPipeline', (_, [pipeline]) => (picks = pickers.has(pipeline)));
  after(GPUComputePassEncoder, 'setBindGroup', (_, [, group]) => (bytes = bytesOf.get(group) ?? 0));
  for (const name of ['dispatchWorkgroups', 'dispatchWorkgroupsIndirect']) {
    wrap(GPUComputePassEncoder, name, (original, given) => {
      work.dispatches++;
      work.boundBytes += picks ? 0 : bytes;
      return isEmpty && name === 'dispatchWorkgroups' ? original(0) : original(...given);
    });
  }
  // A copy costs a GPU as much as a small dispatch does.
  after(GPUCommandEncoder, 'copyBufferToBuffer', () => work.dispatches++);
  after(GPUBuffer, 'mapAsync', () => work.readbacks++);
}

function countMemory() {
  const live = new WeakSet();
  after(GPUDevice, 'createBuffer', (buffer) => {
    live.add(buffer);
    held.bytes += buffer.size;
    held.mostBytes = Math.max(held.mostBytes, held.bytes);
  });
  after(GPUBuffer, 'destroy', (_result, _given, buffer) => (held.bytes -= live.delete(buffer) ? buffer.size : 0));
}

/** Comes before an engine loads. */
export function watchGpu() {
  countDispatches();
  countMemory();
  after(GPUAdapter, 'requestDevice', (_result, _given, { info }) => {
    const name = info.description || `${info.vendor} ${info.architecture}`;
    adapter = info.isFallbackAdapter ? `${name}, in software` : name;
  });
}

/** From now on no dispatch has any workgroups. What is left is the time on an infinitely fast GPU. */
export function emptyDispatches() {
  isEmpty = true;
}

/** The work since the last call, and what has been made since the start. */
export function takeCounts() {
  const counts = { ...work, pipelines: held.pipelines, mostBytes: held.mostBytes, adapter };
  Object.assign(work, { dispatches: 0, readbacks: 0, boundBytes: 0 });
  return counts;
}
