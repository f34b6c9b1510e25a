import { element, one } from "./dom.js";

const SHOWN_MS = { done: 3500, error: 9000 };

/**
 * @param {string} text
 * @param {"done" | "error"} [tone]
 */
export function toast(text, tone = "done") {
  const shelf = one("#toasts");
  const shown = element("div", { class: `toast ${tone}`, role: tone === "error" ? "alert" : "status" }, text);
  shown.onclick = () => shown.remove();
  shelf.append(shown);
  // Opening it again puts it above any dialog.
  shelf.hidePopover();
  shelf.showPopover();
  setTimeout(() => shown.remove(), SHOWN_MS[tone]);
}

/** @param {unknown} error */
export const report = (error) => toast(/** @type {Error} */ (error).message, "error");
