/** The Video page: the selected video, and which of its views is shown. */

/** @import { FileReference, Page, VideoDetails } from "../../types.js" */

import {
  createEmptyState,
  createPageHeader,
  createSegmentedControl,
} from "../../components/controls.js";
import { SourceControls } from "../../components/sources.js";
import { ConnectionError, fetchJson, UserError } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { createElement, setChildren } from "../../core/dom.js";
import { formatTimestamp } from "../../core/format.js";
import { addJobListener, isActive, listActiveJobs } from "../../core/jobs.js";
import { createProgressView } from "./progress-view.js";
import { createResultView } from "./result-view.js";
import { createSetupView } from "./setup-view.js";

/**
 * @param {HTMLElement} element
 * @returns {Page}
 */
export function createPage(element) {
  let selectedId = "";
  /** @type {ReturnType<typeof createProgressView> | null} */
  let progressView = null;
  const sources = new SourceControls("video", (addedIds) => {
    selectedId = addedIds[0] ?? "";
    return refresh();
  });

  const refresh = coalesceCalls(async () => {
    const files = await sources.listFiles();
    const file =
      files.find(({ id }) => id === selectedId) ??
      files.find(({ id }) => id.startsWith(selectedId)) ??
      files[0];
    progressView = null;
    if (file) return showVideo(file, files);
    setChildren(
      element,
      createPageHeader("Video", "Find what moves, and when"),
      sources.createEmptyState(
        "Skip to the moments that matter",
        "Get each event as a clip, and count what crosses a line.",
      ),
    );
  });

  /**
   * @param {FileReference} file
   * @param {FileReference[]} files
   */
  async function showVideo(file, files) {
    selectedId = file.id;
    const { subtitle, tabs, body } = await loadVideo(file).catch((error) => {
      if (!(error instanceof UserError) || error instanceof ConnectionError) throw error;
      const state = createEmptyState(
        "alert",
        "This video cannot be read",
        `${error.message} Convert it, or select another one.`,
      );
      return { subtitle: file.name, tabs: null, body: state };
    });
    const select = files.length > 1 && createVideoSelect(files);
    const hadFocus = document.activeElement?.matches("select");
    const actions = [sources.createClearButton(), select, sources.createAddButton(), tabs];
    setChildren(element, createPageHeader("Video", subtitle, ...actions), body);
    if (select && hadFocus) select.focus();
  }

  /** @param {FileReference} file */
  async function loadVideo({ id, name }) {
    /** @type {VideoDetails} */
    const details = await fetchJson("GET", "video", { query: { path: id } });
    const { size, duration, result } = details;
    const subtitle = [name, size.join(" × "), duration && formatTimestamp(duration)]
      .filter(Boolean)
      .join(" · ");
    const job = listActiveJobs().find(({ page, subject }) => page === "video" && subject === id);
    if (job) {
      progressView = createProgressView(job, size);
      return { subtitle, tabs: null, body: progressView.element };
    }
    const body = createElement("div");
    /** @param {"setup" | "result"} tab */
    const showTab = (tab) =>
      setChildren(
        body,
        tab === "result" && result
          ? createResultView(result, details)
          : createSetupView(id, details),
      );
    showTab("result");
    const labels = { setup: "Set up", result: "Result" };
    return {
      subtitle,
      tabs: result && createSegmentedControl("View", labels, "result", showTab),
      body,
    };
  }

  /** @param {FileReference[]} files */
  function createVideoSelect(files) {
    const options = files.map(({ id, path }) => new Option(path, id, false, id === selectedId));
    const select = createElement(
      "select",
      { className: "compact", ariaLabel: "Video" },
      ...options,
    );
    select.onchange = () => {
      selectedId = select.value;
      return refresh();
    };
    return select;
  }

  addJobListener((job) => {
    if (job.page !== "video" || job.subject !== selectedId || element.hidden) return;
    if (progressView && isActive(job)) progressView.updatePreview();
    else refresh();
  });
  return { refresh, sources };
}
