/** The cells of the People page's grids. */

/** @import { Face, FaceGroup } from "../../types.js" */

import { buildUrl } from "../../core/api.js";
import { createElement } from "../../core/dom.js";
import { formatCount, formatFileId } from "../../core/format.js";
import { createCrop } from "./crops.js";

export const GROUP_LAYOUT = { minWidth: 108, gap: 20, captionHeight: 50 };
export const UNNAMED_LAYOUT = { ...GROUP_LAYOUT, captionHeight: 28 };
export const FACE_LAYOUT = { minWidth: 100, gap: 8 };
export const PHOTO_LAYOUT = { minWidth: 170, gap: 12, captionHeight: 28 };
const THUMBNAIL_SIDE_PX = 480;

/**
 * @param {FaceGroup} group
 * @param {() => void} onclick
 */
export function createGroupTile({ name, faces }, onclick) {
  return createElement(
    "button",
    { className: "tile group", onclick },
    faces[0] && createCrop(faces[0].id),
    name !== null && createElement("bdi", { className: "truncate", title: name }, name),
    createElement("span", "muted", formatCount(faces.length, "face")),
  );
}

/**
 * @param {Face} face
 * @param {(event: MouseEvent) => void} onclick
 */
export function createFaceTile(face, onclick) {
  const title = face.photos[0] ? `Face in ${formatFileId(face.photos[0])}` : "Enrolled face";
  const properties = { className: "tile face", title, ariaLabel: title, onclick };
  return createElement("button", properties, createCrop(face.id));
}

/**
 * @param {string} path
 * @param {() => void} onclick
 */
export function createPhotoTile(path, onclick) {
  const src = buildUrl("files/image", { path, side: THUMBNAIL_SIDE_PX });
  const title = formatFileId(path);
  return createElement(
    "button",
    { className: "tile photo", title, onclick },
    createElement("img", { src, alt: "" }),
    createElement("bdi", "muted truncate", title.split("/").at(-1)),
  );
}
