// The list that opens at an `@`. The node ranks it; its rows keep their places until the query changes.

import { fragment, request } from "../frame/api.js";
import { all, around, arrowStep, neighbour, one } from "../frame/dom.js";
import { fill } from "../frame/regions.js";

const QUERY = /(?:^|[\s([{*_])@((?:[^\s@`][^\n@`]{0,60})?)$/;

export class Chooser {
  /** What follows the `@` before the caret, and where that `@` is. */
  query = { at: -1, typed: "" };
  /** Where an `@` stands that the owner is done with. */
  settled = -1;
  /** A query that found nobody, so that a longer one need not ask. */
  fruitless = "";
  /** Which row is highlighted. */
  place = 0;
  /** @type {Promise<void> | undefined} */
  pending;

  /**
   * @param {HTMLTextAreaElement} input
   * @param {HTMLElement} list
   * @param {string} channel
   */
  constructor(input, list, channel) {
    this.input = input;
    this.list = list;
    this.channel = channel;
    list.addEventListener("mousedown", (event) => event.preventDefault());
    list.addEventListener("click", (event) => this.pick(around(event, "[role=option]")));
    list.addEventListener("region:after", () => this.highlight(this.options[this.place] ?? this.options[0]));
    input.addEventListener("input", () => this.update());
    input.addEventListener("blur", () => this.close());
    input.addEventListener("click", () => this.close());
  }

  get options() {
    return all("[role=option]", this.list);
  }

  /** @returns {HTMLElement | null} */
  get chosen() {
    return this.list.hidden ? null : one("[aria-selected]", this.list);
  }

  update() {
    const before = this.input.value.slice(0, this.input.selectionStart);
    const typed = QUERY.exec(before)?.[1];
    const at = before.length - (typed?.length ?? 0) - 1;
    const inCode = before.split("`").length % 2 === 0;
    if (!typed || at !== this.settled) this.settled = -1;
    const isHopeless = this.fruitless && typed?.startsWith(this.fruitless);
    if (typed === undefined || inCode || at === this.settled || isHopeless || typed.endsWith(" ")) return this.close();
    const query = (this.query = { at, typed });
    this.fruitless = "";
    this.pending = this.load(query).catch(() => this.close());
  }

  /** @param {{at: number, typed: string}} query */
  async load(query) {
    const search = new URLSearchParams({ channel: this.channel, typed: query.typed });
    const html = await fragment(await request(`/composer/choices?${search}`));
    if (query !== this.query) return;
    this.pending = undefined;
    this.place = 0;
    this.list.hidden = false;
    this.list.replaceChildren();
    fill(this.list, html);
    this.list.dataset.src = one("[data-again]", this.list).dataset.again;
    if (this.options.length) return;
    this.close();
    this.fruitless = query.typed;
  }

  close() {
    this.query = { at: -1, typed: "" };
    this.pending = undefined;
    this.list.hidden = true;
    delete this.list.dataset.src;
    this.list.replaceChildren();
    this.input.removeAttribute("aria-activedescendant");
  }

  /** @param {HTMLElement | undefined} option */
  highlight(option) {
    this.chosen?.removeAttribute("aria-selected");
    this.place = option ? this.options.indexOf(option) : 0;
    option?.setAttribute("aria-selected", "true");
    option?.scrollIntoView({ block: "nearest" });
    this.input.setAttribute("aria-activedescendant", option?.id ?? "");
  }

  /** @param {HTMLElement | null} option */
  pick(option) {
    if (!option || option.ariaDisabled) return;
    const { at, typed } = this.query;
    this.settled = at;
    this.input.setSelectionRange(at + 1, at + 1 + typed.length);
    // Unlike setting the value, this keeps the undo history.
    document.execCommand("insertText", false, `${option.dataset.text} `);
  }

  /**
   * Whether the key was the chooser's.
   * @param {KeyboardEvent} event
   * @param {() => void} send what Enter does if it turns out that nobody matches
   */
  takes(event, send) {
    const { key } = event;
    if (event.shiftKey || event.ctrlKey || event.metaKey || event.altKey || !(this.pending || this.chosen)) return false;
    if (key === "Enter" || key === "Tab") {
      const { query } = this;
      const decide = () => (this.chosen ? this.pick(this.chosen) : key === "Enter" && send());
      if (this.pending) this.pending.then(() => (query === this.query || this.query.at < 0) && decide());
      else decide();
    } else if (key === "Escape") {
      this.settled = this.query.at;
      this.close();
    } else if (arrowStep(event)) this.highlight(neighbour(this.options, this.chosen, arrowStep(event)));
    else if (key === " " && !this.pending && one("[data-exact]", this.list)) this.pick(one("[data-exact]", this.list));
    else {
      if (["ArrowLeft", "ArrowRight", "Home", "End"].includes(key)) this.close();
      return false;
    }
    return true;
  }
}
