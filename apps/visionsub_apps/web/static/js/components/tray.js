/** Messages and progress bars at the bottom of the window. */

/** @import { FileReference, Job } from "../types.js" */

import { buildUrl } from "../core/api.js";
import { createElement, getElement } from "../core/dom.js";
import { formatCount, formatSentence } from "../core/format.js";
import { addJobListener, cancelJob, isActive } from "../core/jobs.js";
import { createButton, createIconButton, createMessageList } from "./controls.js";
import { createIcon } from "./icons.js";

const TOAST_DURATION_MS = 5000;
const PROGRESS_DELAY_MS = 400; // shorter work shows no bar

/**
 * Show a message in place of the last one. It stays if it needs attention or has a download.
 * @param {string} message
 * @param {{isError?: boolean, warnings?: string[], download?: FileReference | null}} [options]
 */
export function showToast(message, { isError = false, warnings = [], download } = {}) {
  const link = download && {
    className: "button",
    href: buildUrl("files/output", { path: download.id }),
    download: download.name,
  };
  /** @type {HTMLElement} */
  const toast = createElement(
    "div",
    { className: `card toast ${isError ? "error" : ""}`, role: isError ? "alert" : "status" },
    createIcon(isError || warnings.length ? "alert" : "check"),
    createElement(
      "div",
      "grow",
      createElement("span", {}, message),
      warnings.length > 0 && createMessageList(formatCount(warnings.length, "problem"), warnings),
    ),
    link && createElement("a", link, "Download"),
    createIconButton("close", "Dismiss", () => toast.remove()),
  );
  dismissToast();
  getElement(".tray").append(toast);
  if (!(isError || warnings.length || download))
    setTimeout(() => toast.remove(), TOAST_DURATION_MS);
}

export function dismissToast() {
  document.querySelector(".toast")?.remove();
}

/**
 * Show a progress bar, with a button that cancels the work if that is possible.
 * @param {string} title
 * @param {() => unknown} [onCancel]
 */
export function showProgress(title, onCancel) {
  const bar = createElement("progress", { ariaLabel: title });
  const detail = createElement("span", { className: "muted", ariaHidden: "true" });
  const label = createElement("div", "row", createElement("span", "grow", title), detail);
  const cancel = createButton("Cancel", () => {
    Object.assign(cancel, { textContent: "Stopping…", disabled: true });
    return onCancel?.();
  });
  const text = createElement("div", "grow", label, bar);
  const element = createElement("div", "card progress", text, onCancel && cancel);
  const timer = setTimeout(() => getElement(".tray").prepend(element), PROGRESS_DELAY_MS);
  return {
    /**
     * @param {number | null} fraction Null if it is unknown.
     * @param {string} detailText
     */
    setProgress(fraction, detailText) {
      if (fraction !== null) bar.value = fraction;
      detail.textContent = detailText;
    },
    close() {
      clearTimeout(timer);
      element.remove();
    },
  };
}

/** Show the progress and the report of every job, also of one that another tab has started. */
export function showJobsInTray() {
  /** @type {Map<number, ReturnType<typeof showProgress>>} */
  const bars = new Map();
  addJobListener((job) => {
    const bar = bars.get(job.id) ?? showProgress(job.title, () => cancelJob(job));
    bars.set(job.id, bar);
    bar.setProgress(job.total ? job.completed / job.total : null, formatProgress(job));
    if (isActive(job)) return;
    bar.close();
    bars.delete(job.id);
    showReport(job);
  });
}

/** @param {Job} job */
function formatProgress({ state, completed, total }) {
  if (state === "queued") return "Waiting";
  const counts = total ? [completed, total] : completed ? [completed] : [];
  return counts.map((count) => count.toLocaleString("en")).join(" of ");
}

/** @param {Job} job */
function showReport({ state, title, report: { message, warnings, download } }) {
  if (state === "failed") showToast(formatSentence(message), { isError: true });
  else if (state === "cancelled") showToast(`Stopped. ${message}`, { warnings, download });
  else if (message || warnings.length)
    showToast(message || `${title}: done`, { warnings, download });
}
