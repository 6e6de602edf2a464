"use strict";
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const onClick = (selector, act) => all(selector).forEach((e) => (e.onclick = () => act(e)));

// Missing values come last in either direction.
function compare(a, b, sign) {
  if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
  return sign * (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
}

onClick(".sortable th", (heading) => {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const value = (row) => {
    const cell = row.cells[heading.cellIndex];
    if (!("value" in cell.dataset)) return cell.textContent;
    return cell.dataset.value ? Number(cell.dataset.value) : undefined;
  };
  all("th", table).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  one("tbody", table).append(
    ...all("tbody tr", table).sort((a, b) => compare(value(a), value(b), sign)),
  );
});

onClick("[data-line]", (button) => {
  const line = one(`g.${button.dataset.line}`, button.closest("figure"));
  button.setAttribute("aria-pressed", !line.classList.toggle("off"));
});

onClick(".zoom", (button) => {
  one("#zoomed").replaceChildren(one("svg", button).cloneNode(true));
  one("#zoomed").showModal();
});
onClick("#zoomed", (dialog) => dialog.close());
