/** The Camera page. */

import { createPageHeader } from "../../components/controls.js";
import { createElement } from "../../core/dom.js";
import { LiveView } from "./live-view.js";
import { VisitList } from "./visit-list.js";

const VISIT_POLL_INTERVAL_MS = 2000; // other programs record and erase visits too

/**
 * @param {HTMLElement} element
 * @returns {import("../../types.js").Page}
 */
export function createPage(element) {
  const visits = new VisitList(() => liveView.restartSession());
  /** @type {LiveView} */
  const liveView = new LiveView(() => visits.names, visits.refresh);
  element.append(
    createPageHeader("Camera", "Recognize and enroll faces, live"),
    createElement("div", "columns", liveView.element, visits.element),
  );
  setInterval(() => {
    if (!element.hidden && !document.hidden) visits.refresh().catch(() => {}); // reported on entry
  }, VISIT_POLL_INTERVAL_MS);
  return { refresh: visits.refresh };
}
