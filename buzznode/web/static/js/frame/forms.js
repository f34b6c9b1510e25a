// A form's fields as an operation's arguments.

/**
 * Dots in a name nest (`settings.name`), and `name[]` gathers a list. A checkbox is a boolean and a number
 * field a number. `data-as` converts text: to a `"number"`, a list of `"lines"`, or `"pairs"` of `NAME=VALUE`.
 * `data-optional` leaves out what is empty. A form with `data-changes-only` leaves out what the owner did not change.
 * @param {HTMLFormElement} form
 * @param {Record<string, any>} [args] added to
 */
export function valuesOf(form, args = {}) {
  for (const field of /** @type {Iterable<HTMLInputElement>} */ (form.querySelectorAll("input, select, textarea"))) {
    if (!field.name || field.matches(":disabled") || (field.type === "radio" && !field.checked)) continue;
    if ("changesOnly" in form.dataset && !isChanged(field)) continue;
    const path = field.name.replace(/\[\]$/, "").split(".");
    const name = /** @type {string} */ (path.pop());
    const holder = path.reduce((object, key) => (object[key] ??= {}), args);
    if (field.name.endsWith("[]")) {
      holder[name] ??= [];
      if (field.type !== "checkbox" || field.checked) holder[name].push(field.value);
    } else if (field.value || !("optional" in field.dataset)) holder[name] = valueOf(field);
  }
  return args;
}

/** @param {HTMLInputElement} field */
function isChanged(field) {
  if (field instanceof HTMLSelectElement) return !field.selectedOptions[0]?.defaultSelected;
  return field.value !== field.defaultValue || field.checked !== field.defaultChecked;
}

/** @param {HTMLInputElement} field */
function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  if (field.dataset.as === "number") return Number(field.value);
  if (!field.dataset.as) return field.value;
  const lines = field.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (field.dataset.as === "lines") return lines;
  return Object.fromEntries(lines.map((line) => [line.split("=")[0].trim(), line.replace(/^[^=]*=?\s*/, "")]));
}
