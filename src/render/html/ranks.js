// The heat map of ranks against steps.

views.ranks = (root, {hasSteps, first, last, columnWidth, period, rows: lists}) => {
  const LEFT = 120, WIDEST_CELL = 64, SHADES = [0.25, 0.5, 0.75, 1];
  const range = (from, to) => from === to ? `${from}` : `${from}–${to}`;
  const rows = lists.map(([low, high, straggles, cells]) =>
    ({title: `${low === high ? 'Rank' : 'Ranks'} ${range(low, high)}`, straggles, cells}));
  const columns = rows[0].cells.length, pitch = clamp(Math.floor(420 / rows.length), 7, 26);
  const bottom = pitch * rows.length, height = bottom + 22;
  const startOf = column => first + column * columnWidth;

  // One stall must not wash out the rest, and the noise of a balanced job must stay pale.
  const worst = rows.flatMap(row => row.cells).sort((a, b) => b - a);
  const full = Math.max(worst[Math.min(Math.floor(columns / 10), 2)], period / 2, 1);
  const shade = ns => Math.min(ns / full, 1);

  const chart = svg('svg', {class: 'chart heat', tabindex: 0, role: 'img',
    'aria-label': `How late each rank was, by ${hasSteps ? 'step' : 'time'}`});
  const cursor = svg('rect', {class: 'cursor', visibility: 'hidden', height: pitch});
  let width = 1, picked = {row: 0, column: -1};

  function columnTitle(column) {
    const from = startOf(column), to = Math.min(from + columnWidth - 1, last);
    return hasSteps ? `${from === to ? 'step' : 'steps'} ${range(from, to)}`
      : `${format.ns(from)} to ${format.ns(to)}`;
  }

  function pick(wantedRow, wantedColumn) {
    const row = clamp(wantedRow, 0, rows.length - 1), column = clamp(wantedColumn, 0, columns - 1);
    const x = LEFT + column * width, y = row * pitch, box = chart.getBoundingClientRect();
    const late = rows[row].cells[column];
    picked = {row, column};
    fill(cursor, {x, y, width, visibility: 'visible'});
    showTip(box.left + x + width / 2, box.top + y + pitch / 2,
      `${rows[row].title}, ${columnTitle(column)}`, late ? `${format.ns(late)} late` : 'Not late');
  }

  function leave() {
    cursor.setAttribute('visibility', 'hidden');
    hideTip();
  }

  function drawRow(row, index) {
    const y = index * pitch, gap = width < 6 || pitch < 10 ? 0 : 1;
    const every = Math.ceil(14 / pitch);
    const isCrowded = rows.slice(Math.max(index - every + 1, 0), index + every)
      .some(other => other.straggles);
    const isNamed = row.straggles ? every === 1 || !rows[index - 1]?.straggles
      : every === 1 || index % every === 0 && !isCrowded;
    return [
      svg('rect', {class: 'row', x: LEFT, y, width: width * columns - gap, height: pitch - 1}),
      isNamed && svg('text', {class: row.straggles ? 'straggler' : '', x: LEFT - 8,
        y: y + pitch / 2 + 3, 'text-anchor': 'end'}, row.title),
      ...row.cells.map((late, column) => shade(late) > 0.01 && svg('rect', {class: 'cell', y,
        x: LEFT + column * width, width: width - gap, height: pitch - 1, opacity: shade(late)}))];
  }

  function drawAxis() {
    const every = Math.ceil((hasSteps ? 14 + 8 * `${last}`.length : 70) / width);
    return rows[0].cells.map((_, column) => column % every === 0 &&
      svg('text', {x: LEFT + (column + 0.5) * width, y: height - 5, 'text-anchor': 'middle'},
        hasSteps ? `${startOf(column)}` : format.ns(startOf(column))));
  }

  fill(chart, {onpointerleave: leave, onblur: leave, onpointermove(event) {
    const box = chart.getBoundingClientRect();
    pick(Math.floor((event.clientY - box.top) / pitch),
      Math.floor((event.clientX - box.left - LEFT) / width));
  }});
  const move = (down, right) => () => pick(picked.row + down, picked.column + right);
  onKeys(chart, {ArrowLeft: move(0, -1), ArrowRight: move(0, 1), ArrowUp: move(-1, 0),
    ArrowDown: move(1, 0), Home: move(0, -columns), End: move(0, columns)});

  const key = SHADES.map(share => html('span', {},
    fill(swatch('slow'), {style: {opacity: share}}),
    `${format.ns(Math.round(full * share))}${share === 1 ? ' or more' : ''}`));
  root.append(html('div', {class: 'tools'}, html('div', {class: 'legend'}, key)), chart);
  drawToFit(root, () => {
    width = clamp((root.clientWidth - LEFT - 12) / columns, 0.5, WIDEST_CELL);
    chart.setAttribute('viewBox', `0 0 ${root.clientWidth} ${height}`);
    const corner = svg('text', {x: LEFT - 28, y: height - 5, 'text-anchor': 'end'},
      hasSteps ? 'Step' : 'Time');
    chart.replaceChildren(
      ...[...rows.flatMap(drawRow), corner, ...drawAxis(), cursor].filter(shape => shape));
  });
};
