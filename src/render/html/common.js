// What the views share. Text from a trace enters the document only as text nodes, never as markup.
'use strict';

// By the name in a section's data-view. Each is called with that element and the section's data.
const views = {};

// A label is for where there is no room for the category.
const makeName = ([text, category = '', kind = 'other']) => ({text: text || '""', category, kind,
  label: category === 'layer,backward' ? `${text} (backward)` : text});
const NAMES = JSON.parse(document.getElementById('names').textContent).map(makeName);
const nameAt = index => NAMES[index] ?? makeName(['(name left out)']);

const KIND_TITLES = {
  step: 'step', label: 'annotation', layer: 'layer', operator: 'operator',
  runtime: 'runtime call', device: 'GPU', other: 'other',
};

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// ---- Elements ----

// The page's policy forbids style attributes, so `style` is an object.
function fill(node, {style, ...attributes} = {}, children = []) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith('on')) node.addEventListener(key.slice(2), value);
    else node.setAttribute(key, value);
  }
  Object.assign(node.style, style);
  node.append(...children.flat().filter(child => child));
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const swatch = colour => html('span', {class: 'swatch', style: {background: `var(--${colour})`}});
const aside = text => text && html('bdi', {class: 'aside'}, text);
const button = (text, onclick, more) => html('button', {type: 'button', onclick, ...more}, text);

// From pairs of a colour and a title. One colour needs no key.
function legend(entries) {
  const shown = entries.length > 1 ? entries : [];
  return html('div', {class: 'legend'},
    shown.map(([colour, title]) => html('span', {}, swatch(colour), title)));
}

const kindLegend = kinds => legend(Object.entries(KIND_TITLES).filter(([kind]) => kinds.has(kind)));

// Calls `draw` now, and whenever the element's width or the colours change.
function drawToFit(element, draw) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (width === element.clientWidth) return;
    width = element.clientWidth;
    requestAnimationFrame(draw);
  }).observe(element);
  for (const query of ['(prefers-color-scheme: dark)', 'print'])
    matchMedia(query).addEventListener('change', draw);
  draw();
}

// `actions` is by the name of the key.
function onKeys(element, actions) {
  element.addEventListener('keydown', event => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

// ---- The tip ----

const tip = document.body.appendChild(html('div', {class: 'tip', role: 'status', hidden: ''}));

function showTip(x, y, title, ...lines) {
  tip.replaceChildren(html('strong', {}, html('bdi', {}, title)),
    ...lines.filter(line => line).map(line => html('div', {}, line)));
  tip.hidden = false;
  tip.style.left = '0';
  const {width, height} = tip.getBoundingClientRect();
  tip.style.left = `${clamp(x + 12, 4, document.documentElement.clientWidth - width - 4)}px`;
  tip.style.top = `${y + 16 + height > innerHeight ? y - height - 10 : y + 16}px`;
}

function hideTip() {
  tip.hidden = true;
}

addEventListener('scroll', hideTip, {passive: true});

// ---- Figures, as the command prints them ----

const UNITS = {
  ns: [['ns', 1], ['µs', 1e3], ['ms', 1e6], ['s', 1e9], ['min', 60e9], ['h', 3600e9]],
  bytes: ['B', 'kB', 'MB', 'GB', 'TB', 'PB', 'EB'].map((suffix, power) => [suffix, 1000 ** power]),
};

const unitFor = (value, units) =>
  units.find(([, size]) => Math.abs(value) / size < 999.5) ?? units.at(-1);

function scaled(value, units) {
  const [suffix, size] = unitFor(value, units), shown = Math.abs(value / size);
  const decimals = size === 1 || shown >= 99.95 ? 0 : shown >= 9.995 ? 1 : 2;
  return `${(value / size).toFixed(decimals)}\u00a0${suffix}`;
}

const format = {
  ns: value => scaled(value, UNITS.ns),
  bytes: value => scaled(value, UNITS.bytes),
  number: value =>
    Number.isInteger(value) && Math.abs(value) < 1e19 || Math.abs(value) >= 1e3 && Math.abs(value) < 1e15
      ? value.toLocaleString('en', {maximumFractionDigits: 1})
      : String(Number(value.toPrecision(5))),
  share: (part, whole) =>
    part && part / whole < 0.0005 ? '<0.1%' : `${(100 * part / (whole || 1)).toFixed(1)}%`,
  counted: (count, noun) => `${format.number(count)} ${noun}${count === 1 ? '' : 's'}`,
};

// At most about `count` round values in a range, as pairs of a value and its label.
function ticks(from, to, count, units) {
  const [suffix, size] = unitFor(to, units);
  const rough = Math.max((to - from) / Math.max(count, 1), 1) / size;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => power * factor >= rough * 0.999);
  const decimals = clamp(-Math.floor(Math.log10(step) + 1e-9), 0, 15);
  const first = Math.ceil(from / size / step);
  return Array.from({length: Math.ceil(count) + 2}, (_, i) => (first + i) * step)
    .filter(value => value * size <= to)
    .map(value => [value * size, value ? `${value.toFixed(decimals)}\u00a0${suffix}` : '0']);
}
