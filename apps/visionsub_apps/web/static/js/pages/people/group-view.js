/** One person or unnamed group, the single faces, or the removed ones. */

/** @import { FaceGroup } from "../../types.js" */
/** @import { Selection, ViewContext } from "./page.js" */

import {
  createButton,
  createIconButton,
  createPageHeader,
  createSegmentedControl,
} from "../../components/controls.js";
import { createElement, setChildren } from "../../core/dom.js";
import { formatCount } from "../../core/format.js";
import { forgetPerson, mergePerson, nameFaces, renamePerson } from "./actions.js";
import { createFaceSelection } from "./face-selection.js";
import { viewPhotos } from "./photo-viewer.js";
import { createPhotoTile, PHOTO_LAYOUT } from "./tiles.js";

const TITLES = { group: "Unnamed group", singles: "Single faces", removed: "Removed" };

/**
 * @param {FaceGroup} group
 * @param {Selection} selection
 * @param {ViewContext} context
 */
export function createGroupView(group, selection, context) {
  const paths = [...new Set(group.faces.flatMap((face) => face.photos))];
  const faceView = createFaceSelection(group, context, selection);
  const photoGrid = context.createGrid(
    paths,
    (path, index) => createPhotoTile(path, () => viewPhotos(paths, index)),
    PHOTO_LAYOUT,
  );
  const body = createElement("div", "stack", ...faceView);
  const tabs = createSegmentedControl(
    "View",
    { faces: "Faces", photos: "Photos" },
    "faces",
    (tab) => setChildren(body, ...(tab === "faces" ? faceView : [photoGrid.element])),
  );
  const counts = [formatCount(group.faces.length, "face"), formatCount(paths.length, "photo")];
  const header = createPageHeader(
    selection.kind === "person" ? selection.name : TITLES[selection.kind],
    counts.slice(0, paths.length ? 2 : 1).join(" · "),
    paths.length > 0 && tabs,
    selection.kind === "group" && createNamingButton(group, context),
    ...(selection.kind === "person" ? createPersonButtons(selection.name, context) : []),
  );
  header.prepend(createIconButton("back", "All people", () => context.select(null)));
  return [header, body];
}

/**
 * @param {FaceGroup} group
 * @param {ViewContext} context
 */
function createNamingButton({ faces }, context) {
  const question = {
    title: "Who is this?",
    text: "Type a new name, or choose a person to merge these faces into.",
    action: "Save",
  };
  const nameGroup = async () => {
    if (await nameFaces(faces, question, context.names)) await context.select(null);
  };
  return createButton("Name this group", nameGroup, { variant: "primary" });
}

/**
 * @param {string} name
 * @param {ViewContext} context
 */
function createPersonButtons(name, context) {
  const otherNames = context.names.filter((other) => other !== name);
  /** @param {string | null} newName */
  const showPerson = async (newName) => {
    if (newName) await context.select({ kind: "person", name: newName });
  };
  const forget = async () => (await forgetPerson(name)) && context.select(null);
  return [
    createButton("Rename", () => renamePerson(name, otherNames).then(showPerson)),
    otherNames.length > 0 &&
      createButton("Merge…", () => mergePerson(name, otherNames).then(showPerson)),
    createButton("Forget", forget, { variant: "danger" }),
  ];
}
