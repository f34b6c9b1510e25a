// A search field that hides the `data-filtered` rows below it that do not match.

import { all, one } from "../frame/dom.js";

/**
 * @param {HTMLElement} list
 * @param {AbortSignal} signal
 */
export function mount(list, signal) {
  /** @type {HTMLInputElement | null} */
  const input = one("[type=search]", list);
  if (!input) return;
  const apply = () => {
    const query = input.value.trim().toLowerCase();
    for (const row of all("[data-filtered]", list)) row.hidden = !row.textContent?.toLowerCase().includes(query);
  };
  input.addEventListener("input", apply);
  document.addEventListener("region:after", () => input.value && apply(), { signal });
}
