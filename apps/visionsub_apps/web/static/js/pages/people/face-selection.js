/** A grid of faces that can be selected, and the bar that acts on the selection. */

/** @import { Face, FaceGroup } from "../../types.js" */
/** @import { Selection, ViewContext } from "./page.js" */

import { createButton } from "../../components/controls.js";
import { createElement, setChildren } from "../../core/dom.js";
import { formatCount } from "../../core/format.js";
import { describeLastFaceRule, nameFaces, removeFaces } from "./actions.js";
import { viewPhotos } from "./photo-viewer.js";
import { createFaceTile, FACE_LAYOUT } from "./tiles.js";

/**
 * Return the bar and the grid. A click toggles a face, and Shift extends from the last one.
 * @param {FaceGroup} group
 * @param {ViewContext} context
 * @param {Selection} view
 */
export function createFaceSelection({ name, faces }, context, view) {
  const selection = new Set(
    faces.filter(({ id }) => view.kind === "singles" && id === view.clickedId),
  );
  let anchorIndex = 0;
  const status = createElement("span", { className: "grow muted", role: "status" });
  const actions = createElement("div", "row");
  const toggleAll = createButton(
    "",
    () => {
      if (selection.size) selection.clear();
      else for (const face of faces) selection.add(face);
      updateSelection();
    },
    { variant: "quiet" },
  );

  /**
   * @param {Face} face
   * @param {number} index
   */
  function createCell(face, index) {
    const tile = createFaceTile(face, ({ shiftKey }) => {
      const range = faces.slice(Math.min(anchorIndex, index), Math.max(anchorIndex, index) + 1);
      if (shiftKey) for (const item of range) selection.add(item);
      else if (!selection.delete(face)) selection.add(face);
      anchorIndex = index;
      updateSelection();
    });
    tile.ariaPressed = String(selection.has(face));
    return tile;
  }

  function updateSelection() {
    for (const [index, tile] of grid.cells) {
      tile.ariaPressed = String(selection.has(/** @type {Face} */ (faces[index])));
    }
    toggleAll.textContent = selection.size ? "Select none" : "Select all";
    status.textContent = selection.size
      ? `${selection.size.toLocaleString("en")} selected`
      : `Select faces to ${name ? "move, split off or remove" : "name"} them.`;
    setChildren(actions, ...(selection.size ? createActions([...selection]) : []));
  }

  /** @param {Face[]} selected */
  function createActions(selected) {
    const count = formatCount(selected.length, "face");
    const paths = [...new Set(selected.flatMap((face) => face.photos))];
    const otherNames = context.names.filter((other) => other !== name);
    const rule = name ? ` ${describeLastFaceRule(name)}` : "";
    /** @param {string} label @param {string} title @param {string} text @param {string[]} names */
    const createNamingButton = (label, title, text, names) =>
      createButton(`${label}…`, async () => {
        const question = { title, text: text + rule, action: label };
        if (await nameFaces(selected, question, names)) await context.reload();
      });
    const removeSelected = async () => {
      if (await removeFaces(selected, name)) await context.reload();
    };
    const [anyName, newName] = ["Choose a person, or type a new name.", "Name the new person."];
    return [
      paths.length > 0 && createButton("View", () => viewPhotos(paths, 0)),
      !name && createNamingButton("Name", `Name ${count}`, anyName, otherNames),
      name && createNamingButton("Move", `Move ${count}`, anyName, otherNames),
      name && createNamingButton("Split off", `Split off ${count}`, newName, []),
      view.kind !== "removed" && createButton("Remove", removeSelected, { variant: "danger" }),
    ];
  }

  const grid = context.createGrid(faces, createCell, FACE_LAYOUT);
  updateSelection();
  return [createElement("div", "row selection-bar", status, toggleAll, actions), grid.element];
}
