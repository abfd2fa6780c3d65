/** Before the analysis: regions and the counting line on a frame, and the outputs to write. */

/** @import { Shape } from "../../components/shape-editor.js" */
/** @import { VideoDetails, VideoSettings } from "../../types.js" */

import {
  createButton,
  createCard,
  createCheckbox,
  createFrame,
  createSegmentedControl,
} from "../../components/controls.js";
import { ShapeEditor } from "../../components/shape-editor.js";
import { fetchJson, sendRequest } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { createElement, showBlob } from "../../core/dom.js";
import { formatTimestamp } from "../../core/format.js";
import { runJob } from "../../core/jobs.js";
import { OUTPUT_LABELS } from "./outputs.js";

const TOOL_LABELS = { region: "Watch", excluded: "Ignore", line: "Count" };
const TOOL_HINTS = {
  region: "Drag a rectangle to report only the objects in it. Without one, all are reported.",
  excluded: "Drag a rectangle over motion that does not matter, such as a street or a tree.",
  line: "Drag a line to count the objects that cross it, in each direction.",
};
const END_MARGIN_S = 0.2; // the declared duration is approximate

/**
 * Edits `details.settings` in place, and stores each change.
 * @param {string} path
 * @param {VideoDetails} details
 */
export function createSetupView(path, { size, duration, settings }) {
  const request = { query: { path }, body: settings };
  const saveSettings = coalesceCalls(() => fetchJson("PUT", "video/settings", request));
  const editor = new ShapeEditor(size, (shapes, isFinal) => {
    Object.assign(settings, fromShapes(shapes));
    return isFinal && saveSettings();
  });
  editor.setShapes(toShapes(settings));
  editor.setTool("region");
  const hint = createElement("p", "muted", TOOL_HINTS.region);
  const tools = createSegmentedControl("Drawing tool", TOOL_LABELS, "region", (tool) => {
    editor.setTool(tool);
    hint.textContent = TOOL_HINTS[tool];
  });
  const kinds = Object.entries(OUTPUT_LABELS).filter(([kind]) => kind !== "overlay");
  const checkboxes = kinds.map(([kind, label]) =>
    createCheckbox(label, settings.save.includes(kind), (checked) => {
      settings.save = [
        ...settings.save.filter((other) => other !== kind),
        ...(checked ? [kind] : []),
      ];
      return saveSettings();
    }),
  );
  const analyze = () => runJob("video/segment", request);
  const image = createElement("img", { alt: "A frame of the video" });
  const stage = createElement("div", "stage", createFrame(size, image, editor.element));
  const sidebar = createElement(
    "div",
    "stack",
    createButton("Find moving objects", analyze, { variant: "primary", icon: "play" }),
    createCard("Regions and line", tools, hint),
    createCard("Also save", createElement("div", "stack option-list", ...checkboxes)),
  );
  const main = createElement("div", "stack", stage, createScrubber(path, duration, image));
  return createElement("div", "columns", main, sidebar);
}

/**
 * @param {string} path
 * @param {number | null} duration
 * @param {HTMLImageElement} image
 */
function createScrubber(path, duration, image) {
  const max = String(Math.max(0, (duration ?? 0) - END_MARGIN_S));
  const slider = createElement("input", { type: "range", max, step: "0.1", ariaLabel: "Frame" });
  const label = createElement("span", "muted");
  const showFrame = coalesceCalls(async () => {
    const response = await sendRequest("GET", "video/frame", {
      query: { path, time: slider.value },
    });
    await showBlob(image, await response.blob());
  });
  const showTime = () => {
    label.textContent = formatTimestamp(slider.valueAsNumber);
    return showFrame();
  };
  Object.assign(slider, { value: "0", oninput: showTime });
  showTime();
  return duration !== null && createElement("div", "row", slider, label);
}

/**
 * @param {VideoSettings} settings
 * @returns {Shape[]}
 */
function toShapes({ regions, excluded_regions: excluded, line }) {
  const lists = Object.entries({ region: regions, excluded, line: line ? [line] : [] });
  return lists.flatMap(([kind, list]) =>
    list.map((points) => /** @type {Shape} */ ({ kind, points })),
  );
}

/** @param {Shape[]} shapes */
function fromShapes(shapes) {
  /** @param {Shape["kind"]} kind */
  const listPoints = (kind) =>
    shapes.flatMap((shape) => (shape.kind === kind ? [shape.points] : []));
  return {
    regions: listPoints("region"),
    excluded_regions: listPoints("excluded"),
    line: listPoints("line")[0] ?? null,
  };
}
