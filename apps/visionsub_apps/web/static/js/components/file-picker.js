/** A browser of the served directory. */

/** @import { DirectoryListing, FilePageName, FileReference } from "../types.js" */

import { fetchJson } from "../core/api.js";
import { createElement, setChildren } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { createButton } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { createIcon } from "./icons.js";

/**
 * Resolve with the ids of the selected files or directory, or with files to upload.
 * @param {FilePageName} page
 * @param {string} noun What the page reads, in the singular.
 * @returns {Promise<{ids: string[], uploads: File[]}>}
 */
export async function pickFiles(page, noun) {
  /** @type {Set<string>} */
  const selectedIds = new Set();
  let directoryId = "";
  const breadcrumbs = createElement("nav", { className: "row breadcrumbs", ariaLabel: "Location" });
  const list = createElement("ul", "file-list");
  const accept = page === "video" ? "video/*,.mkv,.mts,.ts" : "image/*,.heic";
  const input = createElement("input", { type: "file", multiple: true, hidden: true, accept });
  input.onchange = () => dialog.close();
  const submit = createButton("", () => dialog.close("confirmed"), { variant: "primary" });

  function updateSubmitButton() {
    const count = selectedIds.size;
    submit.textContent = count ? `Add ${formatCount(count, noun)}` : "Add this directory";
  }

  /** @param {string} id */
  async function openDirectory(id) {
    /** @type {DirectoryListing} */
    const listing = await fetchJson("GET", "files", { query: { page, path: id } });
    directoryId = id;
    const rows = [
      ...listing.directories.map(createDirectoryRow),
      ...listing.files.map(createFileRow),
    ];
    list.replaceChildren();
    for (const row of rows) list.append(createElement("li", {}, row));
    if (!rows.length) {
      const text = `This directory has no ${noun}s. Go back, or upload some.`;
      list.append(createElement("li", {}, createElement("p", "muted", text)));
    }
    setChildren(breadcrumbs, ...listing.ancestors.map(createBreadcrumb));
    if (list.isConnected) (list.querySelector("button") ?? submit).focus();
  }

  /**
   * @param {FileReference} directory
   * @param {number} depth
   */
  function createBreadcrumb({ id, name }, depth) {
    const icon = depth ? "forward" : "directory";
    return createButton(name || "/", () => openDirectory(id), { variant: "quiet", icon });
  }

  /** @param {FileReference} directory */
  function createDirectoryRow({ id, name }) {
    const properties = { className: "list-row", onclick: () => openDirectory(id) };
    const label = createElement("bdi", "truncate", name);
    return createElement("button", properties, createIcon("directory"), label);
  }

  /** @param {FileReference} file */
  function createFileRow({ id, name }) {
    const checkbox = createElement("input", { type: "checkbox", checked: selectedIds.has(id) });
    checkbox.onchange = () => {
      if (!selectedIds.delete(id)) selectedIds.add(id);
      updateSubmitButton();
    };
    const label = createElement("bdi", "truncate", name);
    return createElement("label", "list-row checkbox", checkbox, label);
  }

  updateSubmitButton();
  await openDirectory("");
  const title = `Add ${noun}s`;
  const footer = createElement(
    "footer",
    "row",
    createButton("Upload…", () => input.click(), { icon: "upload" }),
    createElement("span", "grow"),
    createButton("Cancel", () => dialog.close()),
    submit,
  );
  const heading = createElement("h2", {}, title);
  const content = createElement("div", "stack", heading, breadcrumbs, list, footer, input);
  const { dialog, closed } = openDialog(title, content);
  if ((await closed) !== "confirmed") return { ids: [], uploads: [...(input.files ?? [])] };
  return { ids: selectedIds.size ? [...selectedIds] : [directoryId], uploads: [] };
}
