// What links, buttons and forms do, as their attributes say. docs/ui.md lists them.

import { download, op } from "./api.js";
import { ask, dismiss, openDialog } from "./dialogs.js";
import { around, one } from "./dom.js";
import { valuesOf } from "./forms.js";
import { closeMenu, openMenu } from "./menus.js";
import { toggleNotifications } from "./notifications.js";
import { setTheme, toggleRemembering } from "./preferences.js";
import { changed, EVERYTHING } from "./regions.js";
import { go, openPane } from "./router.js";
import { report, toast } from "./toasts.js";

/** @type {Record<string, (value: string, source: HTMLElement) => unknown>} */
const BUTTONS = {
  op: (name, button) => perform(name, button, button),
  dialog: openDialog,
  menu: (src, button) => openMenu(button, src),
  download: (src, button) => download(src, button.dataset.name ?? ""),
  copy: (text) => navigator.clipboard.writeText(text).then(() => toast("Copied")),
  close: (_, button) => {
    const dialog = button.closest("dialog");
    return dialog ? dismiss(dialog) : openPane(null);
  },
  theme: setTheme,
  remember: toggleRemembering,
  notifications: toggleNotifications,
  sidebar: () => document.body.classList.toggle("sidebar-open"),
  reload: () => location.reload(),
};

/**
 * @param {string} name
 * @param {HTMLElement} source the form or button, which gets an `op:done` event with the result
 * @param {HTMLElement | null} button
 */
async function perform(name, source, button) {
  if (source.ariaBusy) return;
  const { confirm, detail, done, then, thenPane } = { ...source.dataset, ...button?.dataset };
  const verb = button?.ariaLabel ?? button?.textContent?.trim() ?? "Continue";
  if (confirm && !(await ask(confirm, { detail, choices: [verb], danger: true }))) return;
  const args = { ...JSON.parse(source.dataset.args ?? "{}"), ...JSON.parse(button?.dataset.args ?? "{}") };
  const form = source instanceof HTMLFormElement ? source : null;
  const complaint = form && one(".form-error", form);
  source.ariaBusy = "true";
  try {
    if (complaint) complaint.textContent = "";
    const result = await op(name, form ? valuesOf(form, args) : args);
    delete source.dataset.dirty;
    source.dispatchEvent(new CustomEvent("op:done", { bubbles: true, detail: result }));
    if (!source.closest("[data-stay]")) source.closest("dialog")?.close();
    if (done) toast(done);
    if (then) await go(then.replace(/\{(\w+)\}/g, (_, field) => encodeURIComponent(result[field])));
    if (thenPane) await openPane(thenPane);
    await changed([EVERYTHING]);
    if (form && !("dirty" in form.dataset)) HTMLFormElement.prototype.reset.call(form);
  } catch (error) {
    if (!complaint) throw error;
    complaint.textContent = /** @type {Error} */ (error).message;
    complaint.scrollIntoView({ block: "nearest" });
  } finally {
    source.ariaBusy = null;
  }
}

/** @param {MouseEvent} event */
async function onClick(event) {
  const source = around(event, "a[href], button");
  if (!source || event.defaultPrevented) return;
  if (source instanceof HTMLAnchorElement) {
    const isOurs = source.origin === location.origin && !source.matches("[target], [download], [href^='#']");
    if (!isOurs || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    closeMenu();
    return "pane" in source.dataset ? openPane(source.pathname + source.search) : go(source.href);
  }
  const action = Object.keys(BUTTONS).find((name) => name in source.dataset);
  if (!action) return;
  event.preventDefault();
  // By the second half of a double click, another request's Approve may have slid under the pointer.
  if (action === "op" && event.detail > 1) return;
  closeMenu();
  await BUTTONS[action](source.dataset[action] ?? "", source);
}

/** @param {SubmitEvent} event */
async function onSubmit(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (event.defaultPrevented || form.getAttribute("method") === "dialog") return;
  event.preventDefault();
  closeMenu();
  if (form.dataset.op) return perform(form.dataset.op, form, event.submitter);
  const query = new URLSearchParams(/** @type {any} */ (new FormData(form)));
  await go(`${form.getAttribute("action") ?? location.pathname}?${query}`);
}

document.addEventListener("click", (event) => onClick(event).catch(report));
document.addEventListener("keydown", (event) => {
  const form = event.key === "Enter" && (event.ctrlKey || event.metaKey) && around(event, "form[data-op]");
  if (form) /** @type {HTMLFormElement} */ (form).requestSubmit();
});
document.addEventListener("submit", (event) => onSubmit(event).catch(report));
