// The side panel: all that is known about a step, a stub, a group or the whole model.

/** @import { Choice, Item, Problem, Step, Stub, Totals, Tree } from './types.js' */

import { html } from './dom.js';
import { pathTo, stepsIn, whereIs } from './item.js';
import { counted, isPort, labelOf, scaled, timeText, typeText } from './words.js';

/** How many entries a list shows at first, and how many more each time that it is asked. */
const [FIRST_ENTRIES, MORE_ENTRIES] = [8, 500];

/**
 * @param {string} title
 * @param {HTMLElement[]} rows
 */
function section(title, rows) {
  return rows.length ? [html('section', {}, html('h3', {}, title), ...rows)] : [];
}

/**
 * Lets a long name wrap after its slashes.
 * @param {string} name
 */
function breakable(name) {
  return name.split(/(?<=.\/)/).flatMap((part) => [part, html('wbr', {})]);
}

/** @param {[string, string]} pair */
function row([name, value]) {
  return html('div', { class: 'row' }, html('span', {}, name), html('span', {}, ...breakable(value)));
}

/**
 * A step in a list: its operator and group, and below them its name.
 * @param {Item} item
 */
export function entryFor(item) {
  const { op = '', name = '' } = item.step ?? {};
  return [html('strong', {}, op), html('span', {}, whereIs(item)), html('small', {}, ...breakable(name))];
}

/**
 * The first elements of a list, and a button for the rest.
 * @template T
 * @param {T[]} all
 * @param {(each: T) => HTMLElement} show
 * @returns {HTMLElement[]}
 */
function unfolding(all, show, count = FIRST_ENTRIES) {
  if (all.length <= count + 1) return all.map(show);
  const rest = all.slice(count);
  const text = rest.length > MORE_ENTRIES + 1 ? `${MORE_ENTRIES} of ${rest.length}` : rest.length;
  const more = html('button', { class: 'link more' }, `Show ${text} more`);
  more.addEventListener('click', () => {
    const added = unfolding(rest, show, MORE_ENTRIES);
    more.replaceWith(...added);
    (added[0].querySelector('button') ?? added[0]).focus({ preventScroll: true });
  });
  return [...all.slice(0, count).map(show), more];
}

/** @param {Item[]} items */
function links(items, count = FIRST_ENTRIES) {
  const link = (/** @type {Item} */ item) =>
    html('button', { class: 'link entry', 'data-goto': item.id }, ...entryFor(item));
  return html('div', { class: 'links' }, ...unfolding(items, link, count));
}

/**
 * @param {string} label
 * @param {number} index
 * @param {Item[]} otherEnds
 * @param {Tree} tree
 */
function tensorCard(label, index, otherEnds, { picture }, count = FIRST_ENTRIES) {
  const tensor = picture.tensors[index];
  const { name, weight } = tensor;
  const card = html(
    'div',
    { class: 'card' },
    row([label, typeText(tensor)]),
    html('div', { class: 'muted' }, ...breakable(name)),
  );
  if (!weight) {
    card.append(links(otherEnds, count));
    return card;
  }
  const about = [scaled(weight.bytes, 'B'), weight.range, weight.recipe && `made by ${weight.recipe}`];
  card.append(html('div', { class: 'muted' }, about.filter(Boolean).join(' · ')));
  if (weight.values.length) card.append(html('code', {}, weight.values.join(', ') + (weight.more ? ', …' : '')));
  return card;
}

/**
 * @param {Problem} problem
 * @param {HTMLElement[]} more
 */
function problemCard({ subject, message, help }, ...more) {
  const advice = help ? [html('div', { class: 'muted' }, `Help: ${help}`)] : [];
  return html(
    'div',
    { class: 'card problem' },
    html('strong', {}, subject),
    html('div', {}, message),
    ...advice,
    ...more,
  );
}

/**
 * A share of the model's compute is unknown as soon as any step's compute is.
 * @param {Item} item
 * @param {Item} root
 */
function costs(item, root) {
  const { flops, uncosted, bytes, ms } = item.totals;
  const share = (/** @type {keyof Totals} */ key) => {
    const percent = (100 * item.totals[key]) / root.totals[key];
    return item === root ? '' : ` (${percent < 0.1 ? '<0.1' : percent.toFixed(1)}%)`;
  };
  const known = flops && scaled(flops, 'FLOP') + (root.totals.uncosted ? ' (share unknown)' : share('flops'));
  const timing = item.step?.timing;
  const rows = Object.entries({
    Time: timing || ms ? `${timing?.isShared ? 'about ' : ''}${timeText(ms)}${ms ? share('ms') : ''}` : '',
    Kernel: timing?.kernels.join(', '),
    Compute: uncosted ? 'unknown' : known,
    'Not costed': uncosted && !item.step && counted(uncosted, 'node'),
    'The rest': uncosted && flops && scaled(flops, 'FLOP'),
    Weights: bytes && scaled(bytes, 'B') + share('bytes'),
  });
  return section('Cost', rows.flatMap(([name, text]) => (text ? [row([name, text])] : [])));
}

/**
 * @param {Item} item
 * @param {Step} step
 * @param {Tree} tree
 */
function aboutStep(item, step, tree) {
  const { picture, producers, consumers, root } = tree;
  const input = (/** @type {[string, number]} */ [name, index]) =>
    tensorCard(name, index, [producers.get(index) ?? []].flat(), tree);
  const output = (/** @type {number} */ index) => tensorCard('result', index, consumers.get(index) ?? [], tree);
  const unchecked = html('p', { class: 'muted' }, 'Not checked, since it depends on a blocked node.');
  const { placement } = step;
  const title = placement && html('strong', {}, picture.backends[placement.backend]);
  const backend = title && [title, html('p', {}, placement.reason)];
  return [
    html('h2', {}, step.op),
    html('p', { class: 'muted' }, step.origin ? '' : step.name),
    ...(step.problem === undefined ? [] : [problemCard(picture.problems[step.problem])]),
    ...(step.role === 'unchecked' && step.problem === undefined ? [unchecked] : []),
    ...section('Origin', step.origin ? [row(['Operator', step.origin]), row(['Node', step.name])] : []),
    ...section('Fused or folded into it', unfolding(step.absorbed ?? [], row)),
    ...section('Back end', backend ?? []),
    ...costs(item, root),
    ...section('Options', step.options.map(row)),
    ...section('Inputs', unfolding(step.inputs, input)),
    ...section('Outputs', unfolding(step.outputs, output)),
  ];
}

/**
 * Which steps each back end runs, and why.
 * @param {Item[]} leaves
 * @param {string[]} backends
 */
function placements(leaves, backends) {
  return backends.flatMap((name, backend) => {
    const placed = leaves.filter(({ step }) => step?.placement?.backend === backend);
    const explained = placed.filter(({ step }) => step?.placement?.reason);
    const reasons = [...Map.groupBy(explained, ({ step }) => step?.placement?.reason ?? '')];
    const cards = unfolding(reasons, ([reason, items]) => html('div', { class: 'card' }, reason, links(items)));
    return placed.length ? [row([name, counted(placed.length, 'node')]), ...cards] : [];
  });
}

/** @param {Step[]} steps */
function operatorBars(steps) {
  const operators = steps.filter((step) => !isPort(step));
  const byOperator = [...Map.groupBy(operators, (step) => step.op)].sort(([, a], [, b]) => b.length - a.length);
  return byOperator.map(([op, { length }]) => {
    const bar = row([op, length.toLocaleString('en')]);
    bar.classList.add('bar');
    bar.style.setProperty('--share', `${(100 * length) / byOperator[0][1].length}%`);
    return bar;
  });
}

/**
 * @param {Item} group
 * @param {Tree} tree
 */
function aboutGroup(group, { picture, root, items }) {
  const inside = new Set(stepsIn(group));
  const leaves = items.filter(({ step }) => step && inside.has(step));
  const blocked = Map.groupBy(leaves, ({ step }) => step?.problem);
  const problems = picture.problems.flatMap((problem, index) =>
    group === root || blocked.has(index) ? [problemCard(problem, links(blocked.get(index) ?? []))] : [],
  );
  const advice = problems.length && picture.advice ? [html('p', {}, `Help: ${picture.advice}`)] : [];
  return [
    html('h2', {}, ...breakable(group === root ? picture.title : group.label)),
    html('p', { class: 'muted' }, counted(inside.size, 'node')),
    ...section('Blockers', [...problems, ...advice]),
    ...costs(group, root),
    ...section('Model', group === root ? picture.facts.map(row) : []),
    ...section('Back ends', placements(leaves, picture.backends)),
    ...section('Operators', operatorBars([...inside])),
  ];
}

/**
 * @param {Stub} stub
 * @param {Tree} tree
 */
function aboutStub({ isIncoming, ends }, tree) {
  // One tensor's readers should not push the other tensors out of sight.
  const count = Math.max(1, Math.floor(FIRST_ENTRIES / ends.size));
  const cards = unfolding([...ends], ([tensor, items]) => tensorCard('tensor', tensor, items, tree, count));
  return [html('h2', {}, counted(ends.size, 'tensor')), ...section(isIncoming ? 'From' : 'To', cards)];
}

/**
 * @param {Choice} choice
 * @param {Item | undefined} group The one around it.
 * @param {Tree} tree
 */
export function describe(choice, group, tree) {
  const crumb = (/** @type {Item} */ item) =>
    html('button', { class: 'link', 'data-goto': item.id }, labelOf(item) || tree.picture.title);
  const crumbs = html('nav', { 'aria-label': 'Scope' }, ...(group ? pathTo(group) : []).map(crumb));
  if ('ends' in choice) return [crumbs, ...aboutStub(choice, tree)];
  return [crumbs, ...(choice.step ? aboutStep(choice, choice.step, tree) : aboutGroup(choice, tree))];
}
