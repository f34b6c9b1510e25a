// Small helpers that keep the other modules typed without casts.

/**
 * An element that the templates are known to hold.
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {any}
 */
export const one = (selector, within = document) => within.querySelector(selector);

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
export const all = (selector, within = document) => /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);

/**
 * The nearest match around an event's target.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export const around = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

/**
 * Children that are strings become text, never markup.
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * The one place where a string becomes markup. It must come from the node's templates.
 * @param {string} html
 */
export const parse = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;

/**
 * The item before or after `current`, going round at the ends.
 * @template T
 * @param {T[]} items
 * @param {T | null | undefined} current
 * @param {number} step
 */
export function neighbour(items, current, step) {
  const at = current ? items.indexOf(current) : -1;
  return at < 0 ? items.at(step < 0 ? -1 : 0) : items.at((at + step) % items.length);
}

/** @param {KeyboardEvent} event */
export const arrowStep = ({ key }) => (key === "ArrowDown" ? 1 : key === "ArrowUp" ? -1 : 0);
