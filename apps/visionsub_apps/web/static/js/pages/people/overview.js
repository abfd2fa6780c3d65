/** All people and unnamed groups. */

/** @import { SourceControls } from "../../components/sources.js" */
/** @import { FaceGroup, PeopleOverview } from "../../types.js" */
/** @import { ViewContext } from "./page.js" */

import {
  createButton,
  createEmptyState,
  createMessageList,
  createPageHeader,
} from "../../components/controls.js";
import { createElement } from "../../core/dom.js";
import { formatCount } from "../../core/format.js";
import { exportXmp } from "./actions.js";
import {
  createFaceTile,
  createGroupTile,
  FACE_LAYOUT,
  GROUP_LAYOUT,
  UNNAMED_LAYOUT,
} from "./tiles.js";

/**
 * @param {PeopleOverview} overview
 * @param {SourceControls} sources
 * @param {ViewContext} context
 */
export function createOverview(overview, sources, context) {
  const { groups, removed, errors, photo_count: photoCount } = overview;
  const people = groups.filter((group) => group.name !== null);
  const unnamed = groups.filter((group) => group.name === null && group.faces.length > 1);
  const singles = listSingleFaces(overview);
  const counts = [
    formatCount(people.length, "named person", "named people"),
    formatCount(photoCount, "photo"),
  ];
  const showRemoved = () => context.select({ kind: "removed" });
  const header = createPageHeader(
    "People",
    groups.length || photoCount ? counts.join(" · ") : "Find everyone in your photos",
    photoCount > 0 && sources.createClearButton(),
    removed.length > 0 &&
      createButton(`Removed (${removed.length})`, showRemoved, { variant: "quiet" }),
    photoCount > 0 && createButton("Export XMP", exportXmp, { icon: "download" }),
    photoCount > 0 && sources.createAddButton("primary"),
  );

  /** @param {FaceGroup} group */
  const createCell = (group) =>
    createGroupTile(group, () =>
      context.select(
        group.name === null
          ? { kind: "group", faceIds: new Set(group.faces.map((face) => face.id)) }
          : { kind: "person", name: group.name },
      ),
    );
  const singlesGrid = context.createGrid(
    singles,
    (face) => createFaceTile(face, () => context.select({ kind: "singles", clickedId: face.id })),
    FACE_LAYOUT,
  );
  return [
    header,
    overview.unscanned_count > 0 && !context.isScanning && createResumeNotice(overview, context),
    errors.length > 0 &&
      createMessageList(`${formatCount(errors.length, "photo")} could not be read`, errors),
    people.length > 0 && createHeading("Named", ""),
    people.length > 0 && context.createGrid(people, createCell, GROUP_LAYOUT).element,
    unnamed.length > 0 && createHeading("Unnamed groups", "Open one to name it."),
    unnamed.length > 0 && context.createGrid(unnamed, createCell, UNNAMED_LAYOUT).element,
    singles.length > 0 && createHeading("Single faces", "They match nobody else."),
    singles.length > 0 && singlesGrid.element,
    createPlaceholder(overview, sources, context),
  ];
}

/** @param {PeopleOverview} overview */
export function listSingleFaces({ groups }) {
  return groups.flatMap(({ name, faces }) => (name === null && faces.length === 1 ? faces : []));
}

/**
 * @param {string} title
 * @param {string} hint
 */
function createHeading(title, hint) {
  const children = [createElement("h2", {}, title), createElement("span", "muted", hint)];
  return createElement("div", "row section-heading", ...children);
}

/**
 * @param {PeopleOverview} overview
 * @param {ViewContext} context
 */
function createResumeNotice({ unscanned_count: count }, context) {
  const text = createElement("span", "grow", `Not searched yet: ${formatCount(count, "photo")}.`);
  return createElement("div", "notice row", text, createButton("Resume", context.scanPhotos));
}

/**
 * @param {PeopleOverview} overview
 * @param {SourceControls} sources
 * @param {ViewContext} context
 */
function createPlaceholder({ groups, photo_count: photoCount }, sources, { isScanning }) {
  if (photoCount && groups.length) return null;
  if (isScanning) {
    const text = "The groups appear when the search ends. You can use the other pages meanwhile.";
    return createEmptyState("people", "Finding faces…", text);
  }
  return photoCount
    ? sources.createEmptyState("No faces found", "Faces must be roughly frontal.")
    : sources.createEmptyState(
        "Group your photos by person",
        "Name a group once to find them all.",
      );
}
