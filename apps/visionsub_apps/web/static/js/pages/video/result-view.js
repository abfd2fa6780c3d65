/** After the analysis: the overlay, its timeline of events, the counts and the downloads. */

/** @import { FileReference, VideoDetails, VideoResult } from "../../types.js" */

import { createCard, createFactList, createFrame } from "../../components/controls.js";
import { createIcon } from "../../components/icons.js";
import { buildUrl } from "../../core/api.js";
import { createElement, toPercentage } from "../../core/dom.js";
import { formatCount, formatSentence, formatTimestamp } from "../../core/format.js";
import { OUTPUT_LABELS } from "./outputs.js";

/**
 * @param {VideoResult} result
 * @param {VideoDetails} details
 */
export function createResultView(result, { size, clips, settings }) {
  const src = buildUrl("files/output", { path: result.files.overlay });
  const video = createElement("video", { src, controls: true, muted: true, playsInline: true });
  const stage = createElement("div", "stage", createFrame(size, video));
  video.onerror = () => {
    const text = "This browser cannot play the overlay (H.264). Download it instead.";
    stage.append(createElement("p", "stage-message", text));
  };
  const notices = [
    !result.is_complete &&
      `This result covers only the first ${formatCount(result.frames, "frame")}.`,
    JSON.stringify(settings) !== JSON.stringify(result.settings) &&
      "The settings have changed since this result. Run the analysis again under Set up.",
    ...result.warnings.map(formatSentence),
  ].map((text) => text && createElement("p", "notice", text));
  const sidebar = createElement(
    "div",
    "stack",
    createCard("Events", createEventList(result, clips, video)),
    result.counts && createCard("Line crossings", createCountList(result.counts)),
    createCard("Downloads", createDownloadList(result)),
  );
  const main = createElement("div", "stack", ...notices, stage, createTimeline(result, video));
  return createElement("div", "columns", main, sidebar);
}

/**
 * @param {VideoResult} result
 * @param {HTMLVideoElement} video
 */
function createTimeline({ events, crossings }, video) {
  const playhead = createElement("span", "playhead");
  const timeline = createElement("div", {
    className: "timeline",
    role: "group",
    ariaLabel: "Timeline",
  });
  timeline.onclick = ({ target, offsetX }) => {
    if (target === timeline)
      video.currentTime = ((video.duration || 0) * offsetX) / timeline.clientWidth;
  };
  video.addEventListener("timeupdate", () => {
    playhead.style.left = toPercentage(video.currentTime / video.duration);
  });
  video.onloadedmetadata = () => {
    for (const [index, { start, end }] of events.entries()) {
      const title = `Event ${index + 1} at ${formatTimestamp(start)}`;
      const marker = createElement("button", { title, ariaLabel: title, tabIndex: -1 });
      marker.onclick = () => playFrom(video, start);
      marker.style.left = toPercentage(start / video.duration);
      marker.style.width = toPercentage((end - start) / video.duration);
      timeline.append(marker);
    }
    for (const { time, id, direction } of crossings) {
      const marker = createElement("span", {
        className: "crossing",
        title: `Object ${id} crosses ${direction}`,
      });
      marker.style.left = toPercentage(time / video.duration);
      timeline.append(marker);
    }
    const labels = [0, 0.5, 1].map((fraction) =>
      createElement("span", {}, formatTimestamp(fraction * video.duration)),
    );
    timeline.append(createElement("div", "ruler muted", ...labels), playhead);
  };
  return timeline;
}

/**
 * @param {VideoResult} result
 * @param {FileReference[]} clips
 * @param {HTMLVideoElement} video
 */
function createEventList({ events }, clips, video) {
  if (!events.length) {
    return createElement(
      "p",
      "muted",
      "Nothing moved. If you expected motion, check the regions under Set up.",
    );
  }
  const list = createElement("ul", "row-list");
  const clipsByNumber = new Map(clips.map((clip) => [Number.parseInt(clip.name, 10), clip]));
  for (const [index, { start, end, ids }] of events.entries()) {
    const row = createElement(
      "button",
      { className: "list-row", onclick: () => playFrom(video, start) },
      createIcon("play"),
      createElement("span", "grow", `${formatTimestamp(start)} – ${formatTimestamp(end)}`),
      createElement("span", "muted", formatCount(ids.length, "object")),
    );
    video.addEventListener("timeupdate", () => {
      row.ariaCurrent = String(start <= video.currentTime && video.currentTime <= end);
    });
    const [clip, title] = [clipsByNumber.get(index + 1), `Download clip ${index + 1}`];
    const link = clip && createDownloadLink(clip.id, "button quiet");
    list.append(
      createElement("li", {}, row, link && Object.assign(link, { title, ariaLabel: title })),
    );
  }
  return list;
}

/** @param {Record<string, number>} counts */
function createCountList(counts) {
  return createFactList(
    Object.entries(counts).map(([direction, count]) => [`Going ${direction}`, String(count)]),
  );
}

/** @param {VideoResult} result */
function createDownloadList({ files }) {
  const items = Object.entries(files).map(([kind, path]) =>
    createElement("li", {}, createDownloadLink(path, "list-row", OUTPUT_LABELS[kind] ?? kind)),
  );
  return createElement("ul", "row-list", ...items);
}

/**
 * @param {string} path
 * @param {string} className
 * @param {string} [label]
 */
function createDownloadLink(path, className, label) {
  const href = buildUrl("files/output", { path });
  return createElement("a", { className, href, download: "" }, createIcon("download"), label);
}

/**
 * @param {HTMLVideoElement} video
 * @param {number} time
 */
function playFrom(video, time) {
  video.currentTime = time;
  video.play().catch(() => {}); // a pause interrupted it, or `onerror` has reported the cause
}
