/** Line icons on a grid of 24 × 24. */

import { createSvgElement } from "../core/dom.js";

const PATHS = {
  alert: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 8v5M12 16.2v.1",
  back: "M15 5l-7 7 7 7",
  camera: "M5 6h8a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V8a2 2 0 0 1 2-2zM15 11l6-3v8l-6-3",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  directory: "M3 7a2 2 0 0 1 2-2h4l2 3h8a2 2 0 0 1 2 2v7a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  download: "M12 4v11M7 10.5l5 5 5-5M5 20h14",
  forward: "M9 5l7 7-7 7",
  people:
    "M9 5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM2.5 20c.5-6.5 12.5-6.5 13 0M16 5.3c3.5 1 3.5 5.5 0 6.4M18.5 15.5c2 1 2.8 2.5 3 4.5",
  perspective: "M7 4h10l4 16H3zM12 4v16M5 12h14",
  play: "M8 5.5v13l11-6.5z",
  plus: "M12 5v14M5 12h14",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  upload: "M12 16V5M7 9.5l5-5 5 5M5 20h14",
  video: "M5 5h14a2 2 0 0 1 2 2v10a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2zM10 9v6l5-3z",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function createIcon(name) {
  const attributes = { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" };
  const icon = createSvgElement("svg", attributes);
  icon.append(createSvgElement("path", { d: PATHS[name] }));
  return icon;
}
