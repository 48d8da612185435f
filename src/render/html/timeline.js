// The timeline: a canvas for each track, all showing one range of time.

// Puts each span in the first row that is free, which for nested spans is their depth.
function spansInRows(numbers, maxRows) {
  const rows = [];
  let start = 0, tooDeep = 0;
  for (let i = 0; i < numbers.length; i += 3) {
    start += numbers[i];
    const isUnfinished = numbers[i + 1] < 0;
    const length = isUnfinished ? -1 - numbers[i + 1] : numbers[i + 1];
    const span = {start, end: start + length, isUnfinished, name: nameAt(numbers[i + 2])};
    const row = rows.find(spans => spans.at(-1).end <= start);
    if (row) row.push(span);
    else if (rows.length < maxRows) rows.push([span]);
    else tooDeep++;
  }
  return {rows, tooDeep};
}

views.timeline = (root, {duration, firstTime, lastTime, lacksSpans, tracks}) => {
  const MAX_ROWS = 16, ROW_HEIGHT = 17, STRIP_HEIGHT = lacksSpans ? 26 : 10, AXIS_HEIGHT = 22;
  const NARROWEST_NAMED = 36, SHORTEST_RANGE = 20;
  const extent = lastTime - firstTime;
  let from = 0, to = duration, dragStart = null, isDue = false;

  const axis = html('canvas', {class: 'axis', 'aria-hidden': true});
  const brush = html('div', {class: 'brush', hidden: ''});
  const status = html('span', {role: 'status'});
  const area = html('div', {class: 'tracks', tabindex: 0, role: 'group',
    'aria-label': 'Timeline. Plus and minus zoom, the arrow keys pan, and 0 resets.'}, brush);
  for (const track of tracks) {
    Object.assign(track, spansInRows(track.spans, MAX_ROWS));
    track.stripHeight = track.busy ? STRIP_HEIGHT + 2 : 0;
    track.canvas = html('canvas', {onpointermove: event => describe(track, event)});
    fill(area, {}, [
      track.process && html('h3', {}, html('bdi', {}, track.process)),
      html('div', {class: 'track'},
        html('div', {title: track.name}, html('bdi', {}, track.name),
          track.busy > 0 && aside(`${format.share(Math.min(track.busy, extent), extent)} busy`)),
        track.canvas)]);
  }

  // ---- Drawing ----

  function prepare(canvas, height) {
    canvas.style.height = `${height}px`;
    const width = axis.clientWidth, scale = Math.min(devicePixelRatio, 2);
    canvas.width = width * scale;
    canvas.height = height * scale;
    const context = canvas.getContext('2d');
    context.scale(scale, scale);
    context.font = `11px ${getComputedStyle(root).fontFamily}`;
    return {context, width, x: time => (time - from) / (to - from) * width};
  }

  function drawAxis(colours) {
    const {context, width, x} = prepare(axis, AXIS_HEIGHT);
    context.fillStyle = colours.soft;
    context.fillRect(0, AXIS_HEIGHT - 1, width, 1);
    const labelWidth = 80 + 7 * Math.log10(to / (to - from));
    for (const [time, text] of ticks(from, to, width / labelWidth, UNITS.ns)) {
      context.fillRect(Math.round(x(time)), AXIS_HEIGHT - 8, 1, 8);
      if (x(time) + context.measureText(text).width + 4 < width)
        context.fillText(text, x(time) + 4, AXIS_HEIGHT - 7);
    }
  }

  function drawStrip(track, {context, width, x}, colours) {
    context.fillStyle = colours.wash;
    context.fillRect(0, 0, width, STRIP_HEIGHT);
    context.beginPath();
    [...track.activity].forEach((letter, i) => {
      const height = STRIP_HEIGHT * (letter.charCodeAt(0) - 97) / 25;
      const left = Math.max(x(track.firstSlice + i * track.slice), 0);
      const right = Math.min(x(track.firstSlice + (i + 1) * track.slice), width);
      if (height && right > left)
        context.rect(left, STRIP_HEIGHT, right - left, -Math.max(height, 1));
    });
    context.fillStyle = colours.series;
    context.fill();
  }

  function drawName(context, text, left, width, top) {
    if (width < NARROWEST_NAMED) return;
    const room = width - 6, fitting = Math.floor(text.length * room / context.measureText(text).width);
    context.fillText(fitting < text.length ? `${text.slice(0, Math.max(fitting - 2, 1))}…` : text, left + 3, top + 12, room);
  }

  function drawRow(row, top, {context, width, x}, colours) {
    let painted = -1;
    for (const span of row) {
      if (span.end < from) continue;
      if (span.start > to) break;
      const left = Math.max(x(span.start), 0), length = Math.min(x(span.end), width) - left;
      if (left + length < painted) continue; // within a pixel that has its colour
      painted = left + Math.max(length, 1);
      context.fillStyle = colours[span.name.kind];
      context.fillRect(left, top, length > 3 ? length - 1 : Math.max(length, 1), ROW_HEIGHT - 1);
      if (span.isUnfinished) {
        context.fillStyle = colours.slow;
        context.fillRect(left, top + ROW_HEIGHT - 3, Math.max(length, 1), 2);
      }
      context.fillStyle = colours.ink;
      drawName(context, span.name.label, left, length, top);
    }
  }

  function draw() {
    isDue = false;
    const style = getComputedStyle(root);
    const colours = Object.fromEntries(['ink', 'soft', 'wash', 'series', 'slow', ...Object.keys(KIND_TITLES)]
      .map(key => [key, style.getPropertyValue(`--${key}`)]));
    drawAxis(colours);
    for (const track of tracks) {
      const surface = prepare(track.canvas, track.stripHeight + track.rows.length * ROW_HEIGHT);
      if (track.busy) drawStrip(track, surface, colours);
      track.rows.forEach((row, i) => drawRow(row, track.stripHeight + i * ROW_HEIGHT, surface, colours));
    }
  }

  // ---- Zooming ----

  function show(start, length) {
    // Far from 0, a number cannot tell neighbouring nanoseconds apart.
    length = clamp(length, Math.min(Math.max(SHORTEST_RANGE, duration / 1e12), duration), duration);
    from = clamp(start, 0, duration - length);
    to = from + length;
    status.textContent = `${format.ns(length)}, from ${format.ns(from)}`;
    hideTip();
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  const zoom = (factor, about = (from + to) / 2) =>
    show(about - (about - from) * factor, (to - from) * factor);
  const pan = share => show(from + (to - from) * share, to - from);
  const reset = () => show(firstTime, extent);

  function timeAt(clientX) {
    const {left, width} = axis.getBoundingClientRect();
    return from + clamp((clientX - left) / width, 0, 1) * (to - from);
  }

  function describe(track, event) {
    const row = track.rows[Math.floor((event.offsetY - track.stripHeight) / ROW_HEIGHT)];
    const time = timeAt(event.clientX), pixel = (to - from) / axis.clientWidth;
    const near = slack => row?.find(({start, end}) => start - slack <= time && time <= end + slack);
    const span = dragStart === null && (near(0) ?? near(2 * pixel));
    if (!span) return hideTip();
    showTip(event.clientX, event.clientY, span.name.text, span.name.category,
      `${span.isUnfinished ? 'unfinished after ' : ''}${format.ns(span.end - span.start)}, ` +
      `from ${format.ns(span.start)}`);
  }

  function endDrag() {
    dragStart = null;
    brush.hidden = true;
  }

  fill(area, {
    onpointerdown: event => { if (!event.button) dragStart = event.clientX; },
    onpointerleave: hideTip,
    ondblclick: reset,
  });
  addEventListener('pointermove', ({clientX}) => {
    if (dragStart === null) return;
    const {left, right} = axis.getBoundingClientRect();
    const [a, b] = [dragStart, clientX].map(x => clamp(x, left, right));
    brush.hidden = false;
    brush.style.left = `${Math.min(a, b) - area.getBoundingClientRect().left}px`;
    brush.style.width = `${Math.abs(a - b)}px`;
  });
  addEventListener('pointerup', ({clientX}) => {
    if (dragStart === null) return;
    const [a, b] = [dragStart, clientX].map(timeAt);
    if (Math.abs(clientX - dragStart) > 4 && a !== b) show(Math.min(a, b), Math.abs(a - b));
    endDrag();
  });
  addEventListener('pointercancel', endDrag);

  // A plain turn of the wheel is left to scroll the page. A pinch comes with Ctrl.
  area.addEventListener('wheel', event => {
    if (event.ctrlKey || event.metaKey) zoom(2 ** clamp(event.deltaY / 100, -1, 1), timeAt(event.clientX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX / axis.clientWidth);
    else return;
    event.preventDefault();
  }, {passive: false});

  const zoomIn = () => zoom(0.5), zoomOut = () => zoom(2);
  const earlier = () => pan(-0.25), later = () => pan(0.25);
  onKeys(area, {'+': zoomIn, '=': zoomIn, w: zoomIn, '-': zoomOut, s: zoomOut, 0: reset, Escape: reset,
    ArrowLeft: earlier, a: earlier, ArrowRight: later, d: later});

  const kinds = new Set(tracks.flatMap(track => track.rows.flat().map(span => span.name.kind)));
  const tooDeep = tracks.reduce((count, track) => count + track.tooDeep, 0);
  fill(root, {}, [
    html('div', {class: 'tools'},
      [['+', 'Zoom in', zoomIn], ['−', 'Zoom out', zoomOut], ['←', 'Earlier', earlier], ['→', 'Later', later]]
        .map(([text, title, action]) => button(text, action, {title, 'aria-label': title})),
      button('Reset', reset), status, kindLegend(kinds)),
    html('div', {class: 'ruler'}, axis), area,
    tooDeep && html('p', {class: 'note'},
      `A track shows ${MAX_ROWS} levels, which leaves out ${format.counted(tooDeep, 'span')}.`)]);
  reset();
  drawToFit(root, draw);
};
