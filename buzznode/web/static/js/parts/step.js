// One step of a dialog. Its form goes to `data-to`, and the answer is the next step; an empty one ends it.
//
// A chosen file is sent at once, unless the form has a button, and again by a later step that has
// `data-same-file`. With `data-save`, the answer is a file of that name, which ends in the form's `format`.
// A long step answers as an operation does, with its progress first.

import { download, fragment, outcome, request } from "../frame/api.js";
import { one } from "../frame/dom.js";
import { valuesOf } from "../frame/forms.js";
import { changed, EVERYTHING, fill } from "../frame/regions.js";
import { toast } from "../frame/toasts.js";

/** @type {WeakMap<HTMLDialogElement, File>} */
const chosen = new WeakMap();

/**
 * @param {HTMLFormElement} form
 * @param {AbortSignal} signal
 */
export function mount(form, signal) {
  const dialog = /** @type {HTMLDialogElement} */ (form.closest("dialog"));
  /** @type {HTMLInputElement | null} */
  const picker = one("[type=file]", form);
  const button = one("[type=submit]", form);
  const count = one(".when-busy", form).appendChild(document.createElement("span"));

  async function send() {
    const { to = "", save } = form.dataset;
    const values = valuesOf(form);
    if (save) return download(`${to}?${new URLSearchParams(values)}`, `${save}.${values.format}`).then(() => "");
    const fields = JSON.stringify(values);
    const upload = { body: chosen.get(dialog), headers: { "X-Buzznode-Fields": encodeURIComponent(fields) } };
    const content = picker || "sameFile" in form.dataset ? upload : { body: fields };
    const response = await request(to, { method: "POST", signal, ...content });
    return response.headers.get("content-type")?.includes("ndjson") ? outcome(response, showProgress) : fragment(response);
  }

  /** @param {{done: number, total: number}} progress */
  function showProgress({ done, total }) {
    count.textContent = `${done.toLocaleString("en")} of ${total.toLocaleString("en")}`;
  }

  async function advance() {
    if (form.ariaBusy) return;
    const complaint = one(".form-error", form);
    complaint.textContent = count.textContent = "";
    form.ariaBusy = "true";
    try {
      const next = await send();
      if (next) show(dialog, next);
      else dialog.close();
      if (form.dataset.done) toast(form.dataset.done);
      await changed([EVERYTHING]);
    } catch (error) {
      complaint.textContent = /** @type {Error} */ (error).message;
      if (picker && !button) picker.value = ""; // so that the same file can be chosen again
    } finally {
      form.ariaBusy = null;
    }
  }

  function takeFile() {
    if (!picker?.files?.length) return;
    chosen.set(dialog, picker.files[0]);
    one("[data-file-name]", form).textContent = picker.files[0].name;
    if (!button) advance();
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    advance();
  });
  picker?.addEventListener("change", takeFile);
  // Until now the frame would have put the fields, even a passphrase, in the address bar.
  button?.removeAttribute("disabled");
  takeFile();
}

/**
 * @param {HTMLDialogElement} dialog
 * @param {string} html
 */
function show(dialog, html) {
  delete dialog.dataset.src; // or a refresh would bring back the first step
  dialog.replaceChildren();
  fill(dialog, html);
  dialog.setAttribute("aria-label", one("h2", dialog).textContent);
  (one("[autofocus]", dialog) ?? one("button", dialog)).focus();
}
