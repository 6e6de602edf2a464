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

update();
