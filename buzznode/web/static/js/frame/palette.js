// The command palette: filter its entries as the owner types, and run the chosen one.

import { all, around, arrowStep, neighbour, one } from "./dom.js";

/** @param {HTMLElement} palette */
export function mount(palette) {
  /** @type {HTMLInputElement} */
  const input = one("input", palette);
  const search = one("[data-search]", palette);
  const searchPage = new URL(search.href);
  const options = all("[role=option]", palette);
  /** @type {HTMLElement | undefined} */
  let chosen;

  /** @param {HTMLElement | undefined} option */
  function choose(option) {
    chosen?.removeAttribute("aria-selected");
    chosen = option;
    option?.setAttribute("aria-selected", "true");
    option?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", option?.id ?? "");
  }

  function filter() {
    const query = input.value.trim().toLowerCase();
    const label = (/** @type {HTMLElement} */ option) => option.textContent?.trim().toLowerCase() ?? "";
    for (const option of options) option.hidden = !query.split(/\s+/).every((word) => label(option).includes(word));
    searchPage.searchParams.set("q", input.value);
    Object.assign(search, { hidden: !query, href: searchPage.href });
    one("q", search).textContent = input.value;
    const shown = options.filter((option) => !option.hidden);
    choose(shown.find((option) => label(option).startsWith(query)) ?? shown[0]);
  }

  input.addEventListener("input", filter);
  input.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (arrowStep(event)) choose(neighbour(options.filter((option) => !option.hidden), chosen, arrowStep(event)));
    else if (event.key === "Enter") chosen?.click();
    else return;
    event.preventDefault();
  });
  palette.addEventListener("click", (event) => around(event, "[role=option]") && palette.closest("dialog")?.close());
  filter();
}
