// Modal dialogs, questions, and the guard against losing unsaved changes.

import { fragment, request } from "./api.js";
import { all, around, element, one } from "./dom.js";
import { activate, fill } from "./regions.js";

/**
 * @param {string} src a route that returns a `ui.dialog`
 */
export async function openDialog(src) {
  const html = await fragment(await request(src));
  const dialog = modal();
  dialog.dataset.src = src;
  fill(dialog, html);
  dialog.setAttribute("aria-label", one("h2", dialog).textContent);
  dialog.showModal();
  const field = one("[autofocus]", dialog) ?? one(".body :is(input, select, textarea)", dialog);
  field?.focus();
  if (field instanceof HTMLTextAreaElement) field.selectionStart = field.value.length;
  return dialog;
}

/**
 * Ask a question, and resolve to the label of the button chosen, or to "" if none was. Cancel has the focus,
 * so that a second Enter agrees to nothing.
 * @param {string} question
 * @param {{detail?: string, choices: string[], danger?: boolean}} options the last choice is the main one
 * @returns {Promise<string>}
 */
export function ask(question, { detail = "", choices, danger = false }) {
  const buttons = choices.map((label) => element("button", { class: "button", value: label }, label));
  buttons.at(-1)?.classList.add(danger ? "danger" : "primary");
  const cancel = element("button", { class: "button quiet", value: "" }, "Cancel");
  const words = [element("header", {}, element("h2", {}, question)), element("p", { class: "body muted" }, detail)];
  const dialog = modal();
  dialog.setAttribute("aria-label", question);
  dialog.append(element("form", { method: "dialog", class: "dialog" }, ...words, element("footer", {}, cancel, ...buttons)));
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue)));
}

/**
 * Whether these may be replaced: they hold no unsaved changes, or the owner gives those up.
 * @param {HTMLElement[]} containers
 */
export async function mayLeave(...containers) {
  const unsaved = containers.flatMap((container) => all("form[data-guard][data-dirty]", container));
  if (!unsaved.length) return true;
  const detail = "What you changed here has not been saved.";
  if (!(await ask("Discard your changes?", { detail, choices: ["Discard"], danger: true }))) return false;
  for (const form of unsaved) delete form.dataset.dirty;
  return true;
}

/** @param {HTMLDialogElement} dialog */
export async function dismiss(dialog) {
  if (await mayLeave(dialog)) dialog.close();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function modal() {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.addEventListener("cancel", (event) => {
    if (event.target !== dialog) return; // a file picker's
    event.preventDefault();
    dismiss(dialog);
  });
  dialog.addEventListener("mousedown", (event) => event.target === dialog && dismiss(dialog));
  dialog.addEventListener("close", () => {
    dialog.remove();
    activate();
  });
  return dialog;
}

document.addEventListener("input", (event) => around(event, "form[data-op], form[data-guard]")?.setAttribute("data-dirty", ""));
document.addEventListener("reset", (event) => around(event, "form")?.removeAttribute("data-dirty"));
addEventListener("beforeunload", (event) => {
  if (one("form[data-guard][data-dirty]")) event.preventDefault();
});
