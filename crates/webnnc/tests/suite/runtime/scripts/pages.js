// WebAssembly in pages that restrict it, and its Workers.
import { fails, load, mentions, multiplies, replace, same, setting, spy, until } from './check.js';

async function inFrame(site, policy) {
  const src = `${site}frame.html#${encodeURIComponent(policy)}`;
  const frame = document.body.appendChild(Object.assign(document.createElement('iframe'), { src }));
  const { data } = await new Promise((resolve) => addEventListener('message', resolve, { once: true }));
  frame.remove();
  return { ...data, usesWorker: data.messages.includes('run'), usesHelper: data.messages.includes('help') };
}

const HOME = new URL('.', import.meta.url);
const POLICY = "script-src 'self' 'wasm-unsafe-eval'";

export async function usesOneWorkerWithoutIsolation() {
  const { error, isIsolated, usesWorker, usesHelper } = await inFrame(`${setting.site}:ok/`, POLICY);
  // Firefox isolates every frame of an isolated page.
  if (!navigator.userAgent.includes('Firefox')) same([isIsolated, usesHelper], [false, false]);
  same([error, usesWorker], [undefined, true]);
}

export async function runsInThePageWhereNoWorkerMayStart() {
  const { error, isIsolated, usesWorker } = await inFrame(HOME, `${POLICY}; worker-src 'none'`);
  same([error, isIsolated, usesWorker], [undefined, true, false]);
}

export async function runsInThePageFromAnotherOrigin() {
  const model = await (await import(`${setting.site}:ok/product/model.js`)).load({ backend: 'wasm' });
  await multiplies(model);
  model.dispose();
}

export async function saysWhatAPolicyLacks() {
  mentions((await inFrame(HOME, "script-src 'self'")).error, "add 'wasm-unsafe-eval'");
}

/** A model, and its Workers once all are at work. */
async function withWorkers(threads) {
  const messages = spy(Worker.prototype, 'postMessage');
  const model = await load('product', { threads });
  const workers = () => messages.filter(({ given }) => ['start', 'help'].includes(given[0][0]));
  await until(() => workers().length === threads);
  return [model, workers().map(({ receiver }) => receiver)];
}

export async function disposingEndsTheWorkers() {
  const [[model, workers], ended] = [await withWorkers(3), spy(Worker.prototype, 'terminate')];
  await multiplies(model);
  model.dispose();
  await until(() => workers.every((worker) => ended.some(({ receiver }) => receiver === worker)));
}

export async function aWorkersDeathRejectsTheRuns() {
  for (const victim of [0, 1]) {
    const [model, workers] = await withWorkers(2);
    const runs = [multiplies(model), multiplies(model)];
    const death = new ErrorEvent('error', { message: 'its cause', cancelable: true });
    const reachesThePage = workers[victim].dispatchEvent(death);
    same(reachesThePage, false);
    await Promise.all([...runs, multiplies(model)].map((run) => fails(run, 'Worker', 'died', 'its cause')));
  }
}

export async function doesWithoutAHelperThatCannotStart() {
  let count = 0;
  replace(globalThis, 'Worker', (Real) => function (url, options) {
    return new Real(count++ ? 'missing.js' : url, options);
  });
  const model = await load('product', { threads: 2 });
  await multiplies(model);
  await until(() => model.threads === 1);
  mentions(model.threadsReason, 'A helper did not start');
}

export async function usesOneWorkerWhereAnIsolatedPageCannotShareMemory() {
  replace(globalThis, 'SharedArrayBuffer', () => undefined);
  const messages = spy(Worker.prototype, 'postMessage');
  await multiplies(await load('product', { threads: 2 }));
  same([crossOriginIsolated, new Set(messages.map(({ receiver }) => receiver)).size], [true, 1]);
}

export async function runsInTheCallersWorker() {
  const worker = new Worker(new URL('own-worker.js', HOME), { type: 'module' });
  const { data } = await new Promise((resolve) => (worker.onmessage = resolve));
  worker.terminate();
  same(data, { usesWorker: true });
}
