/** A dialog that steps through photos. */

import { createIconButton } from "../../components/controls.js";
import { openDialog } from "../../components/dialogs.js";
import { buildUrl } from "../../core/api.js";
import { createElement } from "../../core/dom.js";
import { formatFileId } from "../../core/format.js";

const IMAGE_SIDE_PX = 2048;

/**
 * @param {string[]} paths
 * @param {number} startIndex
 */
export function viewPhotos(paths, startIndex) {
  let index = startIndex;
  const image = createElement("img", "viewer-image");
  const caption = createElement("bdi", "truncate");
  const position = createElement("span", "muted");

  /** @param {number} step */
  function showPhoto(step) {
    index = (index + step + paths.length) % paths.length;
    const path = paths[index] ?? "";
    image.src = buildUrl("files/image", { path, side: IMAGE_SIDE_PX });
    image.alt = caption.textContent = formatFileId(path);
    position.textContent = `${index + 1} of ${paths.length}`;
  }

  const header = createElement(
    "div",
    "row",
    createElement("h2", "grow", caption),
    createIconButton("back", "Previous photo", () => showPhoto(-1)),
    position,
    createIconButton("forward", "Next photo", () => showPhoto(1)),
    createIconButton("close", "Close", () => dialog.close()),
  );
  const { dialog } = openDialog("Photo", createElement("div", "stack", header, image));
  dialog.onkeydown = ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") showPhoto(key === "ArrowLeft" ? -1 : 1);
  };
  showPhoto(0);
}
