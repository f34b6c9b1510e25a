// Whom the draft addresses, as the node reads it: chips in the text and below it, with each agent's choices.

import { op } from "../frame/api.js";
import { all, around, element, one } from "../frame/dom.js";
import { refresh } from "../frame/regions.js";

const PAUSE_MS = 120;

export class Recipients {
  /** @type {import("./draft.js").Choices} */
  choices = {};
  /** @type {string[]} */
  names = [];
  timer = 0;

  /**
   * @param {HTMLElement} form
   * @param {AbortSignal} signal
   * @param {() => void} onChoice
   */
  constructor(form, signal, onChoice) {
    this.form = form;
    /** Whether the chips are right for text with no mention, which in a channel addresses nobody. */
    this.knowsPlainText = !("direct" in form.dataset);
    /** @type {HTMLTextAreaElement} */
    this.input = one("textarea", form);
    /** @type {HTMLElement} */
    this.chips = one(".recipients", form);
    const ours = `.agent-controls[data-place="${form.dataset.thread || form.dataset.channel}"]`;
    this.chips.addEventListener("region:after", () => this.showChoices());
    document.addEventListener("region:after", () => {
      const menu = one(ours);
      for (const select of menu?.querySelectorAll("select") ?? []) select.value = this.choices[menu.dataset.agent]?.[select.name] ?? "";
    }, { signal });
    document.addEventListener("change", (event) => {
      const agent = around(event, ours)?.dataset.agent;
      const { name, value } = /** @type {HTMLSelectElement} */ (event.target);
      if (!agent) return;
      (this.choices[agent] ??= {})[name] = value;
      this.showChoices();
      onChoice();
    }, { signal });
    signal.addEventListener("abort", () => clearTimeout(this.timer));
  }

  update() {
    this.paint();
    this.showChoices();
    clearTimeout(this.timer);
    const isSettled = this.knowsPlainText && !this.input.value.includes("@");
    // An ambiguous name is reported when the message is sent.
    if (!isSettled) this.timer = setTimeout(() => this.review().catch(() => {}), PAUSE_MS);
  }

  async review() {
    const { channel = "", thread = "" } = this.form.dataset;
    const text = this.input.value;
    const { pubkeys, names } = await op("compose.review", { channel, text });
    if (text !== this.input.value) return;
    this.knowsPlainText = !text.includes("@");
    this.names = names;
    this.paint();
    const src = `/composer/recipients?${new URLSearchParams({ channel, thread, pubkeys: pubkeys.join() })}`;
    if (this.chips.dataset.src === src) return;
    this.chips.dataset.src = src;
    await refresh(this.chips);
  }

  /** A copy of the text lies behind the field, and gives it both its height and its chips. */
  paint() {
    const escaped = this.names.toSorted((a, b) => b.length - a.length).map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    const pieces = `${this.input.value}\n`.split(new RegExp(`((?<!\\w)@(?:${escaped.join("|") || "(?!)"})(?!\\w))`, "i"));
    one(".mirror", this.form).replaceChildren(...pieces.map((piece, at) => (at % 2 ? element("mark", {}, piece) : piece)));
  }

  showChoices() {
    for (const label of all("[data-chosen]", this.chips)) {
      const { model, effort, queue } = this.choices[label.dataset.chosen ?? ""] ?? {};
      label.textContent = [model, effort, queue && "queue"].filter(Boolean).join(" · ");
    }
  }
}
