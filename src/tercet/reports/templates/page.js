// Search, class filters and paging for each list of rows. It reads the page's own text, and writes only text.
const STEP = 8;

for (const [number, list] of document.querySelectorAll(".examples").entries()) {
  const labels = (item, key) => [...item.querySelectorAll(`.${key} bdi`)].map((label) => label.textContent);
  const rows = [...list.querySelectorAll("li")].map((item) => ({
    item,
    text: [...item.querySelectorAll("[dir], bdi, .fate")].map((part) => part.textContent).join("\n").toLowerCase(),
    given: labels(item, "given"),
    answer: labels(item, "answer"),
  }));
  const [search, either] = list.querySelectorAll("input");
  const filters = [...list.querySelectorAll("select")];
  const more = list.querySelector("button");
  let limit = STEP;

  // With several labels a row, a label counts only where it was missed or wrongly given.
  const only = (name, here, there) => !name || (here.includes(name) && !there.includes(name));
  const mistaken = (row, a, b) => only(a, row.given, row.answer) && only(b, row.answer, row.given);
  const confuses = (row, a, b, both) => mistaken(row, a, b) || (both && mistaken(row, b, a));

  function update() {
    const wanted = search.value.trim().toLowerCase();
    const [a, b] = filters.map((filter) => filter.value);
    let matches = 0;
    for (const row of rows) {
      const fits = row.text.includes(wanted) && confuses(row, a, b, either?.checked);
      row.item.hidden = !fits || ++matches > limit;
    }
    more.hidden = matches <= limit;
    list.querySelector("[role=status]").textContent = matches ? `${Math.min(matches, limit)} of ${matches}` : "No row matches.";
    remember();
  }

  // The page's entry in the browser's history keeps the choices, for a reload and for Back.
  function remember() {
    const choices = { wanted: search.value, names: filters.map((filter) => filter.value), both: either?.checked, limit };
    history.replaceState({ ...history.state, [number]: choices }, "");
  }

  function restore({ wanted, names, both, limit: shown }) {
    search.value = wanted;
    filters.forEach((filter, place) => (filter.selectedIndex = Math.max(0, [...filter.options].findIndex((option) => option.value === names[place]))));
    if (either) either.checked = both;
    limit = shown;
  }

  const names = [...new Set(rows.flatMap((row) => [...row.given, ...row.answer]))];
  for (const name of names.sort(new Intl.Collator(undefined, { numeric: true }).compare)) {
    for (const filter of filters) filter.add(new Option(name, name));
  }

  // A class, a pair or a cell of the matrix links to its mistakes, if the list has any.
  for (const cell of list.id ? list.closest("article").querySelectorAll("[data-given]") : []) {
    const choice = [cell.dataset.given, cell.dataset.answer ?? ""];
    const both = "either" in cell.dataset;
    if (!rows.some((row) => confuses(row, ...choice, both))) continue;
    const link = Object.assign(document.createElement("a"), { href: `#${list.id}` });
    link.append(...cell.childNodes);
    cell.append(link);
    const target = cell.closest(".matrix") ? cell : cell.parentElement;
    target.classList.add("pick");
    target.addEventListener("click", () => {
      filters.forEach((filter, place) => (filter.value = choice[place]));
      search.value = "";
      either.checked = both;
      list.dispatchEvent(new Event("input"));
      location.hash = list.id;
      list.scrollIntoView();
    });
  }

  if (history.state?.[number]) restore(history.state[number]);
  addEventListener("hashchange", remember);
  list.addEventListener("input", () => {
    limit = STEP;
    update();
  });
  more.addEventListener("click", () => {
    limit += 3 * STEP;
    update();
  });
  list.querySelector(".controls").hidden = list.querySelector(".more").hidden = false;
  update();
}

// Pointing at a name in a legend fades the chart's other series.
for (const plot of document.querySelectorAll(".plot")) {
  const pick = (series) => {
    for (const part of plot.querySelectorAll("[data-series]")) part.classList.toggle("faded", !!series && part.dataset.series !== series);
  };
  plot.addEventListener("mouseover", (event) => pick(event.target.closest(".key")?.dataset.series));
  plot.addEventListener("mouseleave", () => pick());
}
