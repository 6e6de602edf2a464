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

const cards = all(".card").map((element) => ({
  element,
  rank: Number(element.dataset.rank),
  numbers: JSON.parse(element.dataset.numbers),
  pairs: JSON.parse(element.dataset.pairs),
  text: all(".source, dd, text", element).map((e) => e.textContent).join("\n").toLowerCase(),
}));
let pair = "";

function update() {
  const words = one("#search").value.toLowerCase();
  const name = one("#class")?.value;
  const key = one("#sort").value;
  const sign = one("#reverse").checked ? -1 : 1;
  for (const card of cards) {
    card.element.hidden = !(
      card.text.includes(words) &&
      (!pair || card.pairs.includes(pair)) &&
      (!name || card.pairs.some((found) => JSON.parse(found).includes(name)))
    );
  }
  cards.sort(
    (a, b) => compare(a.numbers[key], b.numbers[key], -sign) || sign * (a.rank - b.rank),
  );
  one("#cards").append(...cards.map((card) => card.element));
  for (const box of all("[data-layer]")) {
    document.body.classList.toggle(`no-${box.dataset.layer}`, !box.checked);
  }
  one("#pair").hidden = !pair;
  one("#pair").textContent = pair && `${JSON.parse(pair).join(" → ")}  ×`;
  one("#count").value = `${all(".card:not([hidden])").length} of ${cards.length} shown`;
}

one("#controls").oninput = update;
onClick("[data-pair], #pair", (button) => {
  pair = button.dataset.pair ?? "";
  if (pair) all("#search, #class").forEach((control) => (control.value = ""));
  update();
  one("#samples").scrollIntoView();
});

onClick(".zoom", (button) => {
  one("#zoomed").replaceChildren(one("svg", button).cloneNode(true));
  one("#zoomed").showModal();
});
onClick("#zoomed", (dialog) => dialog.close());
update();
