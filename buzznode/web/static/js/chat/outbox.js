// A composer's messages on their way to the node. Each shows at once, and one that is refused comes back.

import { ask } from "../frame/dialogs.js";
import { element, one } from "../frame/dom.js";
import { Letters, senders } from "./delivery.js";

/** @typedef {import("./draft.js").Letter} Letter */

export class Outbox {
  /**
   * @param {HTMLElement} form
   * @param {AbortSignal} signal
   * @param {{sent: import("./delivery.js").Sender["sent"], returned: (letter: Letter) => void}} handlers
   */
  constructor(form, signal, { sent, returned }) {
    const { community = "", channel = "", thread, title = "" } = form.dataset;
    const place = thread || channel;
    this.address = { community, channel, thread: thread || null, title };
    this.area = /** @type {HTMLElement} */ (form.closest("#main, #pane"));
    /** @type {HTMLElement} */
    this.list = one(".outbox", form);
    this.letters = new Letters(place);
    this.sent = sent;
    this.returned = returned;
    senders.set(place, this);
    signal.addEventListener("abort", () => senders.get(place) === this && senders.delete(place));
    this.area.addEventListener("region:after", () => this.show(), { signal });
    addEventListener("storage", ({ key }) => key === this.letters.stored.key && this.show(), { signal });
    document.addEventListener("visibilitychange", () => this.show(), { signal });
  }

  /** @param {import("./draft.js").Draft} draft */
  add(draft) {
    this.letters.all = [...this.letters.all, { ...draft, ...this.address, nonce: crypto.randomUUID(), state: "sending" }];
    this.resume();
  }

  resume() {
    this.show();
    if (this.letters.all.length) this.letters.deliver();
  }

  show() {
    for (const letter of document.hidden ? [] : this.letters.all.reverse()) {
      if (letter.state !== "returned") continue;
      this.returned(letter);
      this.letters.remove(letter);
    }
    const pending = this.letters.all.filter(({ nonce }) => !one(`[data-nonce="${nonce}"]`, this.area));
    if (!pending.length && !this.list.firstChild) return;
    const note = pending[0]?.state === "waiting" ? "Sends when the node is back" : "Sending…";
    const words = (/** @type {Letter} */ { text, files }) => text || files.map((file) => file.name).join(", ");
    this.list.replaceChildren(...pending.map((letter) => element("p", {}, words(letter), element("small", {}, note))));
  }

  /** @param {import("./delivery.js").Question} question */
  async decide({ outsiders, may_invite }) {
    const names = new Intl.ListFormat("en").format(outsiders);
    const answer = await ask(`${names} ${outsiders.length > 1 ? "are" : "is"} not in this conversation`, {
      detail: may_invite
        ? "Invite them, and they are notified and can read its history. Do nothing, and the message is sent without notifying them."
        : "The message can name them, but will not notify them.",
      choices: may_invite ? ["Do nothing", "Invite"] : ["Send anyway"],
    });
    if (!answer) return null;
    return answer === "Invite" ? "invite" : "leave";
  }
}
