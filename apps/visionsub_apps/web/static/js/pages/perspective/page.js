/** The Perspective page: its photos, and the one that is being edited. */

/** @import { Page, PhotoDetails, PhotoStatus } from "../../types.js" */

import { createButton, createEmptyState, createPageHeader } from "../../components/controls.js";
import { SourceControls } from "../../components/sources.js";
import { ConnectionError, fetchJson, UserError } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { createElement, setChildren } from "../../core/dom.js";
import { formatCount } from "../../core/format.js";
import { addJobListener, isActive, listActiveJobs, runJob } from "../../core/jobs.js";
import { createEditor } from "./editor.js";
import { Filmstrip } from "./filmstrip.js";

/**
 * @param {HTMLElement} element
 * @returns {Page}
 */
export function createPage(element) {
  const [subtitle, body] = [createElement("span"), createElement("div")];
  /** @type {PhotoStatus[]} */
  let photos = [];
  /** The photo that the user has selected or edited; until then, the first one is shown. */
  let pinnedId = "";
  let shownId = "";
  const filmstrip = new Filmstrip((id) => {
    pinnedId = id;
    return showPhoto();
  });
  const sources = new SourceControls("perspective", (addedIds) => {
    pinnedId = addedIds.length === 1 ? (addedIds[0] ?? "") : "";
    return loadPhotos().then(() => runJob("perspective/scan"));
  });
  const exportAll = createButton("Export all", () => runJob("perspective/export-all"), {
    icon: "download",
  });
  const header = createPageHeader(
    "Perspective",
    subtitle,
    sources.createClearButton(),
    exportAll,
    sources.createAddButton(),
  );
  for (const type of ["pointerdown", "keydown"])
    body.addEventListener(type, () => (pinnedId = shownId));

  const loadPhotos = coalesceCalls(async () => {
    photos = (await sources.listFiles()).length ? await fetchJson("GET", "perspective") : [];
    if (!photos.length) return showEmptyState();
    if (!body.isConnected) setChildren(element, header, filmstrip.element, body);
    filmstrip.setPhotos(photos);
    updateSubtitle();
    await showPhoto();
  });

  const showPhoto = coalesceCalls(async () => {
    const path = (photos.find(({ file }) => file.id === pinnedId) ?? photos[0])?.file.id ?? "";
    filmstrip.markSelected(path);
    if (path === shownId) return;
    try {
      /** @type {PhotoDetails} */
      const details = await fetchJson("GET", "perspective/photo", { query: { path } });
      setChildren(body, createEditor(path, details, updateStatus));
    } catch (error) {
      if (!(error instanceof UserError) || error instanceof ConnectionError) throw error;
      setChildren(
        body,
        createEmptyState(
          "alert",
          "This photo cannot be read",
          `${error.message} Convert it, or select another one.`,
        ),
      );
    }
    shownId = path;
  });

  function showEmptyState() {
    shownId = "";
    setChildren(
      element,
      createPageHeader("Perspective", "Find the camera, and straighten photos"),
      sources.createEmptyState(
        "Straighten buildings, horizons and pages",
        "It is automatic, with guides for the hard cases.",
      ),
    );
  }

  /** @param {PhotoStatus} status */
  function updateStatus(status) {
    photos = photos.map((photo) => (photo.file.id === status.file.id ? status : photo));
    filmstrip.showStatus(status);
    updateSubtitle();
  }

  function updateSubtitle() {
    const refusedCount = photos.filter((photo) => photo.refusal).length;
    const refused = refusedCount
      ? ` · ${formatCount(refusedCount, "needs", "need")} attention`
      : "";
    subtitle.textContent = formatCount(photos.length, "photo") + refused;
  }

  async function refresh() {
    await loadPhotos();
    const isBusy = listActiveJobs().some((job) => job.page === "perspective");
    const hasUnchecked = photos.some((photo) => photo.turn_deg === null && !photo.refusal);
    if (hasUnchecked && !isBusy) await runJob("perspective/scan");
  }

  addJobListener((job) => {
    if (job.page === "perspective" && !job.subject && !isActive(job)) loadPhotos();
  });
  return { refresh, sources };
}
