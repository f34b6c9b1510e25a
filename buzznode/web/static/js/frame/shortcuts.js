// Keys that work everywhere. templates/frame/shortcuts.html lists them for the owner.

import { openDialog } from "./dialogs.js";
import { all, around, arrowStep, neighbour, one } from "./dom.js";
import { go, openPane } from "./router.js";
import { report } from "./toasts.js";

/**
 * @param {KeyboardEvent} event
 * @returns {(() => unknown) | undefined}
 */
function actionFor(event) {
  const command = event.ctrlKey || event.metaKey;
  if (command && event.key === "k") return () => openDialog("/palette");
  if (command && event.key === "/") return () => openDialog("/shortcuts");
  if (event.altKey && arrowStep(event)) {
    const links = all(`#sidebar .channel:is([aria-current], ${event.shiftKey ? ".unread" : "*"})`);
    return () => neighbour(links, one("#sidebar .channel[aria-current]"), arrowStep(event))?.click();
  }
  if (event.key === "Escape") {
    if (event.shiftKey) return () => one("[data-mark-read]")?.click();
    if (document.body.classList.contains("sidebar-open")) return () => document.body.classList.remove("sidebar-open");
    if (!one("#pane").hidden) return () => openPane(null);
  }
  if (event.key === "/" && !around(event, "input, textarea, select")) return () => go("/search");
}

document.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.isComposing || one("dialog[open], #menu:popover-open")) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  Promise.resolve(action()).catch(report);
});
