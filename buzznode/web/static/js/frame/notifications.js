// Desktop notifications, for when no tab of the node is being looked at.

import { go } from "./router.js";
import { toast } from "./toasts.js";

/** @typedef {{tag: string, title: string, text: string, link: string}} Notice */

const notificationsAreOn = () =>
  localStorage.getItem("notifications") === "on" && Notification.permission === "granted";

export async function toggleNotifications() {
  const wanted = !notificationsAreOn();
  if (wanted && (await Notification.requestPermission()) !== "granted")
    return toast("The browser blocks notifications. Allow them in its settings for this site.", "error");
  localStorage.setItem("notifications", wanted ? "on" : "off");
  showState();
  toast(wanted ? "Notifications are on for mentions, direct messages and approvals" : "Notifications are off");
}

/** @param {Notice} notice */
export async function notify({ tag, title, text, link }) {
  if (!notificationsAreOn()) return;
  const { held = [] } = await navigator.locks.query();
  if (held.some((lock) => lock.name === "focus")) return;
  new Notification(title, { body: text, tag }).onclick = () => {
    window.focus();
    go(link);
  };
}

/** A lock, because the browser lets go of it however the tab ends. */
function holdFocus() {
  const untilBlur = () => new Promise((resolve) => addEventListener("blur", resolve, { once: true }));
  navigator.locks.request("focus", { mode: "shared" }, () => document.hasFocus() && untilBlur());
}

const showState = () => document.body.classList.toggle("notifying", notificationsAreOn());

showState();
addEventListener("focus", holdFocus);
holdFocus();
