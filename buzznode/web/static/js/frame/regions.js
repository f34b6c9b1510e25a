// Regions: elements whose content comes from `data-src`, and is fetched again when a topic changes.
//
// `data-live="topic …"` on any element refreshes the nearest region around it. `data-load` fetches a region
// when it first appears, and `data-every="seconds"` keeps fetching it while it can be seen.
// `data-component="name"` calls `mount(element, signal)` of js/name.js; the signal aborts when it is gone.

import { fragment, request, Unreachable } from "./api.js";
import { all, element, parse } from "./dom.js";
import { morphChildren } from "./morph.js";

/** @type {Map<HTMLElement, AbortController>} */
const mounted = new Map();
/** @type {WeakMap<HTMLElement, {done: Promise<void>, again: boolean}>} */
const fetching = new WeakMap();
/** @type {Map<string, {mount: (node: HTMLElement, signal: AbortSignal) => void}>} */
const modules = new Map();
/** @type {WeakMap<HTMLElement, string>} the HTML that each region is known to show */
const showing = new WeakMap();
/** Topics that changed while the tab was hidden. */
const deferred = new Set();
/** @type {Map<string, number>} when each topic last changed, by `clock` */
const changedAt = new Map();
let clock = 0;
export const EVERYTHING = "*";

/**
 * Call this before fetching HTML, and its result once that is in the page. What changed in between found
 * nothing to refresh, so it is announced again.
 */
export function inFlight() {
  const start = clock;
  return () => void (clock > start && changed([...changedAt].filter(([, at]) => at > start).map(([topic]) => topic)));
}

/**
 * Put HTML from the node into a region. It gets `region:before` and `region:after` events.
 * @param {HTMLElement} region
 * @param {string} html
 */
export function fill(region, html) {
  region.dispatchEvent(new Event("region:before", { bubbles: true }));
  morphChildren(region, parse(html));
  if (region.querySelector("[data-dirty]")) showing.delete(region);
  else showing.set(region, html);
  for (const nested of all("[data-src]", region)) showing.delete(nested);
  activate();
  region.dispatchEvent(new Event("region:after", { bubbles: true }));
}

/**
 * @param {HTMLElement} region
 * @param {Error} error
 */
export function fail(region, error) {
  showing.delete(region);
  const words = [element("h2", {}, "This cannot be shown"), element("p", {}, error.message)];
  if (region.id === "main") words.push(element("div", { class: "row" }, element("a", { class: "button", href: "/" }, "Go to the chat")));
  if (region.id === "pane") words.push(element("div", { class: "row" }, element("button", { class: "button", "data-close": "" }, "Close")));
  region.replaceChildren(element("div", { class: "empty", role: "alert", "data-key": "failure", "data-live": "state" }, ...words));
  activate();
}

/**
 * Resolves once the region shows a state no older than this call.
 * @param {HTMLElement} region
 */
export function refresh(region) {
  const running = fetching.get(region);
  if (running) {
    running.again = true;
    return running.done;
  }
  const state = { done: Promise.resolve(), again: true };
  fetching.set(region, state);
  state.done = (async () => {
    while (state.again && region.isConnected) {
      state.again = false;
      await load(region);
    }
  })().finally(() => fetching.delete(region));
  return state.done;
}

/** @param {HTMLElement} region */
async function load(region) {
  const { src } = region.dataset;
  if (!src) return;
  try {
    const [landed, isListening] = [inFlight(), region.matches("[data-live], :has([data-live])")];
    const html = await fragment(await request(src));
    if (region.dataset.src === src && showing.get(region) !== html) fill(region, html);
    if (!isListening && region.querySelector("[data-live]")) landed();
  } catch (error) {
    const holdsWork = region.querySelector("[data-dirty]");
    if (!(error instanceof Unreachable) && region.dataset.src === src && !holdsWork)
      fail(region, /** @type {Error} */ (error));
  }
}

/**
 * Refresh whatever shows one of these topics.
 * @param {string[]} topics
 */
export function changed(topics) {
  for (const topic of topics) {
    changedAt.set(topic, ++clock);
    if (document.hidden) deferred.add(topic);
  }
  const everything = topics.includes(EVERYTHING);
  const concerned = all(everything ? "[data-src]" : "[data-live]").filter(
    (node) => everything || node.dataset.live?.split(" ").some((topic) => topics.includes(topic)),
  );
  const regions = new Set(concerned.map((node) => /** @type {HTMLElement} */ (node.closest("[data-src]"))));
  // The sidebar gives a hidden tab its count of unread messages.
  const due = [...regions].filter((region) => region?.matches(":not(dialog), [open]") && (!document.hidden || region.id === "sidebar"));
  // The node answers in turn, and the messages come after the sidebar and their header.
  return Promise.all(due.reverse().map(refresh));
}

/** Start the components and regions that have appeared, and stop those that are gone. */
export function activate() {
  for (const [node, controller] of mounted)
    if (!node.isConnected) {
      controller.abort();
      mounted.delete(node);
    }
  for (const node of all("[data-component], [data-load], [data-every]")) {
    if (mounted.has(node)) continue;
    const controller = new AbortController();
    const { signal } = controller;
    const { component, every } = node.dataset;
    mounted.set(node, controller);
    if (component) mount(component, node, signal);
    if ("load" in node.dataset) refresh(node);
    if (every) {
      const region = /** @type {HTMLElement} */ (node.closest("[data-src]"));
      const timer = setInterval(() => document.hidden || refresh(region), Number(every) * 1000);
      signal.addEventListener("abort", () => clearInterval(timer));
    }
  }
}

/**
 * @param {string} name
 * @param {HTMLElement} node
 * @param {AbortSignal} signal
 */
async function mount(name, node, signal) {
  // One that is already loaded starts at once, before the next paint.
  if (!modules.has(name)) modules.set(name, await import(`../${name}.js`));
  if (!signal.aborted) modules.get(name)?.mount(node, signal);
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  changed([...deferred]);
  deferred.clear();
});
