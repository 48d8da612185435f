// Step times, and memory over time.

// A chart with a vertical axis from 0 to `top`. `plot` is given its area and returns its shapes.
// The pointer and the arrow keys pick among `count` items: `place` puts each from 0 to 1 across
// the area, and `describe` gives its tip.
function addChart(root, {label, height, top, units, plot, count, place, describe}) {
  const chart = svg('svg', {class: 'chart', tabindex: 0, role: 'img', 'aria-label': label});
  const cursor = svg('line', {class: 'cursor', visibility: 'hidden'});
  const area = {left: 58, top: 18, bottom: height - 22, width: 0,
    x: share => area.left + share * area.width,
    y: value => area.bottom - (area.bottom - area.top) * value / (top || 1),
    label: (share, text) =>
      svg('text', {x: area.x(share), y: height - 5, 'text-anchor': 'middle'}, text)};
  let picked = -1;

  function pick(index, pointerY) {
    picked = clamp(index, 0, count - 1);
    const x = area.x(place(picked)), box = chart.getBoundingClientRect();
    fill(cursor, {x1: x, x2: x, y1: area.top, y2: area.bottom, visibility: 'visible'});
    showTip(box.left + x, pointerY ?? box.top, ...describe(picked));
  }

  function pickNearest(event) {
    const x = event.clientX - chart.getBoundingClientRect().left;
    const distance = index => Math.abs(area.x(place(index)) - x);
    let nearest = 0;
    for (let i = 1; i < count; i++) if (distance(i) < distance(nearest)) nearest = i;
    pick(nearest, event.clientY);
  }

  function leave() {
    cursor.setAttribute('visibility', 'hidden');
    hideTip();
  }

  if (count) {
    fill(chart, {onpointermove: pickNearest, onpointerleave: leave, onblur: leave});
    onKeys(chart, {ArrowLeft: () => pick(picked - 1), ArrowRight: () => pick(picked + 1),
      Home: () => pick(0), End: () => pick(count)});
  }
  root.append(chart);
  drawToFit(root, () => {
    area.width = Math.max(root.clientWidth - area.left - 12, 1);
    chart.setAttribute('viewBox', `0 0 ${area.x(1) + 12} ${height}`);
    const grid = ticks(0, top, 5, units).flatMap(([value, text]) => [
      svg('line', {class: 'grid', x1: area.x(0), x2: area.x(1), y1: area.y(value), y2: area.y(value)}),
      svg('text', {x: area.left - 8, y: area.y(value) + 4, 'text-anchor': 'end'}, text)]);
    chart.replaceChildren(...grid, ...plot(area), cursor);
  });
}

views.steps = (root, {points: lists, median, slowAbove}) => {
  const WIDEST_BAR = 56;
  const points = lists.map(([first, last, mean, min, max, forward, backward]) =>
    ({first, last, mean, min, max, forward, backward}));
  const hasPasses = points.some(point => point.forward || point.backward);
  const place = index => (index + 0.5) / points.length;

  function bar(area, point, index) {
    const pitch = area.width / points.length, middle = area.x(place(index));
    const width = pitch < 4 ? pitch + 0.3 : Math.min(pitch * 0.75, WIDEST_BAR);
    const part = (from, to, colour) => svg('rect', {x: middle - width / 2, width, y: area.y(to),
      height: area.y(from) - area.y(to), style: {fill: `var(--${colour})`}});
    // Passes on several threads can add up to more than the step.
    const forward = Math.min(point.forward, point.mean);
    const passes = Math.min(point.forward + point.backward, point.mean);
    const shapes = point.mean > slowAbove ? [part(0, point.mean, 'slow')]
      : hasPasses ? [part(0, forward, 'series'), part(forward, passes, 'series-2'),
        part(passes, point.mean, 'series-rest')]
      : [part(0, point.mean, 'series')];
    if (point.max > point.mean)
      shapes.push(svg('line', {class: point.max > slowAbove ? 'reach slow' : 'reach',
        x1: middle, x2: middle, y1: area.y(point.mean), y2: area.y(point.max)}));
    return shapes;
  }

  function plot(area) {
    const labelWidth = 30 + 7 * String(points.at(-1).first).length;
    const rough = points.length * labelWidth / area.width;
    const every = [1, 2, 5, 10, 20, 50, 100].find(step => step >= rough) ?? 250;
    return [
      ...points.flatMap((point, i) => bar(area, point, i)),
      ...points.flatMap((point, i) => i % every ? [] : area.label(place(i), `${point.first}`)),
      svg('line', {class: 'median', x1: area.x(0), x2: area.x(1), y1: area.y(median), y2: area.y(median)}),
    ];
  }

  function describe(index) {
    const {first, last, mean, min, max, forward, backward} = points[index];
    return [first === last ? `Step ${first}` : `Steps ${first} to ${last}`,
      min === max ? format.ns(mean)
        : `mean ${format.ns(mean)}, from ${format.ns(min)} to ${format.ns(max)}`,
      hasPasses && `forward ${format.ns(forward)}, backward ${format.ns(backward)}`];
  }

  const top = Math.max(...points.map(point => point.max));
  addChart(root, {label: `Step times. The median is ${format.ns(median)}.`, height: 220, top,
    units: UNITS.ns, plot, count: points.length, place, describe});
  const colours = hasPasses
    ? [['series', 'forward'], ['series-2', 'backward'], ['series-rest', 'outside layers']]
    : [['series', 'step']];
  if (top > slowAbove) colours.push(['slow', 'unusually slow']);
  root.append(html('div', {class: 'tools'},
    `The dashed line is the median, ${format.ns(median)}.`, legend(colours)));
};

views.memory = (root, {duration, devices}) => {
  const hasHosts = devices.some(device => device.host !== devices[0].host);
  const share = time => clamp(time / (duration || 1), 0, 1);

  // A point is a slice of time: when it was highest, that height, and where it was left.
  function plot(area, {points, peak, peakTime}) {
    const x = time => area.x(share(time)).toFixed(1), y = bytes => area.y(Math.max(bytes, 0)).toFixed(1);
    const start = `M${x(points[0]?.[0] ?? 0)} ${y(0)}`;
    const outline = start +
      points.map(([time, most, last]) => `H${x(time)}V${y(most)}V${y(last)}`).join('') + `H${x(duration)}`;
    const isLate = share(peakTime) > 0.5;
    return [
      svg('path', {class: 'area', d: `${outline}V${y(0)}Z`}),
      svg('path', {class: 'line', d: outline}),
      svg('circle', {class: 'peak', cx: x(peakTime), cy: y(peak), r: 3.5}),
      svg('text', {x: x(peakTime), dx: isLate ? -7 : 7, y: area.y(peak) - 5,
        'text-anchor': isLate ? 'end' : 'start'}, `peak ${format.bytes(peak)}`),
      ...ticks(0, duration, area.width / 90, UNITS.ns).map(([time, text]) => area.label(share(time), text)),
    ];
  }

  function holderTable(title, holders, peak) {
    const line = (name, bytes) => html('tr', {}, name,
      html('td', {}, format.bytes(bytes)), html('td', {}, format.share(bytes, peak)));
    const rest = holders.reduce((bytes, holder) => bytes - holder[2], peak);
    return html('table', {},
      html('thead', {}, html('tr', {}, [`At the peak, by ${title}`, 'Size', 'Share']
        .map(text => html('th', {scope: 'col'}, text)))),
      html('tbody', {},
        holders.map(([name, pass, bytes]) =>
          line(html('td', {title: name}, html('bdi', {class: 'name'}, name), aside(pass)), bytes)),
        rest > 0 && line(html('td', {}, 'the rest'), rest)));
  }

  for (const device of devices) {
    const {name, host, points, peak, holders} = device;
    const part = root.appendChild(html('div', {class: 'device'},
      html('h3', {}, html('bdi', {}, name), hasHosts && aside(host))));
    addChart(part, {
      label: `Memory on ${name}. The peak is ${format.bytes(peak)}.`,
      height: devices.length > 2 ? 140 : 200, top: peak, units: UNITS.bytes,
      plot: area => plot(area, device), count: points.length, place: i => share(points[i][0]),
      describe: i => [format.bytes(points[i][1]), `at ${format.ns(points[i][0])}`],
    });
    part.append(html('div', {class: 'holders'},
      Object.entries(holders).map(([title, list]) => holderTable(title, list, peak))));
  }
};
