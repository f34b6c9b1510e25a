import "../chat/delivery.js";
import "./actions.js";
import "./shortcuts.js";
import { op } from "./api.js";
import { startListening } from "./live.js";
import { startRouting } from "./router.js";

const { key, path } = document.body.dataset;
if (key) {
  localStorage.setItem("key", key);
  delete document.body.dataset.key;
  history.replaceState(null, "", path);
}
await startRouting();
startListening();

const PRESENCE_MS = 60_000;
setInterval(() => document.hasFocus() && op("member.announce", { state: "online" }).catch(() => {}), PRESENCE_MS);
