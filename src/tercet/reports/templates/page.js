// Search, class filters and paging for each list of rows. It reads the page's own text, and writes only text.
const STEP = 8;

for (const list of document.querySelectorAll(".examples")) {
  const labels = (item, key) => [...item.querySelectorAll(`.${key} bdi`)].map((label) => label.textContent);
  const rows = [...list.querySelectorAll("li")].map((item) => ({
    item,
    text: [...item.querySelectorAll("p[dir], bdi")].map((part) => part.textContent).join("\n").toLowerCase(),
    given: labels(item, "given"),
    answer: labels(item, "answer"),
  }));
  const search = list.querySelector("input");
  const filters = [...list.querySelectorAll("select")];
  const more = list.querySelector("button");
  let limit = STEP;

  function update() {
    const wanted = search.value.trim().toLowerCase();
    const chosen = filters.filter((filter) => filter.selectedIndex > 0);
    let matches = 0;
    for (const row of rows) {
      const fits = row.text.includes(wanted) && chosen.every((filter) => row[filter.dataset.key].includes(filter.value));
      row.item.hidden = !fits || ++matches > limit;
    }
    more.hidden = matches <= limit;
    list.querySelector("[role=status]").textContent = matches ? `${Math.min(matches, limit)} of ${matches}` : "No row matches.";
  }

  for (const filter of filters) {
    const names = [...new Set(rows.flatMap((row) => row[filter.dataset.key]))];
    for (const name of names.sort(new Intl.Collator(undefined, { numeric: true }).compare)) filter.add(new Option(name, name));
  }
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
