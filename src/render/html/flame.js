// The flame graph, growing downwards. Frames are buttons, and the arrow keys move among them.

views.flame = (root, data) => {
  const ROW_HEIGHT = 22, NARROWEST = 2, NARROWEST_NAMED = 28;
  const nodes = [], roots = [];
  for (const [parentAt, name, total, self, count] of data.nodes) { // widest first
    const parent = nodes[parentAt];
    const node = {parent, total, self, count, children: [], depth: parent ? parent.depth + 1 : 0,
      name: parent ? nameAt(name) : makeName([name, '', 'step'])};
    node.root = parent?.root ?? node;
    (parent?.children ?? roots).push(node);
    nodes.push(node);
  }
  let zoomed = roots[0], current = zoomed, frames = new Map();

  const graph = html('div', {class: 'flame', role: 'group', 'aria-label': 'Flame graph',
    onpointerleave: hideTip, onfocusout: hideTip});
  const choices = roots.map(node => button(node.name.text, () => zoomTo(node)));
  const reset = button('Reset zoom', () => zoomTo(zoomed.root));

  function describe(node, x, y) {
    showTip(x, y, node.name.text, node.name.category,
      `${format.ns(node.total)}, ${format.share(node.total, node.root.total)} of the whole`,
      node.parent && `${format.ns(node.self)} self, ${format.counted(node.count, 'call')}`);
  }

  function addFrame(node, left, width, pixels) {
    const frame = button(
      pixels >= NARROWEST_NAMED && html('bdi', {}, node.name.label),
      () => { zoomTo(node); moveTo(node); }, {
        tabindex: -1,
        class: node.depth < zoomed.depth ? 'above' : '',
        'aria-label': `${node.name.label}, ${format.ns(node.total)}`,
        style: {left: `${100 * left}%`, width: `${100 * width}%`,
          top: `${node.depth * ROW_HEIGHT}px`, background: `var(--${node.name.kind})`},
        onpointermove: event => describe(node, event.clientX, event.clientY),
        onfocus: () => {
          const box = frame.getBoundingClientRect();
          if (frame.matches(':focus-visible')) describe(node, box.left, box.bottom - 10);
        },
      });
    frames.set(node, frame);
  }

  function addTree(node, left, fullPixels) {
    const width = node.total / zoomed.total;
    if (width * fullPixels < NARROWEST) return;
    addFrame(node, left, width, width * fullPixels);
    for (const child of node.children) {
      addTree(child, left, fullPixels);
      left += child.total / zoomed.total;
    }
  }

  function draw() {
    const hadFocus = graph.contains(document.activeElement);
    frames = new Map();
    for (let node = zoomed.parent; node; node = node.parent) addFrame(node, 0, 1, Infinity);
    addTree(zoomed, 0, Math.max(graph.clientWidth, NARROWEST));
    graph.replaceChildren();
    let deepest = 0;
    for (const [node, frame] of frames) {
      graph.append(frame);
      deepest = Math.max(deepest, node.depth);
    }
    graph.style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
    if (!frames.has(current)) current = zoomed;
    frames.get(current).tabIndex = 0;
    if (hadFocus) frames.get(current).focus({preventScroll: true});
    reset.disabled = !zoomed.parent;
    choices.forEach((choice, i) => choice.setAttribute('aria-pressed', roots[i] === zoomed.root));
  }

  function zoomTo(node) {
    zoomed = node;
    draw();
  }

  function moveTo(node) {
    if (!frames.has(node)) return;
    frames.get(current).tabIndex = -1;
    current = node;
    frames.get(node).tabIndex = 0;
    frames.get(node).focus();
  }

  function moveAlong(step) {
    const row = [...frames.keys()].filter(node => node.depth === current.depth);
    moveTo(row[row.indexOf(current) + step]);
  }

  onKeys(graph, {
    ArrowUp: () => moveTo(current.parent),
    ArrowDown: () => moveTo(current.children.find(child => frames.has(child))),
    ArrowLeft: () => moveAlong(-1),
    ArrowRight: () => moveAlong(1),
    Escape: () => zoomTo(zoomed.root),
  });
  const kinds = new Set(nodes.filter(node => node.parent).map(node => node.name.kind));
  root.append(
    html('div', {class: 'tools'}, roots.length > 1 && choices, reset, kindLegend(kinds)), graph);
  drawToFit(graph, draw);
};
