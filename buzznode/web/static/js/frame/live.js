// News from the node. A browser allows six connections to a host, so one tab holds the stream for all.

import { lines, request } from "./api.js";
import { one } from "./dom.js";
import { notify } from "./notifications.js";
import { changed, EVERYTHING } from "./regions.js";

/**
 * @typedef {object} News
 * @property {string[]} [topics]
 * @property {{place: string, name: string, stopped: boolean}[]} [typing]
 * @property {import("./notifications.js").Notice[]} [notices]
 * @property {string} [version] in the first line after connecting
 * @property {"offline" | "locked"} [trouble]
 * @property {boolean} [asking] a new tab wants to know of any trouble
 */

const RETRY_MS = [200, 500, 1000, 2000];
const tabs = new BroadcastChannel("live");
/** @type {News["trouble"]} */
let trouble;

/** @param {News} news */
function receive(news) {
  if (news.asking) return void (trouble && tabs.postMessage({ trouble }));
  trouble = news.trouble;
  one("#offline").hidden = trouble !== "offline";
  one("#locked").hidden = trouble !== "locked";
  if (news.version) {
    one("#outdated").hidden = import.meta.url.includes(news.version);
    changed([EVERYTHING]);
    document.dispatchEvent(new Event("live:connected"));
  } else if (news.topics) changed(news.topics);
  for (const typing of news.typing ?? []) document.dispatchEvent(new CustomEvent("live:typing", { detail: typing }));
}

/** @param {News} news */
function share(news) {
  tabs.postMessage(news);
  receive(news);
}

async function listen() {
  for (let failures = 0; ; failures++) {
    /** @type {News["trouble"]} */
    let cause = "offline";
    try {
      for await (const news of lines(await request("/live"))) {
        if (news.trouble) cause = news.trouble;
        else {
          failures = 0;
          share(news);
          news.notices?.forEach(notify);
        }
      }
    } catch {
      // Shown by the banner below, unless the first retry succeeds.
    }
    if (failures) share({ trouble: cause });
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS[failures] ?? RETRY_MS.at(-1)));
  }
}

tabs.addEventListener("message", ({ data }) => receive(data));

export function startListening() {
  tabs.postMessage({ asking: true });
  navigator.locks.request("live", listen);
}
