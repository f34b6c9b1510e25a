// The one popover that holds whichever menu is open.

import { fragment, request } from "./api.js";
import { all, arrowStep, neighbour, one } from "./dom.js";
import { activate, fill } from "./regions.js";

const GAP = 6;
/** @type {HTMLElement} */
const menu = one("#menu");
/** @type {HTMLElement | undefined} */
let opener;

const items = () => all("a, button:enabled, input", menu).filter((item) => item.checkVisibility());

/**
 * @param {HTMLElement} button
 * @param {string} src a route that returns the menu's links and buttons
 */
export async function openMenu(button, src) {
  const from = button.getBoundingClientRect(); // now, since it may be hidden once the pointer moves on
  const html = await fragment(await request(src));
  opener = button;
  menu.replaceChildren();
  menu.dataset.src = src;
  fill(menu, html);
  menu.showPopover();
  const { width, height } = menu.getBoundingClientRect();
  const left = from.left + width + GAP > innerWidth ? from.right - width : from.left;
  // Above its button it is held by its foot, so that what loads later cannot push it off the screen.
  const isAbove = from.bottom + height + 2 * GAP > innerHeight;
  const foot = Math.min(innerHeight - from.top + GAP, innerHeight - height - GAP);
  const [top, bottom] = isAbove ? ["auto", `${foot}px`] : [`${from.bottom + GAP}px`, "auto"];
  Object.assign(menu.style, { left: `${Math.max(GAP, left)}px`, top, bottom });
  items()[0]?.focus();
}

export function closeMenu() {
  if (!menu.matches(":popover-open")) return;
  menu.hidePopover();
  returnFocus();
}

/** A message's buttons are hidden while it is neither hovered nor focused. */
function returnFocus() {
  /** @type {HTMLElement | null | undefined} */ (opener?.checkVisibility() ? opener : opener?.closest("[tabindex]"))?.focus();
}

menu.addEventListener("keydown", (event) => {
  if (!arrowStep(event)) return;
  event.preventDefault();
  neighbour(items(), /** @type {HTMLElement} */ (event.target), arrowStep(event))?.focus();
});
menu.addEventListener("toggle", () => {
  if (menu.matches(":popover-open")) return;
  if (document.activeElement === document.body) returnFocus();
  delete menu.dataset.src;
  menu.replaceChildren();
  activate();
});
