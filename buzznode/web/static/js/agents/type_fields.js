// Shows the fields of the chosen agent type. The others are disabled, so that they are not sent.

import { one } from "../frame/dom.js";

/** @param {HTMLElement} group */
export function mount(group) {
  const choice = one("select", group);
  const update = () => {
    for (const fields of group.querySelectorAll("fieldset")) fields.hidden = fields.disabled = fields.dataset.type !== choice.value;
  };
  choice.addEventListener("change", update);
  update();
}
