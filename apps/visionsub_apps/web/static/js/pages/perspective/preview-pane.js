/** The corrected photo, which follows the settings as fast as the server answers. */

/** @import { PhotoSettings, Size, Warp } from "../../types.js" */

import { createFrame } from "../../components/controls.js";
import { sendRequest, UserError } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { createElement, showBlob } from "../../core/dom.js";

/**
 * @param {string} path
 * @param {Size} size
 * @param {PhotoSettings} settings Read at each update.
 * @param {(warp: Warp | null) => void} onWarp Called with null if the correction is refused.
 */
export function createPreviewPane(path, size, settings, onWarp) {
  const image = createElement("img", {
    className: "preview",
    alt: "The corrected photo",
    hidden: true,
  });
  const message = createElement("p", { className: "stage-message", role: "status", hidden: true });
  const label = createElement("span", "stage-label", "After");
  const frame = createFrame(size, image);
  const element = createElement("div", "stage", frame, label, message);

  /** @param {string} refusal */
  function showRefusal(refusal) {
    Object.assign(message, { textContent: refusal, hidden: !refusal });
    image.classList.toggle("stale", Boolean(refusal));
  }

  const updatePreview = coalesceCalls(async () => {
    const side = Math.ceil(devicePixelRatio * Math.max(frame.clientWidth, frame.clientHeight));
    if (!side) return; // it is not displayed
    try {
      const response = await sendRequest("POST", "perspective/preview", {
        query: { path, side },
        body: settings,
      });
      await showBlob(image, await response.blob());
      image.hidden = false;
      showRefusal("");
      onWarp(JSON.parse(response.headers.get("X-Warp") ?? ""));
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      showRefusal(error.message);
      onWarp(null);
    }
  });
  new ResizeObserver(updatePreview).observe(frame); // this also renders the first preview
  return { element, updatePreview };
}
