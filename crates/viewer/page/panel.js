// The side panel: all that is known about a step, a group or the whole model.

/** @import { Item, Problem, Step, Tree } from './types.js' */

import { html } from './dom.js';
import { pathTo, stepsIn } from './tree.js';
import { counted, isPort, scaled, typeText } from './words.js';

/** How many links one list shows. */
const MOST_LINKS = 8;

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
 * @param {Item} item
 * @param {string} text
 */
function linkTo({ id }, text) {
  return html('button', { class: 'link', 'data-goto': id }, text);
}

/**
 * @param {Item[]} items
 * @param {(step: Step) => string} text
 */
function links(items, text) {
  const shown = items.slice(0, MOST_LINKS).flatMap((item) => (item.step ? [linkTo(item, text(item.step))] : []));
  return html(
    'div',
    { class: 'links' },
    ...shown,
    items.length > MOST_LINKS ? `and ${items.length - MOST_LINKS} more` : '',
  );
}

/**
 * @param {string} label
 * @param {number} index
 * @param {Item[]} otherEnds
 * @param {string} arrow
 * @param {Tree} tree
 */
function tensorCard(label, index, otherEnds, arrow, { picture }) {
  const tensor = picture.tensors[index];
  const { name, weight } = tensor;
  const card = html(
    'div',
    { class: 'card' },
    row([label, typeText(tensor)]),
    html('div', { class: 'muted' }, ...breakable(name)),
  );
  if (!weight) {
    card.append(links(otherEnds, (step) => `${arrow} ${step.op}`));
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
 * @param {Item} item
 * @param {Item} root
 */
function costs(item, root) {
  const cost = (/** @type {string} */ name, /** @type {'flops' | 'bytes'} */ key, /** @type {string} */ unit) => {
    const share = item === root ? '' : ` (${((100 * item[key]) / root[key]).toFixed(1)}%)`;
    return item[key] ? [row([name, scaled(item[key], unit) + share])] : [];
  };
  return section('Cost', [...cost('Compute', 'flops', 'FLOP'), ...cost('Weights', 'bytes', 'B')]);
}

/**
 * @param {Item} item
 * @param {Step} step
 * @param {Tree} tree
 */
function aboutStep(item, step, tree) {
  const { picture, producers, consumers, root } = tree;
  const input = (/** @type {[string, number]} */ [name, index]) =>
    tensorCard(name, index, [producers.get(index) ?? []].flat(), '←', tree);
  const output = (/** @type {number} */ index) => tensorCard('result', index, consumers.get(index) ?? [], '→', tree);
  const unchecked = html('p', { class: 'muted' }, 'Not checked, since it reads what a blocked node would give.');
  return [
    html('h2', {}, step.op),
    html('p', { class: 'muted' }, step.origin ? '' : step.name),
    ...(step.problem === undefined ? [] : [problemCard(picture.problems[step.problem])]),
    ...(step.role === 'unchecked' && step.problem === undefined ? [unchecked] : []),
    ...section('Origin', step.origin ? [row(['Operator', step.origin]), row(['Node', step.name])] : []),
    ...section('Options', step.options.map(row)),
    ...section('Inputs', step.inputs.map(input)),
    ...section('Outputs', step.outputs.map(output)),
    ...costs(item, root),
  ];
}

/**
 * @param {Item} group
 * @param {Tree} tree
 */
function aboutGroup(group, { picture, root, items }) {
  const steps = stepsIn(group);
  const blocked = Map.groupBy(
    items.filter((item) => item.step && item.problems && pathTo(item).includes(group)),
    (item) => item.step?.problem,
  );
  const problems = picture.problems.flatMap((problem, index) =>
    group === root || blocked.has(index)
      ? [
          problemCard(
            problem,
            links(blocked.get(index) ?? [], (step) => step.name),
          ),
        ]
      : [],
  );
  const byOperator = [
    ...Map.groupBy(
      steps.filter((step) => !isPort(step)),
      (step) => step.op,
    ),
  ].sort(([, a], [, b]) => b.length - a.length);
  const bars = byOperator.map(([op, { length }]) => {
    const bar = row([op, length.toLocaleString('en')]);
    bar.classList.add('bar');
    bar.style.setProperty('--share', `${(100 * length) / byOperator[0][1].length}%`);
    return bar;
  });
  return [
    html('h2', {}, group === root ? picture.title : group.label),
    html('p', { class: 'muted' }, counted(steps.length, 'node')),
    ...section('Blockers', problems),
    ...section('Model', group === root ? picture.facts.map(row) : []),
    ...costs(group, root),
    ...section('Operators', bars),
  ];
}

/**
 * @param {Item} item
 * @param {Tree} tree
 */
export function describe(item, tree) {
  const crumbs = pathTo(item)
    .slice(0, -1)
    .map((group) => linkTo(group, group.label || tree.picture.title));
  return [
    html('nav', { 'aria-label': 'Scope' }, ...crumbs),
    ...(item.step ? aboutStep(item, item.step, tree) : aboutGroup(item, tree)),
  ];
}
