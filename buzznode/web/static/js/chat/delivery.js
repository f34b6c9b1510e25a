// Taking letters to the node, in order and once each, whether or not their conversation is still open.

import { op, Unreachable } from "../frame/api.js";
import { changed } from "../frame/regions.js";
import { report, toast } from "../frame/toasts.js";
import { Stored } from "./draft.js";

/** @typedef {import("./draft.js").Letter} Letter */
/** @typedef {{id: string, warning: string, prefill: string, starts_thread: boolean}} Receipt */
/** @typedef {{outsiders: string[], may_invite: boolean}} Question */

/**
 * @typedef {object} Sender the composer that a conversation has in this tab
 * @property {(question: Question) => Promise<"invite" | "leave" | null>} decide
 * @property {(receipt: Receipt) => void} sent
 * @property {() => void} show
 */

/** @type {Map<string, Sender>} by place */
export const senders = new Map();

/** One conversation's letters. */
export class Letters {
  /** @param {string} place */
  constructor(place) {
    this.place = place;
    /** @type {Stored<Letter[]>} */
    this.stored = new Stored("outbox", place);
  }

  get all() {
    return this.stored.read() ?? [];
  }

  set all(letters) {
    this.stored.write(letters.length ? letters : null);
  }

  /**
   * @param {Letter} letter
   * @param {Partial<Letter>} changes
   */
  amend({ nonce }, changes) {
    this.all = this.all.map((each) => (each.nonce === nonce ? { ...each, ...changes } : each));
  }

  /** @param {Letter} letter */
  remove({ nonce }) {
    this.all = this.all.filter((each) => each.nonce !== nonce);
  }

  /** The lock keeps two tabs from sending the same letter. */
  deliver() {
    return navigator.locks.request(this.stored.key, async () => {
      for (let letter, isReachable = true; isReachable && (letter = this.all.find((each) => each.state !== "returned")); ) {
        isReachable = await this.attempt(letter);
        senders.get(this.place)?.show();
      }
    });
  }

  /**
   * Whether the node could be reached.
   * @param {Letter} letter
   */
  async attempt(letter) {
    this.amend(letter, { state: "sending", triedAt: letter.triedAt ?? Math.floor(Date.now() / 1000) });
    try {
      const receipt = await this.send(letter);
      if (!receipt) this.amend(letter, { state: "returned" });
      else {
        await changed([`end:${this.place}`]); // the node's news refreshes the rest
        this.remove(letter);
        if (receipt.warning) toast(receipt.warning, "error");
        senders.get(this.place)?.sent(receipt);
      }
    } catch (error) {
      const isUnreachable = error instanceof Unreachable;
      this.amend(letter, { state: isUnreachable ? "waiting" : "returned" });
      if (isUnreachable) return false;
      if (senders.has(this.place)) report(error);
      // Its channel may have been archived or deleted, and have no composer to go back to.
      else toast(`Your message to ${letter.title} was not sent: ${/** @type {Error} */ (error).message}`, "error", letter.text);
    }
    return true;
  }

  /**
   * @param {Letter} letter
   * @returns {Promise<Receipt | null>} `null` if the owner thought better of it
   */
  async send({ community, channel, thread, text, files, choices, nonce, triedAt }) {
    const args = { channel, thread, text, choices, nonce, attachments: files.map((file) => file.tag), tried_at: triedAt };
    const post = (/** @type {string} */ outsiders) => op(`compose.send?community=${community}`, { ...args, outsiders });
    const result = await post("ask");
    if (!result.outsiders) return result;
    const sender = senders.get(this.place);
    if (sender && !document.hidden) {
      const decision = await sender.decide(result);
      return decision && post(decision);
    }
    // Nobody is there to agree to an invitation, and a question that sprang up elsewhere could be answered by accident.
    const warning = `Your message was sent without notifying ${new Intl.ListFormat("en").format(result.outsiders)} (not in that conversation).`;
    return { ...(await post("leave")), warning };
  }
}

document.addEventListener("live:connected", () => {
  for (const place of Stored.places("outbox")) new Letters(place).deliver();
});
