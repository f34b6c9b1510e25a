// Writing a message.

import { all, one } from "../frame/dom.js";
import { remembersAgents } from "../frame/preferences.js";
import { openPane } from "../frame/router.js";
import { Chooser } from "./chooser.js";
import { Stored } from "./draft.js";
import { Files } from "./files.js";
import { Outbox } from "./outbox.js";
import { Recipients } from "./recipients.js";
import { shareTyping } from "./typing.js";

/** @typedef {import("./draft.js").Draft} Draft */

/**
 * @param {HTMLElement} form
 * @param {AbortSignal} signal
 */
export function mount(form, signal) {
  const { channel = "", thread } = form.dataset;
  /** @type {HTMLTextAreaElement} */
  const input = one("textarea", form);
  /** @type {Stored<Draft>} */
  const stored = new Stored("draft", thread || channel);
  /** The remembered mentions. They are not a draft until something is typed after them. */
  let prefill = (remembersAgents() && form.dataset.prefill) || "";
  const chooser = new Chooser(input, one(".chooser", form), channel);
  const recipients = new Recipients(form, signal, changed);
  const files = new Files(form, signal, changed);
  const outbox = new Outbox(form, signal, { sent, returned });

  const draft = () => ({ text: input.value, files: files.ready, choices: recipients.choices });
  const isBlank = () => ["", prefill.trim()].includes(input.value.trim()) && !files.ready.length;

  function changed() {
    stored.write(isBlank() ? null : draft());
    form.classList.toggle("blank", isBlank());
    recipients.update();
    files.show();
  }

  /** @param {Draft | null} saved */
  function restore(saved) {
    input.value = saved?.text ?? prefill;
    files.ready = saved?.files ?? [];
    recipients.choices = saved?.choices ?? {};
    chooser.close();
    chooser.settled = input.value.lastIndexOf("@");
    changed();
  }

  async function send() {
    if (files.uploading.size && (await Promise.all(files.uploading.values())).includes(false)) return;
    if (isBlank()) return;
    outbox.add(draft());
    prefill = "";
    restore(null);
    form.dispatchEvent(new Event("composer:sending", { bubbles: true }));
  }

  /** @param {import("./delivery.js").Receipt} receipt */
  function sent(receipt) {
    const wasBlank = isBlank();
    prefill = remembersAgents() ? receipt.prefill : "";
    if (wasBlank) restore(null);
    // The answer comes in a thread. Where the pane would cover the channel, it is opened only on request.
    const hasRoom = matchMedia("(width >= 1080px)").matches && !one("#pane [data-dirty]");
    if (receipt.starts_thread && hasRoom) openPane(`/threads/${receipt.id}`, { focus: false });
  }

  /**
   * It goes back into the composer, above whatever has been typed since.
   * @param {Draft} letter
   */
  function returned(letter) {
    const since = stored.read();
    const text = [letter.text, since?.text].filter(Boolean).join("\n");
    const merged = { text, files: [...letter.files, ...(since?.files ?? [])], choices: letter.choices };
    restore(merged);
  }

  input.addEventListener("input", changed);
  input.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    const isInFence = input.value.slice(0, input.selectionStart).split("```").length % 2 === 0;
    const sends = event.key === "Enter" && (event.ctrlKey || event.metaKey || !(event.shiftKey || isInFence));
    if (chooser.takes(event, send)) event.preventDefault();
    else if (sends) {
      event.preventDefault();
      send();
    } else if (event.key === "ArrowUp" && !event.altKey && isBlank()) {
      event.preventDefault();
      all(".message", outbox.area).at(-1)?.focus();
    }
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    input.focus();
    send();
  });
  one("[data-mention]", form).onclick = () => {
    input.focus();
    document.execCommand("insertText", false, /\S$/.test(input.value.slice(0, input.selectionStart)) ? " @" : "@");
  };
  shareTyping(form, signal);
  restore(stored.read());
  outbox.resume();
}
