// A scrolling list of messages. It keeps a few stretches of a channel around what is in view, holds its
// place while they change, follows the present from the bottom, and reports what has been read.

import { op } from "../frame/api.js";
import { all, around, element, one } from "../frame/dom.js";
import { activate, refresh } from "../frame/regions.js";
import { selectByKeys } from "./selection.js";

const MAX_STRETCHES = 6;
const LOAD_AHEAD_PX = 1500;
const AT_BOTTOM_PX = 24;

/** @param {Element} stretch */
const boundsOf = (stretch) => /** @type {DOMStringMap | undefined} */ (one(":scope > [data-key=bounds]", stretch)?.dataset);

class Timeline {
  /** @type {{row: HTMLElement, top: number} | undefined} */
  anchor;
  following = true;
  loading = false;
  reporting = false;
  /** The message that the "New" line stands above, for as long as this view lasts. */
  firstUnread = "";

  /** @param {HTMLElement} scroller */
  constructor(scroller) {
    this.scroller = scroller;
    this.route = `/chat/${scroller.dataset.channel}/stretch`;
    this.firstUnread = one("[data-unread]", scroller)?.dataset.key ?? "";
  }

  get stretches() {
    return all(".stretch", this.scroller);
  }

  get reachesPresent() {
    return boundsOf(/** @type {HTMLElement} */ (this.stretches.at(-1)))?.upto === "";
  }

  get below() {
    return this.scroller.scrollHeight - this.scroller.scrollTop - this.scroller.clientHeight;
  }

  /** @param {string} id */
  row(id) {
    return /** @type {HTMLElement | null} */ (id && one(`.message[data-key="${CSS.escape(id)}"]`, this.scroller)) || null;
  }

  open() {
    const target = this.row(this.scroller.dataset.at ?? "");
    const start = target ?? this.row(this.firstUnread);
    this.following = !start;
    if (start) start.scrollIntoView({ block: "center" });
    else this.scroller.scrollTop = this.scroller.scrollHeight;
    target?.animate({ backgroundColor: ["#f5b82e55", "#f5b82e33", "transparent"] }, 3000);
    this.markNew();
    this.scrolled();
  }

  remember() {
    const edge = this.scroller.getBoundingClientRect().top;
    const row = all(".message", this.scroller).find((each) => each.getBoundingClientRect().bottom > edge);
    this.anchor = row && { row, top: row.getBoundingClientRect().top };
  }

  restore() {
    if (this.following) this.scroller.scrollTop = this.scroller.scrollHeight;
    else if (this.anchor?.row.isConnected)
      this.scroller.scrollTop += this.anchor.row.getBoundingClientRect().top - this.anchor.top;
  }

  changed() {
    /** @type {DOMStringMap | undefined} */
    let above;
    let isBroken = false;
    for (const stretch of this.stretches) {
      const bounds = boundsOf(stretch);
      // One that has grown was cut short, so those below it no longer follow on. They load again.
      isBroken ||= Boolean(above && bounds && above.upto !== bounds.after);
      if (isBroken) stretch.remove();
      else if (bounds && stretch.dataset.src) stretch.dataset.src = `${this.route}?after=${bounds.after}&upto=${bounds.upto}`;
      above = bounds;
    }
    this.markNew();
    this.restore();
    this.scrolled();
  }

  markNew() {
    this.row(this.firstUnread)?.classList.add("new");
  }

  scrolled() {
    if (!this.scroller.clientHeight) return;
    // When the last stretch is cut, the present is one load away, and whoever was following still is.
    this.following = this.below < AT_BOTTOM_PX && (this.reachesPresent || this.following);
    const present = one(".to-present", /** @type {Element} */ (this.scroller.parentElement));
    if (present) present.hidden = this.reachesPresent && this.below < LOAD_AHEAD_PX;
    this.extend();
    this.reportRead();
  }

  async extend() {
    if (this.loading) return;
    const { stretches } = this;
    const [first, last] = [stretches[0], stretches[stretches.length - 1]];
    const [after, upto] = [boundsOf(first)?.after, boundsOf(last)?.upto];
    const backwards = Boolean(after) && this.scroller.scrollTop < LOAD_AHEAD_PX;
    if (!backwards && !(upto && this.below < LOAD_AHEAD_PX)) return;
    const added = element("div", { class: "stretch", "data-src": `${this.route}?${backwards ? `upto=${after}` : `after=${upto}`}` });
    if (backwards) first.before(added);
    else last.after(added);
    this.loading = true;
    await refresh(added);
    this.loading = false;
    if (!boundsOf(added)) return added.remove();
    this.following &&= this.reachesPresent; // a flood is not followed to its end
    this.dropFarthest(backwards ? last : first);
    this.scrolled();
  }

  /** @param {HTMLElement} stretch */
  dropFarthest(stretch) {
    const [view, far] = [this.scroller, stretch].map((each) => each.getBoundingClientRect());
    const distance = Math.max(view.top - far.bottom, far.top - view.bottom);
    if (this.stretches.length <= MAX_STRETCHES || distance < 2 * LOAD_AHEAD_PX) return;
    this.remember();
    stretch.remove();
    activate();
    this.restore();
  }

  /** What is in view has been read, and so has what stands loaded above it. */
  reportRead() {
    if (this.reporting || !document.hasFocus() || !this.scroller.clientHeight) return;
    const edge = this.scroller.getBoundingClientRect().bottom;
    const seen = all("[data-unread]", this.scroller).filter((row) => row.getBoundingClientRect().top < edge);
    if (!seen.length) return;
    this.reporting = true;
    const seqs = seen.map((row) => Number(row.dataset.unread));
    for (const row of seen) delete row.dataset.unread;
    op("unread.clear", { channel: this.scroller.dataset.channel, seqs }).then(
      () => {
        this.reporting = false;
        this.reportRead();
      },
      () => (this.reporting = false),
    );
  }

  /** Go to the present, wherever the view is. */
  async catchUp() {
    if (!this.reachesPresent) {
      const fresh = element("div", { class: "stretch", "data-src": this.route });
      one(".flow", this.scroller).replaceChildren(fresh);
      this.following = true;
      await refresh(fresh);
    }
    this.scroller.scrollTop = this.scroller.scrollHeight;
    this.scrolled();
  }
}

/**
 * @param {HTMLElement} scroller
 * @param {AbortSignal} signal
 */
export function mount(scroller, signal) {
  const timeline = new Timeline(scroller);
  const area = /** @type {HTMLElement} */ (scroller.parentElement);
  const resizes = new ResizeObserver(() => {
    if (timeline.following) timeline.restore();
    timeline.scrolled();
  });
  /** @param {Event} event */
  const concernsUs = ({ target }) => target === area || scroller.contains(/** @type {Node} */ (target));
  area.addEventListener("region:before", (event) => concernsUs(event) && timeline.remember(), { signal });
  area.addEventListener("region:after", (event) => concernsUs(event) && timeline.changed(), { signal });
  area.addEventListener("composer:sending", () => timeline.catchUp(), { signal });
  area.addEventListener("click", (event) => {
    if (!around(event, ".to-present")) return;
    event.preventDefault();
    timeline.catchUp();
  }, { signal });
  scroller.addEventListener("scroll", () => timeline.scrolled(), { passive: true });
  addEventListener("focus", () => timeline.reportRead(), { signal });
  selectByKeys(scroller, area);
  timeline.open();
  resizes.observe(scroller);
  resizes.observe(one(".flow", scroller));
  signal.addEventListener("abort", () => resizes.disconnect());
}
