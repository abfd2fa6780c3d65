/** Copying files into the served directory. */

/** @import { FilePageName, FileReference } from "../types.js" */

import { buildUrl, fetchJson, parseError, UserError } from "../core/api.js";
import { formatCount } from "../core/format.js";
import { showProgress, showToast } from "./tray.js";

/**
 * Upload `files` one by one, report those that fail, and resolve with the ids of the others.
 * @param {FilePageName} page
 * @param {File[]} files
 */
export async function uploadFiles(page, files) {
  /** @type {{max_upload_bytes: number}} */
  const { max_upload_bytes: maxBytes } = await fetchJson("GET", "files/root");
  const controller = new AbortController();
  const title = `Uploading ${formatCount(files.length, "file")}`;
  const bar = showProgress(title, () => controller.abort());
  const [ids, warnings] = /** @type {[string[], string[]]} */ ([[], []]);
  for (const [index, file] of files.entries()) {
    if (controller.signal.aborted) break;
    /** @param {number} fraction */
    const onProgress = (fraction) => bar.setProgress((index + fraction) / files.length, "");
    try {
      if (file.size > maxBytes) {
        const limit = `${maxBytes / 1e9} GB`;
        throw new UserError(`${file.name} is over ${limit}; copy it into the served directory.`);
      }
      ids.push((await uploadFile(page, file, controller.signal, onProgress)).id);
    } catch (error) {
      if (!controller.signal.aborted) warnings.push(/** @type {Error} */ (error).message);
    }
  }
  bar.close();
  if (warnings.length > 1) showToast("Some files were not added.", { isError: true, warnings });
  else if (warnings[0]) showToast(warnings[0], { isError: true });
  return ids;
}

/**
 * List the files of a drop, including those in dropped directories.
 * @param {DataTransfer} transfer
 */
export async function listDroppedFiles(transfer) {
  const items = [...transfer.items].map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
  const lists = items.map((item) => (item instanceof File ? [item] : item ? readEntry(item) : []));
  return (await Promise.all(lists)).flat();
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<File[]>}
 */
async function readEntry(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) {
    const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
    return [await new Promise(fileEntry.file.bind(fileEntry))];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const files = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const entries = await new Promise(reader.readEntries.bind(reader)); // 100 at a time
    if (!entries.length) return files;
    files.push(...(await Promise.all(entries.map(readEntry))).flat());
  }
}

/**
 * Unlike `fetch`, XMLHttpRequest reports the progress of an upload.
 * @param {FilePageName} page
 * @param {File} file
 * @param {AbortSignal} signal
 * @param {(fraction: number) => void} onProgress
 * @returns {Promise<FileReference>}
 */
function uploadFile(page, file, signal, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    signal.onabort = () => request.abort();
    request.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
    request.onloadend = () => {
      if (request.status === 200) resolve(JSON.parse(request.responseText));
      else if (request.status) reject(parseError(request.responseText));
      else reject(new UserError(`${file.name} could not be sent; try again.`));
    };
    request.open("POST", buildUrl("files/upload", { page, name: file.name }));
    request.send(file);
  });
}
