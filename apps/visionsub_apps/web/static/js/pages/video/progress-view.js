/** During the analysis: the latest frame of the overlay. The tray has the progress bar. */

/** @import { Job, Size } from "../../types.js" */

import { createFrame } from "../../components/controls.js";
import { sendRequest } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { createElement, showBlob } from "../../core/dom.js";

/**
 * @param {Job} job
 * @param {Size} size
 */
export function createProgressView(job, size) {
  const image = createElement("img", { alt: "The latest analyzed frame", hidden: true });
  const message = createElement("p", "stage-message", "Starting the analysis…");
  const label = createElement("span", "stage-label", "Analyzing");
  const element = createElement("div", "stage", createFrame(size, image), label, message);
  const updatePreview = coalesceCalls(async () => {
    const blob = await (await sendRequest("GET", `jobs/${job.id}/preview`)).blob();
    if (!blob.size) return;
    await showBlob(image, blob);
    [image.hidden, message.hidden] = [false, true];
  });
  return { element, updatePreview };
}
