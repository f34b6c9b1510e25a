import { element, one } from "./dom.js";

const SHOWN_MS = { done: 3500, error: 9000 };

/**
 * @param {string} text
 * @param {"done" | "error"} [tone]
 * @param {string} [toCopy] the owner's own words; with these, it stays until it is clicked
 */
export function toast(text, tone = "done", toCopy = "") {
  const shelf = one("#toasts");
  const shown = element("div", { class: `toast ${tone}`, role: tone === "error" ? "alert" : "status" }, text);
  if (toCopy) shown.append(" ", element("button", { class: "button", "data-copy": toCopy }, "Copy it"));
  else setTimeout(() => shown.remove(), SHOWN_MS[tone]);
  shown.onclick = () => shown.remove();
  shelf.append(shown);
  // Opening it again puts it above any dialog.
  shelf.hidePopover();
  shelf.showPopover();
}

/** @param {unknown} error */
export const report = (error) => toast(/** @type {Error} */ (error).message, "error");
