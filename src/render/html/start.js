// Draws each section from the data within it.

for (const root of document.querySelectorAll('[data-view]'))
  views[root.dataset.view](root, JSON.parse(root.firstElementChild.textContent));
