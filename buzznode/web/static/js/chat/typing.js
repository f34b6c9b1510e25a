// Who else is typing here, and telling them that the owner is.

import { op } from "../frame/api.js";
import { one } from "../frame/dom.js";

const REPEAT_MS = 3000;
const LAPSE_MS = 8000;

/**
 * @param {HTMLElement} form
 * @param {AbortSignal} signal
 */
export function shareTyping(form, signal) {
  const { channel, thread, hasCompany } = form.dataset;
  /** @type {Map<string, number>} name -> its timer */
  const typists = new Map();
  let toldAt = 0;

  /**
   * @param {string} name
   * @param {boolean} isTyping
   */
  function note(name, isTyping) {
    clearTimeout(typists.get(name));
    if (isTyping) typists.set(name, setTimeout(() => note(name, false), LAPSE_MS));
    else typists.delete(name);
    const names = new Intl.ListFormat("en").format(typists.keys());
    one(".typing", form).textContent = names && `${names} ${typists.size > 1 ? "are" : "is"} typing…`;
  }

  document.addEventListener("live:typing", (event) => {
    const { place, name, stopped } = /** @type {CustomEvent} */ (event).detail;
    if (place === (thread || channel)) note(name, !stopped);
  }, { signal });
  one("textarea", form).addEventListener("input", () => {
    if (hasCompany === undefined || Date.now() - toldAt < REPEAT_MS) return;
    toldAt = Date.now();
    op("message.typing", { channel, thread: thread || null }).catch(() => {});
  });
}
