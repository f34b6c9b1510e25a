// The address bar says what the page shows: its path in the main area, and `?pane=` in the side pane.

import { fragment, locate, request, Unreachable } from "./api.js";
import { closeDialogs, mayLeave } from "./dialogs.js";
import { all, one } from "./dom.js";
import { activate, fail, fill, inFlight, refresh } from "./regions.js";
import { report } from "./toasts.js";

/** @type {HTMLElement} */
const main = one("#main");
/** @type {HTMLElement} */
const pane = one("#pane");
/** @type {HTMLElement} */
const sidebar = one("#sidebar");
let shown = location.href;
let latest = 0;

/**
 * @param {string} path
 * @param {{replace?: boolean, focus?: boolean}} [options]
 */
export async function go(path, { replace = false, focus = true } = {}) {
  const url = locate(path);
  const leaving = targets(url).filter(([region, src]) => region.dataset.src !== src);
  if (!(await mayLeave(...leaving.map(([region]) => region), ...all("dialog")))) return;
  closeDialogs();
  await show(url, focus, (address) => history[replace || address === shown ? "replaceState" : "pushState"](null, "", address));
}

/**
 * @param {string | null} path `null` closes the pane
 * @param {{focus?: boolean}} [options]
 */
export function openPane(path, options) {
  const url = new URL(location.href);
  url.searchParams.delete("pane");
  if (path) url.searchParams.set("pane", path);
  return go(url.href.replaceAll("%2F", "/"), options);
}

/**
 * Change the address of what is shown, without loading anything.
 * @param {URL} url
 */
export function rename(url) {
  history.replaceState(null, "", url);
  shown = location.href;
  main.dataset.src = targets(url)[0][1];
}

/**
 * @param {URL} url
 * @returns {[HTMLElement, string][]}
 */
function targets(url) {
  const page = new URL(url);
  page.searchParams.delete("pane");
  const side = url.searchParams.get("pane") ?? "";
  // Only a path: the page key must not go to an address that a crafted link names.
  return [[main, page.pathname + page.search], [pane, /^\/\w/.test(side) ? side : ""]];
}

/**
 * @param {URL} url
 * @param {boolean} focus
 * @param {(address: string) => void} record puts the address in the history
 */
async function show(url, focus, record) {
  const [turn, landed] = [++latest, inFlight()];
  const stale = targets(url).filter(([region, src]) => (region.dataset.src ?? "") !== src);
  const fetched = await Promise.all(stale.map(([, src]) => src && fetchPage(src, url)));
  if (turn !== latest) return;
  const failure = fetched.find((result) => result instanceof Unreachable);
  if (failure && main.dataset.src) return report(failure);
  const moved = fetched.find((result) => result instanceof URL);
  if (moved) return show(moved, focus, record);
  record(url.href);
  shown = location.href;
  pane.hidden = !targets(url)[1][1];
  stale.forEach(([region, src], at) => place(region, src, /** @type {string | Error} */ (fetched[at])));
  landed();
  document.body.classList.remove("sidebar-open");
  loadSidebar();
  markPlace();
  const front = pane.hidden ? main : pane;
  if (focus && stale.length) (one("[autofocus]", front) ?? front).focus({ preventScroll: true });
}

/**
 * @param {string} src
 * @param {URL} page
 * @returns {Promise<string | URL | Error>} its HTML, or where it has moved
 */
async function fetchPage(src, page) {
  const url = new URL(src, page);
  if (!url.searchParams.has("community")) url.searchParams.set("community", page.searchParams.get("community") ?? "");
  try {
    const response = await request(url.href);
    const moved = response.headers.get("X-Buzznode-Location");
    return moved ? new URL(moved, page) : await fragment(response);
  } catch (error) {
    return /** @type {Error} */ (error);
  }
}

/**
 * @param {HTMLElement} region
 * @param {string} src
 * @param {string | Error} content
 */
function place(region, src, content) {
  region.dataset.src = src;
  region.replaceChildren();
  activate();
  if (content instanceof Error) fail(region, content);
  else fill(region, content);
}

/** That of the community in the address bar. */
function loadSidebar() {
  const src = locate("/sidebar").href;
  if (sidebar.dataset.src === src) return;
  sidebar.dataset.src = src;
  refresh(sidebar);
}

/** Show in the sidebar and the tab's title where the owner is, and how much waits for them. */
function markPlace() {
  for (const link of sidebar.querySelectorAll("a"))
    link.ariaCurrent = `${location.pathname}/`.startsWith(`${link.pathname}/`) ? "page" : null;
  const waiting = all(".badge", sidebar).reduce((sum, badge) => sum + parseInt(badge.textContent ?? ""), 0);
  const heading = one("h1", main)?.textContent.trim();
  document.title = `${waiting ? `(${waiting}) ` : ""}${heading ? `${heading} · ` : ""}buzznode`;
}

export function startRouting() {
  const replace = (/** @type {string} */ address) => history.replaceState(null, "", address);
  sidebar.addEventListener("region:after", markPlace);
  addEventListener("popstate", async () => {
    if (await mayLeave(main, pane)) show(new URL(location.href), true, replace);
    else history.pushState(null, "", shown);
  });
  const showing = show(new URL(location.href), true, replace);
  loadSidebar();
  return showing;
}
