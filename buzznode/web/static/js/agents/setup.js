// The dialogs that install an agent type and sign in to it. Closing one ends its work in the node.

import { op } from "../frame/api.js";
import { all, one } from "../frame/dom.js";
import { valuesOf } from "../frame/forms.js";
import { changed, EVERYTHING } from "../frame/regions.js";
import { toast } from "../frame/toasts.js";

const LINK = /https:\/\/[!-~]+(?=[^!-~])/;

/**
 * `data-run` names the operation, if there is one. The type is checked after it.
 * @param {HTMLFormElement} form
 * @param {AbortSignal} signal
 */
export function mount(form, signal) {
  const { run, type } = form.dataset;
  const complaint = one(".form-error", form);
  let attempt = "";

  /** @param {{attempt?: string, output?: string}} item */
  function onItem(item) {
    attempt = item.attempt ?? attempt;
    const output = one("pre", form);
    output.append(item.output ?? "");
    const address = output.textContent.match(LINK)?.[0];
    if (address) Object.assign(one("[data-provider]", form), { href: address, hidden: false });
    one("[data-code]", form).hidden = !/paste code/i.test(output.textContent);
  }

  /** @param {boolean} isBusy */
  function showBusy(isBusy) {
    form.ariaBusy = one("footer [type=submit]", form).ariaDisabled = isBusy ? "true" : null;
    for (const part of all("[data-while-busy]", form)) part.hidden = !isBusy;
  }

  async function work() {
    one("pre", form)?.replaceChildren();
    for (const stale of all("[data-provider], [data-code]", form)) stale.hidden = true; // of an earlier attempt
    showBusy(true);
    try {
      if (run) await op(run, valuesOf(form, { type }), { onItem, signal });
      const { readiness } = (await op("readiness.check", { type }, { signal }))[type ?? ""];
      await changed([EVERYTHING]);
      if (run !== "node.setup" && readiness.state !== "ready") throw new Error(readiness.found);
      toast(form.dataset.done ?? "");
      form.closest("dialog")?.close();
    } finally {
      showBusy(false);
    }
  }

  async function sendCode() {
    const field = one("[data-code] input", form);
    const text = field.value;
    field.value = "";
    await op("sign_in.answer", { attempt, text });
  }

  /** @param {() => Promise<void>} task */
  function attend(task) {
    complaint.textContent = "";
    task().catch((error) => {
      const said = one("pre", form)?.textContent.trim().split("\n").at(-1);
      complaint.textContent = said ? `${error.message}. It said: ${said}` : error.message;
    });
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!form.ariaBusy) attend(work);
    else if (attempt && one("[data-code] input", form).value) attend(sendCode);
  });
  one("footer [type=submit]", form).disabled = false;
}
