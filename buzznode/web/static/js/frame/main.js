import "./actions.js";
import "./shortcuts.js";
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
