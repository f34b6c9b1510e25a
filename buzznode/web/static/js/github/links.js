// A message's pull requests are a live region only while they are in view, since each refresh can run gh.

import { refresh } from "../frame/regions.js";

const REFRESH_MS = 20_000;

/**
 * @param {HTMLElement} element
 * @param {AbortSignal} signal
 */
export function mount(element, signal) {
  const update = () => document.hidden || refresh(element);
  const observer = new IntersectionObserver((entries) => {
    if (entries.at(-1)?.isIntersecting) {
      Object.assign(element.dataset, { src: element.dataset.url, live: "plugin plugin:github" });
      update();
    } else {
      delete element.dataset.src;
      delete element.dataset.live;
    }
  });
  observer.observe(element);
  const timer = setInterval(update, REFRESH_MS);
  document.addEventListener("visibilitychange", update, { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    clearInterval(timer);
  });
}
