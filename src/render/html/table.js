// A table that sorts and searches. A row is a name, then a figure for each column.

views.table = (root, {columns, rows, noun}) => {
  const FIRST_ROWS = 12;
  const names = rows.map(row => nameAt(row[0]));
  const hasCategories = names.some(name => name.category !== names[0].category);
  const shownColumns = columns.map(([title, unit], i) => ({title, unit, at: i + 1}))
    .filter(({at}) => at === 1 || rows.some(row => row[at]));
  const isStep = row => nameAt(row[0]).kind === 'step';
  let sortAt = 1, isAscending = false, showsAll = false;

  const search = html('input', {
    type: 'search', placeholder: `Search ${noun}s`, 'aria-label': `Search ${noun}s`, oninput: draw,
  });
  const status = html('span', {role: 'status'});
  const more = button('', () => { showsAll = !showsAll; draw(); });
  const headings = [{title: noun[0].toUpperCase() + noun.slice(1), at: 0}, ...shownColumns].map(
    ({title, at}) => ({at, cell: html('th', {scope: 'col'}, button(title, () => sortBy(at)))}));
  const headingCells = headings.map(({cell}) => cell);
  const hasMeter = columns[0][1] === 'ns';
  if (hasMeter) headingCells.splice(2, 0, html('th', {class: 'meter', 'aria-hidden': true}));
  const body = html('tbody');

  function sortBy(at) {
    isAscending = at === sortAt ? !isAscending : at === 0;
    sortAt = at;
    draw();
  }

  function compare(a, b) {
    if (isStep(a) !== isStep(b)) return isStep(a) - isStep(b);
    const order = sortAt ? a[sortAt] - b[sortAt]
      : nameAt(a[0]).text.localeCompare(nameAt(b[0]).text, 'en', {numeric: true});
    return isAscending ? order : -order;
  }

  function line(row, longest) {
    const {text, category, kind} = nameAt(row[0]);
    const cells = shownColumns.map(({unit, at}) => html('td', {}, format[unit](row[at])));
    if (hasMeter)
      cells.splice(1, 0, html('td', {class: 'meter', 'aria-hidden': true},
        !isStep(row) && html('div', {style: {width: `${100 * row[1] / longest}%`}})));
    return html('tr', {},
      html('td', {title: text}, hasCategories && swatch(kind), html('bdi', {class: 'name'}, text),
        hasCategories && aside(category)),
      cells);
  }

  function draw() {
    const words = search.value.toLowerCase().split(' ');
    const found = rows.filter((_, i) => {
      const haystack = `${names[i].text} ${names[i].category}`.toLowerCase();
      return words.every(word => haystack.includes(word));
    }).sort(compare);
    const shown = showsAll ? found : found.slice(0, FIRST_ROWS);
    const longest = Math.max(1, ...found.map(row => isStep(row) ? 0 : row[1]));
    body.replaceChildren(...shown.map(row => line(row, longest)));
    for (const {at, cell} of headings) {
      if (at === sortAt) cell.setAttribute('aria-sort', isAscending ? 'ascending' : 'descending');
      else cell.removeAttribute('aria-sort');
    }
    more.hidden = found.length <= FIRST_ROWS;
    more.textContent = showsAll ? 'Show fewer' : 'Show all';
    status.textContent = (shown.length < found.length ? `${shown.length} of ` : '') +
      format.counted(found.length, search.value ? `matching ${noun}` : noun);
  }

  root.append(
    html('div', {class: 'tools'}, search),
    html('div', {class: 'scroll'},
      html('table', {}, html('thead', {}, html('tr', {}, headingCells)), body)),
    html('div', {class: 'tools'}, more, status));
  draw();
};
