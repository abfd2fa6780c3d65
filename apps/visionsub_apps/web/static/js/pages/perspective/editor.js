/** One photo, before and after its correction. */

/** @import { Method, PhotoDetails, PhotoSettings, PhotoStatus, Size, Warp } from "../../types.js" */

import { createCheckbox, createFrame, createSegmentedControl } from "../../components/controls.js";
import { createDefaultShape, ShapeEditor } from "../../components/shape-editor.js";
import { buildUrl, fetchJson } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { createElement } from "../../core/dom.js";
import { runJob } from "../../core/jobs.js";
import { createPreviewPane } from "./preview-pane.js";
import { createSidebar } from "./sidebar.js";

/** @type {Record<Method, string>} */
const METHOD_LABELS = {
  vertical: "Vertical",
  level: "Level",
  wall: "Wall",
  document: "Document",
  angle: "Angle",
  guides: "Guides",
  corners: "Corners",
};
/** @type {Record<Method, string>} */
const METHOD_HINTS = {
  vertical: "Makes leaning verticals upright.",
  level: "Only rotates, until the horizon is level.",
  wall: "Shows the dominant wall from the front.",
  document: "Finds a page, and crops to it.",
  angle: "Only rotates, counterclockwise by the angle that you enter.",
  guides:
    "Drag along edges that should be vertical or horizontal. One rotates; two correct the perspective.",
  corners: "Drag the four corners onto a rectangle, such as a page, a sign or a painting.",
};

/**
 * @param {string} path
 * @param {PhotoDetails} details
 * @param {(status: PhotoStatus) => void} onSave
 */
export function createEditor(path, details, onSave) {
  const { size, settings } = details;
  /** @type {Warp | null} */
  let latestWarp = null;
  let showsLines = true;
  const saveSettings = coalesceCalls(async () => {
    onSave(await fetchJson("PUT", "perspective/settings", { query: { path }, body: settings }));
  });
  /** @param {boolean} isFinal */
  const applyChange = (isFinal) =>
    Promise.all([preview.updatePreview(), isFinal && saveSettings()]);
  const sidebar = createSidebar(details, applyChange, async (fspy) => {
    await saveSettings();
    await runJob("perspective/export", { query: { path, fspy } });
  });
  const preview = createPreviewPane(path, size, settings, (warp) => {
    latestWarp = warp;
    sidebar.showWarp(warp);
  });
  const shapeEditor = new ShapeEditor(size, (shapes, isFinal) => {
    if (settings.method === "guides") settings.guides = shapes.map((shape) => shape.points);
    else settings.corners = shapes[0]?.points ?? [];
    return applyChange(isFinal);
  });
  const source = createElement("img", { className: "source", alt: "The original photo" });
  const hint = createElement("p", "muted");
  const linesCheckbox = createCheckbox("Points and horizon", showsLines, (checked) => {
    showsLines = checked;
    showMethod();
  });
  const angleField = createAngleField(settings, applyChange);
  const methods = createSegmentedControl("Correction", METHOD_LABELS, settings.method, (method) => {
    settings.method = method;
    if (method === "corners") settings.corners = selectInitialCorners(settings, size, latestWarp);
    showMethod();
    return applyChange(true);
  });

  function showMethod() {
    const { method, guides, corners } = settings;
    const isManual = method === "guides" || method === "corners";
    const url = buildUrl("perspective/source", {
      path,
      overlay: showsLines && !isManual && method !== "angle",
    });
    if (source.getAttribute("src") !== url) source.src = url;
    hint.textContent = METHOD_HINTS[method];
    shapeEditor.element.hidden = !isManual;
    angleField.hidden = method !== "angle";
    linesCheckbox.hidden = isManual || !angleField.hidden;
    shapeEditor.setTool(method === "guides" ? "guide" : null);
    shapeEditor.setShapes(
      method === "corners"
        ? [{ kind: method, points: corners }]
        : guides.map((points) => ({ kind: "guide", points })),
    );
  }

  showMethod();
  const label = createElement("span", "stage-label", "Before");
  const before = createElement(
    "div",
    "stage",
    createFrame(size, source, shapeEditor.element),
    label,
  );
  const main = createElement(
    "div",
    "stack",
    createElement("div", "row", methods, createElement("span", "grow"), linesCheckbox, angleField),
    createElement("div", "comparison", before, preview.element),
    hint,
  );
  return createElement("div", "columns editor-columns", main, sidebar.element);
}

/**
 * Return the corners that the user has placed, or else those of a detected page, or the default.
 * @param {PhotoSettings} settings
 * @param {Size} size
 * @param {Warp | null} warp
 */
function selectInitialCorners({ corners }, size, warp) {
  const { points } = createDefaultShape("corners", size);
  const isEdited = corners.length > 0 && String(corners) !== String(points);
  return isEdited ? corners : (warp?.corners ?? points);
}

/**
 * Edits `settings.angle` in place.
 * @param {PhotoSettings} settings
 * @param {(isFinal: boolean) => unknown} onChange
 */
function createAngleField(settings, onChange) {
  const input = createElement("input", { type: "number", min: "-180", max: "180", step: "0.1" });
  input.valueAsNumber = settings.angle;
  input.oninput = () => {
    settings.angle = input.valueAsNumber || 0;
    return onChange(true);
  };
  return createElement("label", "row", "Degrees", input);
}
