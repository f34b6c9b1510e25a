// What the owner has chosen for this browser.

import { toast } from "./toasts.js";

/** @param {string} theme */
export function setTheme(theme) {
  localStorage.setItem("theme", theme);
  document.documentElement.dataset.theme = theme;
}

/** Whether a composer starts with the agents that the owner last mentioned there. */
export const remembersAgents = () => localStorage.getItem("remember") !== "off";

export function toggleRemembering() {
  localStorage.setItem("remember", remembersAgents() ? "off" : "on");
  showState();
  toast(remembersAgents() ? "Mentioned agents are remembered" : "Mentioned agents are no longer remembered");
}

const showState = () => document.body.classList.toggle("remembering", remembersAgents());

showState();
