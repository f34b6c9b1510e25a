// Moving through messages, and acting on one, by keyboard.

import { openDialog } from "../frame/dialogs.js";
import { all, around, arrowStep, one } from "../frame/dom.js";
import { report } from "../frame/toasts.js";

/**
 * @param {HTMLElement} scroller
 * @param {HTMLElement} area holds it and its composer
 */
export function selectByKeys(scroller, area) {
  scroller.addEventListener("keydown", (event) => {
    const row = around(event, ".message");
    if (!row || event.target !== row || event.ctrlKey || event.metaKey || event.altKey) return;
    const tool = one(`.tools [data-shortcut="${CSS.escape(event.key)}"]`, row);
    if (arrowStep(event)) {
      const rows = all(".message", scroller);
      const next = rows[Math.max(0, rows.indexOf(row) + arrowStep(event))];
      (next ?? one(".composer textarea", area))?.focus();
    } else if (event.key === "e") openDialog(`/messages/${row.dataset.key}/edit`).catch(report);
    else if (tool) tool.click();
    else return;
    event.preventDefault();
  });
}
