// What is written and not yet stored by the node. It is kept in the browser, so a reload or a crash loses none.

/**
 * @typedef {{name: string, tag: string[]}} Attachment
 * @typedef {Record<string, Record<string, string>>} Choices by agent
 * @typedef {{text: string, files: Attachment[], choices: Choices}} Draft
 * @typedef {{community: string, channel: string, thread: string | null, title: string}} Address
 * @typedef {{nonce: string, state: "sending" | "waiting" | "returned", triedAt?: number}} Progress
 * @typedef {Draft & Address & Progress} Letter a draft that the owner has sent
 */

/** @template T */
export class Stored {
  /**
   * @param {"draft" | "outbox"} kind
   * @param {string} place a thread's root, or a channel's id
   */
  constructor(kind, place) {
    this.key = `${kind}:${place}`;
  }

  /** @param {"draft" | "outbox"} kind */
  static places(kind) {
    return Object.keys(localStorage).filter((key) => key.startsWith(`${kind}:`)).map((key) => key.slice(kind.length + 1));
  }

  /** @returns {T | null} */
  read() {
    return JSON.parse(localStorage.getItem(this.key) ?? "null");
  }

  /** @param {T | null} value */
  write(value) {
    if (value) localStorage.setItem(this.key, JSON.stringify(value));
    else localStorage.removeItem(this.key);
  }
}
