// Bringing the page up to date with fresh HTML, while focus, scroll, selection and typed text stay.
//
// Children are paired by `id` or `data-key`, else by position. An element with `data-keep` and a form
// with unsaved changes are left as they are.

/** The browser and our scripts own these. */
const LOCAL_ATTRIBUTES = new Set(["open", "style", "data-dirty", "aria-busy"]);

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element && (node.getAttribute("id") ?? node.getAttribute("data-key"))) || "";

/**
 * @param {Element} parent
 * @param {ParentNode} fresh
 */
export function morphChildren(parent, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  /** @type {Map<string, ChildNode>} */
  const keyed = new Map();
  for (const child of [...parent.childNodes]) {
    const key = keyOf(child);
    if (key && keys.has(key)) keyed.set(key, child);
    else if (key) child.remove();
  }
  let next = parent.firstChild;
  for (const child of wanted) {
    const key = keyOf(child);
    // Moving an element would cost it its focus, so drop what stands in its way instead.
    while (next && keyed.has(key) && !keyOf(next)) {
      const stale = next;
      next = next.nextSibling;
      stale.remove();
    }
    const old = key ? keyed.get(key) : next && !keyOf(next) ? next : undefined;
    keyed.delete(key);
    if (old && isSameSort(old, child)) {
      if (old === next) next = next.nextSibling;
      else parent.insertBefore(old, next);
      morph(old, child);
    } else parent.insertBefore(child, next);
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[data-keep], [data-dirty]") || old.isEqualNode(fresh)) return;
  if (fresh.hasAttribute("data-load") && old.getAttribute("data-src") === fresh.getAttribute("data-src")) return;
  // A button that now does something else is not the one that is at work.
  if (["data-op", "data-args"].some((name) => old.getAttribute(name) !== fresh.getAttribute(name))) old.removeAttribute("aria-busy");
  for (const { name } of [...old.attributes])
    if (!fresh.hasAttribute(name) && !LOCAL_ATTRIBUTES.has(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (old.getAttribute(name) !== value && name !== "open") old.setAttribute(name, value);
  morphChildren(old, fresh);
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function isSameSort(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) return old.nodeName === fresh.nodeName;
  const marks = fresh.hasAttribute("data-load") ? ["data-component", "data-src"] : ["data-component", "data-keep"];
  return old.nodeName === fresh.nodeName && marks.every((name) => old.getAttribute(name) === fresh.getAttribute(name));
}
