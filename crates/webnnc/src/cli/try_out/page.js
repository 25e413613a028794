// The page of `webnnc try`: runs the module on each back end, judges the outputs, and sums that up for a report.
import { compare, describeNextToken, elementsOf } from './judge.js';

/** @import { Comparison, Limit, Tensor } from './judge.js' */
/** @typedef {{ name: string, dataType: string, shape: number[], file: string }} Port */
/** @typedef {Port & { limit: Limit, predictsTokens: boolean }} Output */
/** @typedef {{ module: string, dims: Record<string, number>, inputs: Port[], outputs: Output[] }} Exercise */
/** @typedef {{ name: string, title: string, isInModule: boolean }} Card */
/** @typedef {Comparison & { name: string, result: Tensor, nextToken?: string }} Finding */

/**
 * `steps` is the model cut at each rounding, if it has any.
 * @type {{ version: string, isServed: boolean, model: string, folder: string, command: string | null,
 *   weights: string, notes: string[], hasData: boolean, seed: number | null, saving: string | null,
 *   backends: Card[], whole: Exercise, steps: Exercise | null, greatestSpread: number }}
 */
const plan = await (await fetch('plan.json')).json();

/** Later runs are timed until there are this many, or they have taken this long. */
const MOST_RUNS = 20;
const MOST_MS = 2000;
const SHOWN_ELEMENTS = 4;

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * @param {string} tag
 * @param {(Node | string)[]} children
 */
function element(tag, children, className = '') {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/**
 * Float16 goes in as its bits, since some browsers have no array for it.
 * @param {string} dataType
 */
function arrayName(dataType) {
  const name = { bool: 'uint8', float16: 'uint16' }[dataType] ?? dataType;
  return `${name.endsWith('int64') ? 'Big' : ''}${name[0].toUpperCase()}${name.slice(1)}Array`;
}

/** @param {number} ms */
const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 2 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

function snippet() {
  const quoted = (/** @type {string} */ text) => `'${JSON.stringify(text).slice(1, -1).replaceAll("'", "\\'")}'`;
  const key = (/** @type {string} */ name) => (/^[a-z$][\w$]*$/i.test(name) ? name : `[${quoted(name)}]`);
  const dims = Object.entries(plan.whole.dims).map(([name, size]) => `${key(name)}: ${size}`).join(', ');
  const input = (/** @type {Port} */ { name, dataType, shape }) => {
    const data = `new ${arrayName(dataType)}(${shape.reduce((count, size) => count * size, 1)})`;
    return `  ${key(name)}: { data: ${data}, shape: [${shape.join(', ')}] },`;
  };
  return [
    `import { load } from ${quoted(`./${plan.folder}/model.js`)};`,
    '',
    `const model = await load(${dims && `{ dims: { ${dims} } }`});`,
    'const outputs = await model.run({',
    ...plan.whole.inputs.map(input),
    '});',
    `console.log(outputs[${quoted(plan.whole.outputs[0].name)}].data);`,
  ].join('\n');
}

function describeHost() {
  const threads = crossOriginIsolated ? 'isolated, so WebAssembly can use threads' : 'not isolated, so no threads';
  const context = isSecureContext ? '' : ' It is not on HTTPS, so it gets neither WebGPU nor WebNN.';
  return `${navigator.hardwareConcurrency} cores. The page is ${threads}.${context}`;
}

function describe() {
  document.title = `${plan.model} · webnnc try`;
  const sizes = Object.entries(plan.whole.dims).map(([name, size]) => `${name} = ${size}`).join(', ');
  const reference = plan.hasData ? 'the given inputs' : 'seeded inputs';
  const judge = plan.hasData ? 'the given outputs' : "webnnc's evaluator";
  find('#model').textContent = plan.model;
  find('#about').textContent =
    `${plan.weights} of weights. Run on ${reference}${sizes && ` (${sizes})`}, and checked against ${judge}.`;
  find('#host').textContent = describeHost();
  find('#notes').append(...plan.notes.map((note) => element('p', [`Note: ${note}`])));
  for (const { name, title } of plan.backends) {
    const heading = element('h2', [`${title} `, element('span', ['Waiting'], 'verdict')]);
    find('#backends').append(Object.assign(element('section', [heading]), { id: name }));
  }
  if (plan.command) find('#command').textContent = plan.command;
  else find('#command').parentElement?.remove();
  find('#script').textContent = snippet();
  for (const button of document.querySelectorAll('button')) {
    button.onblur = () => (button.textContent = 'Copy');
    button.onclick = async () => {
      const text = /** @type {Node} */ (button.previousSibling);
      // Without HTTPS there is no clipboard, and the user copies what is selected.
      if (!navigator.clipboard) return getSelection()?.selectAllChildren(text);
      await navigator.clipboard.writeText(text.textContent ?? '');
      button.textContent = 'Copied';
    };
  }
}

/**
 * @param {Port} port
 * @returns {Promise<Tensor>}
 */
async function download({ dataType, shape, file }) {
  const response = await fetch(file);
  if (!response.ok) throw new Error(`Cannot load ${file}: the server answered ${response.status}`);
  return { data: new (Reflect.get(globalThis, arrayName(dataType)))(await response.arrayBuffer()), dataType, shape };
}

/** @param {() => Promise<unknown>} run */
async function medianTime(run) {
  const started = performance.now();
  const times = [];
  while (times.length < MOST_RUNS && performance.now() - started < MOST_MS) {
    const before = performance.now();
    await run();
    times.push(performance.now() - before);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

/**
 * @param {string} backend
 * @param {Exercise} exercise
 */
async function measure(backend, exercise) {
  const { load } = await import(new URL(exercise.module, import.meta.url).href);
  const feeds = Object.fromEntries(await Promise.all(exercise.inputs.map(async (port) => {
    const { data, shape } = await download(port);
    return [port.name, { data, shape }];
  })));
  const started = performance.now();
  const model = await load({ backend, dims: exercise.dims, seed: plan.seed ?? undefined });
  try {
    const loaded = performance.now();
    const results = await model.run(feeds);
    const first = performance.now();
    const later = exercise === plan.whole ? await medianTime(() => model.run(feeds)) : NaN;
    return {
      findings: await Promise.all(exercise.outputs.map((output) => judge(output, results[output.name]))),
      times: Object.entries({ Load: loaded - started, 'First run': first - loaded, 'Later runs': later }),
      facts: factsOf(model),
    };
  } finally {
    model.dispose();
  }
}

/** @param {{ backend: string, threads?: number, threadsReason?: string, gpuDevice?: GPUDevice }} model */
function factsOf({ backend, threads, threadsReason, gpuDevice }) {
  return [
    gpuDevice && describeAdapter(gpuDevice.adapterInfo),
    threads && `Threads: ${threads}.${threadsReason ? ` ${threadsReason}.` : ''}`,
    backend === 'mixed' && 'The steps that it cannot express ran on WebAssembly.',
  ].filter((fact) => typeof fact === 'string');
}

/**
 * @param {Output} output
 * @param {Tensor} result
 * @returns {Promise<Finding>}
 */
async function judge(output, result) {
  const expected = await download(output);
  const comparison = compare(result, expected, output.limit);
  const isComparable = output.predictsTokens && !Number.isNaN(comparison.maxError);
  const nextToken = isComparable ? describeNextToken(result, expected) : undefined;
  return { ...comparison, name: output.name, result, nextToken };
}

/** @param {Finding} finding */
const agrees = ({ mismatch }) => !mismatch;

/**
 * Whether outputs are far apart only because one rounding has fallen the other way, and that has spread.
 * @param {string} backend
 * @param {Finding[]} findings
 */
async function agreesByStep(backend, findings) {
  const isNear = findings.every(({ relativeError }) => relativeError <= plan.greatestSpread);
  return Boolean(plan.steps && isNear && (await measure(backend, plan.steps)).findings.every(agrees));
}

/** @param {Finding} finding With a lossy option, a finite error is what was asked for. */
function verdictOf({ mismatch, maxError }) {
  if (!mismatch) return 'ok';
  return plan.saving && Number.isFinite(maxError) ? 'lossy' : 'wrong';
}

/** @param {Finding} finding */
function errorsOf(finding) {
  const { maxError, relativeError, mismatch, nextToken } = finding;
  const figure = (/** @type {number} */ error) => (Number.isFinite(error) ? error.toExponential(1) : 'not finite');
  const errors = `max error ${figure(maxError)}, relative error ${figure(relativeError)}`;
  return [plan.saving, errors, nextToken, verdictOf(finding) === 'wrong' && mismatch].filter(Boolean).join('; ');
}

/** @param {Finding} finding */
function outputRow(finding) {
  const { dataType, shape } = finding.result;
  const data = elementsOf(finding.result);
  const shown = Array.from({ length: Math.min(data.length, SHOWN_ELEMENTS) }, (_, index) => data[index]);
  const values = shown.map((value) => (dataType.startsWith('float') ? Number(value).toPrecision(4) : value));
  return element('p', [
    element('b', [finding.name]),
    ` ${dataType}[${shape.join(', ')}]\n${values.join(', ')}${data.length > shown.length ? ', …' : ''}\n`,
    element('span', [errorsOf(finding)], verdictOf(finding) === 'wrong' ? 'mismatch' : ''),
  ]);
}

/** @param {GPUAdapterInfo} adapter */
function describeAdapter({ vendor, architecture, description, isFallbackAdapter }) {
  const name = description || `${vendor} ${architecture}`.trim() || 'unnamed';
  return `Adapter: ${name}.${isFallbackAdapter ? " It is software, so these are no GPU's times." : ''}`;
}

/**
 * How to tell whether this browser has a back end, and what to say if not.
 * @type {Record<string, { isHere(): Promise<unknown>, advice: string } | undefined>}
 */
const PROBES = {
  webnn: {
    isHere: async () => navigator.ml?.createContext().then((context) => (context.destroy(), true), () => false),
    advice: 'In Chrome or Edge, turn on WebNN at chrome://flags. A visitor without it gets WebAssembly.',
  },
  webgpu: {
    isHere: async () => navigator.gpu?.requestAdapter(),
    advice: 'This browser offers no WebGPU adapter. A visitor without one gets WebAssembly.',
  },
  wasm: { isHere: async () => globalThis.WebAssembly, advice: 'WebAssembly is turned off in this browser.' },
};

/** The worst comes first. */
const OUTCOMES = {
  wrong: { state: 'differs', verdict: '✗ Outputs differ' },
  lossy: { state: 'lossy', verdict: '≈ Lossy, as asked' },
  ok: { state: 'agrees', verdict: '✓ Outputs agree' },
};

/**
 * @typedef {{ state: string, verdict: string, facts?: string[], times?: [string, number][],
 *   findings?: Finding[] }} Outcome
 */

/**
 * @param {string} backend
 * @returns {Promise<Outcome>}
 */
async function runOn(backend) {
  const { findings, times, facts } = await measure(backend, plan.whole);
  if (!findings.every(agrees) && (await agreesByStep(backend, findings))) {
    findings.forEach((finding) => delete finding.mismatch);
    facts.push('Its roundings spread on these inputs, so each step was judged on the same operands.');
  }
  for (const finding of plan.isServed ? findings : []) {
    const said = { backend, name: finding.name, verdict: verdictOf(finding), errors: errorsOf(finding) };
    await fetch('verdict', { method: 'POST', body: JSON.stringify(said) }).catch(() => {});
  }
  const verdicts = /** @type {string[]} */ (findings.map(verdictOf));
  const [worst, outcome] = Object.entries(OUTCOMES).find(([word]) => verdicts.includes(word)) ?? ['ok', OUTCOMES.ok];
  if (worst === 'wrong' && !plan.saving) facts.push(`"webnnc verify --backend ${backend}" finds the faulty node.`);
  return { ...outcome, facts, times, findings };
}

/**
 * @param {Card} card
 * @returns {Promise<Outcome>}
 */
async function outcomeOf({ name, isInModule }) {
  if (!isInModule) return { state: 'missing', verdict: 'Not in this module' };
  const probe = PROBES[name];
  if (probe && !(await probe.isHere())) {
    return { state: 'missing', verdict: 'Not in this browser', facts: [probe.advice] };
  }
  find(`#${name} .verdict`).textContent = 'Running…';
  return runOn(name).catch((error) => ({ state: 'failed', verdict: '✗ Failed', facts: [String(error)] }));
}

/**
 * @param {Card} card
 * @param {Outcome} outcome
 */
function show({ name }, { state, verdict, facts = [], times = [], findings = [] }) {
  const timing = (/** @type {[string, number]} */ [step, time]) =>
    element('div', [element('dt', [step]), element('dd', [duration(time)])]);
  const card = find(`#${name}`);
  card.dataset.state = state;
  find(`#${name} .verdict`).textContent = verdict;
  if (times.length) card.append(element('dl', times.map(timing)), element('div', findings.map(outputRow), 'outputs'));
  card.append(...facts.map((fact) => element('p', [fact])));
}

/**
 * @param {Card} card
 * @param {Outcome} outcome
 */
function reportLines({ title }, { state, verdict, facts = [], times = [], findings = [] }) {
  const [worst] = findings.toSorted((a, b) => Number(agrees(a)) - Number(agrees(b)) || b.maxError - a.maxError);
  const timings = times.map(([step, time]) => `${step}: ${duration(time)}`).join(', ');
  const details = [...(state === 'missing' ? [] : facts), timings, worst && `${worst.name}: ${errorsOf(worst)}`];
  return [`${title}: ${verdict}`, ...details.filter(Boolean).map((line) => `  ${line}`)];
}

describe();
const about = find('#about').textContent;
const report = [`webnnc ${plan.version}, ${plan.model}`, about, navigator.userAgent, describeHost()];
// One after the other, so that none slows another down. The report grows, in case a later one ends the tab.
for (const card of plan.backends) {
  const outcome = await outcomeOf(card);
  show(card, outcome);
  report.push(...reportLines(card, outcome));
  find('#report').textContent = report.join('\n');
}
document.body.dataset.state = 'done';
