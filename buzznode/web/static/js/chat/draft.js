// What is written and not yet stored by the node. It is kept in the browser, so a reload or a crash loses none.

/**
 * @typedef {{name: string, tag: string[]}} Attachment
 * @typedef {Record<string, Record<string, string>>} Choices by agent
 * @typedef {{text: string, files: Attachment[], choices: Choices}} Draft
 * @typedef {Draft & {nonce: string, triedAt?: number}} Letter a draft that the owner has sent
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
