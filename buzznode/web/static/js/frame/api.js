// Every request to the node goes through here, with the page key that proves it comes from this origin.

export class Unreachable extends Error {
  constructor() {
    super("The node cannot be reached. Nothing that you typed is lost.");
  }
}

/**
 * The link can break before a reply, or in the middle of one.
 * @param {Error} error
 * @returns {never}
 */
function cutOff(error) {
  throw error.name === "AbortError" ? error : new Unreachable();
}

const community = () => new URLSearchParams(location.search).get("community");

/**
 * A URL of the node, in the tab's community unless it names its own.
 * @param {string} path
 */
export function locate(path) {
  const url = new URL(path, location.href);
  const current = community();
  if (current && !url.searchParams.has("community")) url.searchParams.set("community", current);
  return url;
}

/**
 * Throws the node's own words if it refuses.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options = {}) {
  const headers = { ...options.headers, "X-Buzznode-Key": localStorage.getItem("key") ?? "" };
  const response = await fetch(locate(path), { ...options, headers }).catch(cutOff);
  if (response.status === 401) location.assign("/signed-out");
  if (response.status === 503) throw new Unreachable();
  if (!response.ok) throw new Error(sentence((await response.json()).error));
  return response;
}

/**
 * HTML that the node rendered. A link can name any route, and some return a message or a file as it was written.
 * @param {Response} response
 */
export async function fragment(response) {
  if (response.headers.get("content-type")?.startsWith("text/html")) return response.text().catch(cutOff);
  response.body?.cancel();
  throw new Error("This address is not a page.");
}

/**
 * The JSON lines of a response, as they arrive.
 * @param {Response} response
 * @returns {AsyncGenerator<any>}
 */
export async function* lines(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(cutOff);
    if (done) return;
    const whole = (rest + value).split("\n");
    rest = whole.pop() ?? "";
    for (const line of whole) yield JSON.parse(line);
  }
}

/**
 * Perform one of the owner's operations. Aborting `signal` cancels it in the node.
 * @param {string} name
 * @param {object} [args]
 * @param {{onItem?: (item: any) => void, signal?: AbortSignal}} [options]
 * @returns {Promise<any>}
 */
export async function op(name, args = {}, { onItem, signal } = {}) {
  return outcome(await request(`/api/${name}`, { method: "POST", body: JSON.stringify(args), signal }), onItem);
}

/**
 * The result of work that the node reports on as it goes.
 * @param {Response} response
 * @param {(item: any) => void} [onItem]
 * @returns {Promise<any>}
 */
export async function outcome(response, onItem) {
  for await (const line of lines(response)) {
    if ("error" in line) throw new Error(sentence(line.error));
    if ("result" in line) return line.result;
    onItem?.(line.item);
  }
  throw new Unreachable();
}

/**
 * Save what a route returns as a file.
 * @param {string} path
 * @param {string} name
 */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} text */
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
