// The page of `webnnc try`: runs the module on each back end, and has the command judge the outputs.

/** @typedef {{ name: string, dataType: string, shape: number[] }} Port */
/** @typedef {{ data: ArrayBufferView & ArrayLike<number | bigint>, dataType: string, shape: number[] }} Result */
/** @typedef {{ name: string, title: string, isInModule: boolean }} Card */
/**
 * @typedef {{ maxError: number | null, relativeError: number | null, mismatch: string | null,
 *   nextToken: string | null }} Comparison
 */

/**
 * @type {{ model: string, folder: string, command: string, weights: string, notes: string[], data: string | null,
 *   dims: Record<string, number>, inputs: Port[], outputs: Port[], backends: Card[], saving: string | null }}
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

/** @param {number} time */
const milliseconds = (time) => `${time < 100 ? time.toPrecision(2) : time.toFixed(0)} ms`;

function snippet() {
  const quoted = (/** @type {string} */ text) => `'${JSON.stringify(text).slice(1, -1).replaceAll("'", "\\'")}'`;
  const key = (/** @type {string} */ name) => (/^[a-z$][\w$]*$/i.test(name) ? name : `[${quoted(name)}]`);
  const dims = Object.entries(plan.dims).map(([name, size]) => `${key(name)}: ${size}`).join(', ');
  const input = (/** @type {Port} */ { name, dataType, shape }) => {
    const data = `new ${arrayName(dataType)}(${shape.reduce((count, size) => count * size, 1)})`;
    return `  ${key(name)}: { data: ${data}, shape: [${shape.join(', ')}] },`;
  };
  return [
    `import { load } from ${quoted(`./${plan.folder}/model.js`)};`,
    '',
    `const model = await load(${dims && `{ dims: { ${dims} } }`});`,
    'const outputs = await model.run({',
    ...plan.inputs.map(input),
    '});',
    `console.log(outputs[${quoted(plan.outputs[0].name)}].data);`,
  ].join('\n');
}

function describe() {
  document.title = `${plan.model} · webnnc try`;
  const sizes = Object.entries(plan.dims).map(([name, size]) => `${name} = ${size}`).join(', ');
  const reference = plan.data ? `the inputs in ${plan.data}` : 'seeded inputs';
  const judge = plan.data ? 'the outputs there' : "webnnc's evaluator";
  find('#model').textContent = plan.model;
  find('#about').textContent =
    `${plan.weights} of weights. Run on ${reference}${sizes && ` (${sizes})`}, and checked against ${judge}.`;
  find('#notes').append(...plan.notes.map((note) => element('p', [`Note: ${note}`])));
  for (const { name, title } of plan.backends) {
    const heading = element('h2', [`${title} `, element('span', ['Waiting'], 'verdict')]);
    find('#backends').append(Object.assign(element('section', [heading]), { id: name }));
  }
  find('#command').textContent = plan.command;
  find('#script').textContent = snippet();
  for (const button of document.querySelectorAll('button')) {
    button.onblur = () => (button.textContent = 'Copy');
    button.onclick = async () => {
      await navigator.clipboard.writeText(button.previousSibling?.textContent ?? '');
      button.textContent = 'Copied';
    };
  }
}

async function downloadFeeds() {
  const feeds = plan.inputs.map(async ({ name, dataType, shape }, index) => {
    const bytes = await (await fetch(`input/${index}`)).arrayBuffer();
    return [name, { data: new (Reflect.get(globalThis, arrayName(dataType)))(bytes), shape }];
  });
  return Object.fromEntries(await Promise.all(feeds));
}

/** @param {string} backend */
async function measure(backend) {
  const { load } = await import(new URL('module/model.js', import.meta.url).href);
  const feeds = await downloadFeeds();
  const started = performance.now();
  const model = await load({ backend, dims: plan.dims });
  try {
    const loaded = performance.now();
    /** @type {Record<string, Result>} */
    const results = await model.run(feeds);
    const first = performance.now();
    const later = [];
    while (later.length < MOST_RUNS && performance.now() - first < MOST_MS) {
      const before = performance.now();
      await model.run(feeds);
      later.push(performance.now() - before);
    }
    const median = later.sort((a, b) => a - b)[later.length >> 1];
    const times = { Load: loaded - started, 'First run': first - loaded, 'Later runs': median };
    return { results, times, isMixed: model.backend === 'mixed', adapter: model.gpuDevice?.adapterInfo };
  } finally {
    model.dispose();
  }
}

/**
 * @param {string} backend
 * @param {string} name
 * @param {Result} result
 * @returns {Promise<Comparison>}
 */
async function compare(backend, name, { data, dataType, shape }) {
  const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
  const body = new Blob([JSON.stringify({ backend, name, dataType, shape }), '\n', bytes]);
  const response = await fetch('upload', { method: 'POST', body });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * Whether an error is what a lossy option asks for.
 * @param {number | null} maxError which is null if it is not finite
 */
const isLoss = (maxError) => Boolean(plan.saving) && maxError !== null;

/**
 * @param {string} name
 * @param {Result} result
 * @param {Comparison} comparison
 */
function outputRow(name, { data, dataType, shape }, { maxError, relativeError, mismatch, nextToken }) {
  const shown = Array.from({ length: Math.min(data.length, SHOWN_ELEMENTS) }, (_, index) => data[index]);
  const values = shown.map((value) => (dataType.startsWith('float') ? Number(value).toPrecision(4) : value));
  const [max, relative] = [maxError, relativeError].map((error) => error?.toExponential(1) ?? 'not finite');
  return element('p', [
    element('b', [name]),
    ` ${dataType}[${shape.join(', ')}]\n${values.join(', ')}${data.length > shown.length ? ', …' : ''}`,
    `\n${plan.saving ? `${plan.saving}, ` : ''}max error ${max}, relative error ${relative}`,
    nextToken ? `\n${nextToken}` : '',
    element('span', mismatch && !isLoss(maxError) ? [`\n${mismatch}`] : [], 'mismatch'),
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

/** @param {Card} card */
async function tryBackend({ name: backend, title, isInModule }) {
  const card = find(`#${backend}`);
  const show = (/** @type {string} */ state, /** @type {string} */ verdict, /** @type {Node[]} */ ...details) => {
    card.dataset.state = state;
    find(`#${backend} .verdict`).textContent = verdict;
    card.append(...details);
  };
  if (!isInModule) return show('missing', 'Not in this module');
  const probe = PROBES[backend];
  if (probe && !(await probe.isHere())) return show('missing', 'Not in this browser', element('p', [probe.advice]));
  show('running', 'Running…');
  try {
    const { results, times, isMixed, adapter } = await measure(backend);
    const rows = element('div', [], 'outputs');
    const timings = element('dl', []);
    let agrees = true;
    let isLossy = true;
    for (const { name } of plan.outputs) {
      const comparison = await compare(backend, name, results[name]);
      agrees &&= !comparison.mismatch;
      isLossy &&= isLoss(comparison.maxError);
      rows.append(outputRow(name, results[name], comparison));
    }
    for (const [step, time] of Object.entries(times)) {
      timings.append(element('div', [element('dt', [step]), element('dd', [milliseconds(time)])]));
    }
    if (agrees) show('agrees', '✓ Outputs agree', timings, rows);
    else if (isLossy) show('lossy', '≈ Lossy, as asked', timings, rows);
    else show('differs', '✗ Outputs differ', timings, rows);
    if (adapter) card.append(element('p', [describeAdapter(adapter)]));
    if (isMixed) card.append(element('p', [`The steps that ${title} cannot express ran on WebAssembly.`]));
    const advice = `"webnnc verify --backend ${backend}" finds the node that goes wrong.`;
    if (!agrees && !plan.saving) card.append(element('p', [advice]));
  } catch (error) {
    show('failed', '✗ Failed', element('p', [String(error)]));
  }
}

describe();
// One after the other, so that none slows another down.
for (const card of plan.backends) await tryBackend(card);
