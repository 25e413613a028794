// What the scripts share.

/** The back end and the device that `load` asks for, and the URL of the second site. */
export const setting = { backend: 'auto', site: '', gpuDevice: undefined };

/** What to undo after the current check. */
const undoing = [];

export async function load(name, options) {
  const { backend, gpuDevice } = setting;
  const model = await (await import(`./${name}/model.js`)).load({ backend, gpuDevice, ...options });
  undoing.push(() => model.dispose());
  return model;
}

let plans = 0;

/** A new address for `lookup` on the second site, where each file's requests get these answers in turn. */
export const failing = (plan) => `${setting.site}${plans++}:${plan}/lookup`;

/** Sets a property to what `make` gives for its old value, until the check ends. */
export function replace(owner, name, make) {
  const old = Object.getOwnPropertyDescriptor(owner, name);
  Object.defineProperty(owner, name, { value: make(owner[name]), configurable: true, writable: true });
  undoing.push(() => (old ? Object.defineProperty(owner, name, old) : delete owner[name]));
}

/** A list that gets the receiver and the arguments of each call of a method. */
export function spy(owner, name) {
  const calls = [];
  replace(owner, name, (method) => function (...given) {
    calls.push({ receiver: this, given });
    return method.apply(this, given);
  });
  return calls;
}

/** Counts the requests for files whose names match. */
export function requests(pattern) {
  const calls = spy(globalThis, 'fetch');
  return () => calls.filter(({ given }) => pattern.test(given[0])).length;
}

const text = (value) => JSON.stringify(value, (_, each) =>
  typeof each === 'bigint' ? `${each}n` : ArrayBuffer.isView(each) ? [...each] : each);

export function same(actual, expected) {
  if (text(actual) !== text(expected)) throw new Error(`${text(actual)} is not ${text(expected)}`);
}

export function mentions(message, ...phrases) {
  const missing = phrases.find((phrase) => !`${message}`.includes(phrase));
  if (missing) throw new Error(`"${missing}" is not in: ${message}`);
}

/** `work` is a promise, or a function that may throw. */
export async function fails(work, ...phrases) {
  const outcome = Promise.resolve().then(() => (typeof work === 'function' ? work() : work));
  mentions(await outcome.then(() => 'it did not fail', String), ...phrases);
}

export async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 5));
}

export const floats = (...values) => ({ data: Float32Array.from(values), shape: [values.length] });

/** Checks that `lookup` has its whole table. */
export async function looksUp(model) {
  const ids = Array.from({ length: 100 }, (_, id) => id);
  const { rows } = await model.run({ ids: { data: ids, shape: [100] } });
  same(rows.data.findIndex((value, at) => value !== at >> 6), -1);
  same(rows.shape, [100, 64]);
}

/** Checks a product that is large enough to be shared among threads. */
export async function multiplies(model) {
  const matrix = (element) => ({ data: new Float32Array(128 * 128).map((_, at) => element(at)), shape: [128, 128] });
  const { y } = await model.run({ a: matrix((at) => at >> 7), b: matrix((at) => at & 127) });
  same(y.data.findIndex((value, at) => value !== 128 * (at >> 7) * (at & 127)), -1);
}

/** Checks that a signal ends a run of `spinner` that would take hours, and one that waits behind it. */
export async function stopsARunawayLoop(model) {
  const spin = async (trips, signal) => (await model.run({ trips: [trips], step: floats(1) }, { signal })).y.data;
  same(await spin(3), [3]);
  const stop = new AbortController();
  const runaway = spin(2 ** 31 - 2, stop.signal);
  await fails(spin(1, AbortSignal.timeout(60)), 'TimeoutError');
  const later = spin(4);
  stop.abort(new Error('enough'));
  await fails(runaway, 'enough');
  same(await later, [7]);
}

/** Runs every check, and describes those that fail. */
export async function failures(scripts, site) {
  const found = [];
  globalThis.addEventListener?.('unhandledrejection', ({ reason }) => found.push(`Unhandled: ${reason}`));
  for (const [script, backend] of scripts) {
    Object.assign(setting, { backend, site });
    for (const [name, check] of Object.entries(await import(`./${script}.js`))) {
      let timer;
      const hang = new Promise((_, reject) => (timer = setTimeout(() => reject(new Error('it hangs')), 60_000)));
      await Promise.race([check(), hang]).catch((error) => {
        found.push(`${script}.${name} on ${backend}: ${error}\n${error.stack}`);
      });
      clearTimeout(timer);
      undoing.splice(0).reverse().forEach((undo) => undo());
    }
  }
  return found;
}
