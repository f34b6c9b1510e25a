// Results as the owner types.

import { locate } from "../frame/api.js";
import { all, around, arrowStep, neighbour, one } from "../frame/dom.js";
import { refresh } from "../frame/regions.js";
import { rename } from "../frame/router.js";

/** @param {HTMLElement} search */
export function mount(search) {
  /** @type {HTMLInputElement} */
  const input = one("input", search);
  const results = one("[data-src]", search);
  input.addEventListener("input", () => {
    const query = new URLSearchParams({ q: input.value });
    results.dataset.src = `/search/results?${query}`;
    refresh(results);
    rename(locate(`/search?${query}`));
  });
  results.addEventListener("click", (/** @type {Event} */ event) => {
    const more = around(event, "[data-more]")?.dataset.more;
    if (!more) return;
    results.dataset.src = more;
    refresh(results);
  });
  search.addEventListener("keydown", (event) => {
    if (!arrowStep(event)) return;
    event.preventDefault();
    neighbour([input, ...all(".hit", results)], /** @type {HTMLElement} */ (event.target), arrowStep(event))?.focus();
  });
}
