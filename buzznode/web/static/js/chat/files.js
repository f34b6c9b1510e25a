// A draft's attachments: chosen, pasted or dropped, and uploaded at once.

import { request } from "../frame/api.js";
import { element, one } from "../frame/dom.js";
import { toast } from "../frame/toasts.js";

export class Files {
  /** @type {import("./draft.js").Attachment[]} */
  ready = [];
  /** @type {Map<File, Promise<boolean>>} each resolves to whether it was stored */
  uploading = new Map();

  /**
   * @param {HTMLElement} form
   * @param {AbortSignal} signal
   * @param {() => void} onChange
   */
  constructor(form, signal, onChange) {
    this.list = one(".files", form);
    this.onChange = onChange;
    this.signal = signal;
    /** @type {HTMLInputElement} */
    const picker = one("[type=file]", form);
    const area = /** @type {HTMLElement} */ (form.closest("#main, #pane"));
    one("[data-attach]", form).onclick = () => picker.click();
    picker.onchange = () => {
      this.add(picker.files);
      picker.value = "";
    };
    form.addEventListener("paste", (event) => {
      const { clipboardData } = event;
      // Text copied from an office program comes with a picture of itself.
      if (!clipboardData?.files.length || (clipboardData.types.includes("text/html") && clipboardData.getData("text/plain"))) return;
      event.preventDefault();
      this.add(clipboardData.files);
    });
    for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"]))
      area.addEventListener(type, (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        form.classList.toggle("dropping", type === "dragover");
        if (type === "drop") this.add(event.dataTransfer.files);
      }, { signal });
  }

  /** @param {FileList | null} files */
  add(files) {
    for (const file of files ?? []) this.uploading.set(file, this.upload(file));
    this.show();
  }

  /** @param {File} file */
  async upload(file) {
    const { signal } = this;
    try {
      const response = await request(`/uploads?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file, signal });
      const tag = await response.json();
      this.ready.push({ name: file.name, tag });
      return true;
    } catch (error) {
      const cause = signal.aborted ? "You left before it was uploaded." : /** @type {Error} */ (error).message;
      toast(`${file.name} was not attached. ${cause}`, "error");
      return false;
    } finally {
      this.uploading.delete(file);
      if (!signal.aborted) this.onChange();
    }
  }

  show() {
    const name = (/** @type {{name: string}} */ file) => element("span", { class: "clip" }, file.name);
    const done = this.ready.map((file) => {
      const remove = element("button", { type: "button", class: "icon-button", "aria-label": `Remove ${file.name}` }, "×");
      remove.onclick = () => {
        this.ready = this.ready.filter((each) => each !== file);
        this.onChange();
      };
      return element("span", { class: "file" }, name(file), remove);
    });
    const going = [...this.uploading.keys()].map((file) => element("span", { class: "file" }, name(file), element("small", {}, "Uploading…")));
    this.list.replaceChildren(...done, ...going);
  }
}
