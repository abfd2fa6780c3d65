/** The ways in which files get onto a page: the picker, uploads and the samples. */

/** @import { FilePageName, FileReference } from "../types.js" */

import { fetchJson } from "../core/api.js";
import { createButton, createEmptyState } from "./controls.js";
import { confirmAction } from "./dialogs.js";
import { pickFiles } from "./file-picker.js";
import { showProgress, showToast } from "./tray.js";
import { uploadFiles } from "./uploads.js";

export class SourceControls {
  #page;
  #onChange;

  /**
   * @param {FilePageName} page
   * @param {(addedIds: string[]) => Promise<unknown>} onChange
   */
  constructor(page, onChange) {
    this.#page = page;
    this.#onChange = onChange;
    this.noun = page === "video" ? "video" : "photo";
  }

  /** @returns {Promise<FileReference[]>} */
  listFiles() {
    return fetchJson("GET", `files/sources/${this.#page}`);
  }

  /** @param {File[]} files */
  async addUploads(files) {
    if (files.length) await this.#addSources(await uploadFiles(this.#page, files));
  }

  createAddButton(variant = "") {
    const pickAndAdd = async () => {
      const { ids, uploads } = await pickFiles(this.#page, this.noun);
      this.#addSources(ids); // not awaited, so that more can be added during a scan
      this.addUploads(uploads);
    };
    return createButton(`Add ${this.noun}s`, pickAndAdd, { variant, icon: "plus" });
  }

  createSampleButton() {
    return createButton("Try the sample", async () => {
      const bar = showProgress("Rendering the sample");
      /** @type {FileReference[]} */
      const files = await fetchJson("POST", `files/samples/${this.#page}`).finally(bar.close);
      await this.#onChange(files.map((file) => file.id));
    });
  }

  createClearButton() {
    const question = {
      title: `Take all ${this.noun}s off this page?`,
      text: "No file is deleted. Names, settings and outputs are kept for when you add them again.",
      action: "Clear list",
    };
    const clearSources = () => fetchJson("DELETE", `files/sources/${this.#page}`);
    const confirmAndClear = async () => {
      if (await confirmAction(question, clearSources)) await this.#onChange([]);
    };
    return createButton("Clear list", confirmAndClear, { variant: "quiet" });
  }

  /**
   * @param {string} title
   * @param {string} text
   */
  createEmptyState(title, text) {
    const hint = `${text} Add ${this.noun}s from the served directory, or drop them here.`;
    const buttons = [this.createAddButton("primary"), this.createSampleButton()];
    return createEmptyState(this.#page, title, hint, ...buttons);
  }

  /** @param {string[]} paths */
  async #addSources(paths) {
    if (!paths.length) return;
    await fetchJson("POST", `files/sources/${this.#page}`, { body: { paths } });
    if ((await this.listFiles()).length) await this.#onChange(paths);
    else showToast(`That directory has no ${this.noun}s. Add another one.`, { isError: true });
  }
}
