// Messages on their way to the node, in order. Each shows at once, and stays stored until the node has it.

import { op, Unreachable } from "../frame/api.js";
import { ask } from "../frame/dialogs.js";
import { all, element, one } from "../frame/dom.js";
import { changed } from "../frame/regions.js";
import { toast } from "../frame/toasts.js";
import { Stored } from "./draft.js";

/** @typedef {import("./draft.js").Letter} Letter */
/** @typedef {{id: string, warning: string, prefill: string, starts_thread: boolean}} Receipt */

export class Outbox {
  /**
   * @param {HTMLElement} form
   * @param {AbortSignal} signal
   * @param {{sent: (receipt: Receipt) => void, returned: (letter: Letter) => void}} handlers
   */
  constructor(form, signal, handlers) {
    const { channel, thread } = form.dataset;
    this.where = { channel, thread: thread || null };
    this.area = /** @type {HTMLElement} */ (form.closest("#main, #pane"));
    /** @type {HTMLElement} */
    this.list = one(".outbox", form);
    /** @type {Stored<Letter[]>} */
    this.stored = new Stored("outbox", thread || channel || "");
    this.handlers = handlers;
    this.isWaiting = false;
    this.area.addEventListener("region:after", () => this.show(), { signal });
    document.addEventListener("live:connected", () => this.deliver(), { signal });
    this.deliver();
  }

  get letters() {
    return this.stored.read() ?? [];
  }

  /** @param {import("./draft.js").Draft} draft */
  add(draft) {
    this.stored.write([...this.letters, { ...draft, nonce: crypto.randomUUID() }]);
    this.show();
    this.deliver();
  }

  show() {
    const arrived = (/** @type {Letter} */ { nonce }) => one(`[data-nonce="${nonce}"]`, this.area);
    const pending = this.letters.filter((letter) => !arrived(letter));
    if (!pending.length && !all("*", this.list).length) return;
    const note = this.isWaiting ? "Sends when the node is back" : "Sending…";
    const words = (/** @type {Letter} */ { text, files }) => text || files.map((file) => file.name).join(", ");
    this.list.replaceChildren(...pending.map((letter) => element("p", {}, words(letter), element("small", {}, note))));
  }

  /** The lock keeps two tabs from sending the same letter. */
  deliver() {
    return navigator.locks.request(this.stored.key, async () => {
      this.isWaiting = false;
      for (let letter; !this.isWaiting && (letter = this.letters[0]); this.show()) {
        const earlier = letter.triedAt;
        this.replace(letter, { ...letter, triedAt: earlier ?? Math.floor(Date.now() / 1000) });
        try {
          const receipt = await this.send(letter, earlier);
          if (receipt) {
            await changed([`channel:${this.where.channel}`]);
            this.handlers.sent(receipt);
          } else this.handlers.returned(letter);
        } catch (error) {
          this.isWaiting = error instanceof Unreachable;
          if (this.isWaiting) continue;
          toast(/** @type {Error} */ (error).message, "error");
          this.handlers.returned(letter);
        }
        this.replace(letter);
      }
    });
  }

  /**
   * @param {Letter} letter
   * @param {Letter[]} replacement
   */
  replace(letter, ...replacement) {
    const letters = this.letters.flatMap((each) => (each.nonce === letter.nonce ? replacement : each));
    this.stored.write(letters.length ? letters : null);
  }

  /**
   * @param {Letter} letter
   * @param {number | undefined} triedAt
   * @returns {Promise<Receipt | null>} `null` if the owner thought better of it
   */
  async send({ text, files, choices, nonce }, triedAt) {
    const args = { ...this.where, text, choices, nonce, attachments: files.map((file) => file.tag), tried_at: triedAt };
    const result = await op("compose.send", args);
    if (!result.outsiders) return result;
    const names = new Intl.ListFormat("en").format(result.outsiders);
    const answer = await ask(`${names} ${result.outsiders.length > 1 ? "are" : "is"} not in this conversation`, {
      detail: result.may_invite
        ? "Invite them, and they are notified and can read its history. Do nothing, and the message is sent without notifying them."
        : "The message can name them, but will not notify them.",
      choices: result.may_invite ? ["Do nothing", "Invite"] : ["Send anyway"],
    });
    return answer ? op("compose.send", { ...args, outsiders: answer === "Invite" ? "invite" : "leave" }) : null;
  }
}
