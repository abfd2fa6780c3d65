/** The People page: its data, and which view of it is shown. */

/** @import { GridLayout } from "../../components/virtual-grid.js" */
/** @import { FaceGroup, Page, PeopleOverview } from "../../types.js" */

import { SourceControls } from "../../components/sources.js";
import { VirtualGrid } from "../../components/virtual-grid.js";
import { fetchJson } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { setChildren } from "../../core/dom.js";
import { addJobListener, isActive, listActiveJobs, runJob } from "../../core/jobs.js";
import { createGroupView } from "./group-view.js";
import { createOverview, listSingleFaces } from "./overview.js";

/**
 * An unnamed group has no id, since each edit clusters the faces again.
 * @typedef {{kind: "person", name: string} | {kind: "group", faceIds: Set<string>}
 *   | {kind: "singles", clickedId: string} | {kind: "removed"}} Selection
 */

/**
 * @typedef {object} ViewContext
 * @property {string[]} names
 * @property {boolean} isScanning
 * @property {() => Promise<void>} reload
 * @property {() => Promise<unknown>} scanPhotos
 * @property {(selection: Selection | null) => Promise<void>} select Null selects the overview.
 * @property {<Item>(items: Item[], createCell: (item: Item, index: number) => HTMLElement,
 *   layout: GridLayout) => VirtualGrid<Item>} createGrid
 */

const OVERVIEW_HASH = "#people";
const GROUP_HASH = "#people/group"; // without the name, which the browser's history would keep

/**
 * @param {HTMLElement} element
 * @returns {Page}
 */
export function createPage(element) {
  const sources = new SourceControls("people", scanPhotos);
  /** @type {Selection | null} */
  let selection = null;
  let controller = new AbortController();
  let [renderedKey, hasScanned, isScanning, overviewScrollY] = ["", false, false, 0];

  const reload = coalesceCalls(async () => {
    /** @type {PeopleOverview} */
    const overview = await fetchJson("GET", "people");
    const current = location.hash === GROUP_HASH ? selection : null;
    const group = current && findGroup(overview, current);
    if (location.hash === GROUP_HASH && !group) history.replaceState(null, "", OVERVIEW_HASH);
    const key = JSON.stringify(group ? [listNames(overview), group] : [overview, isScanning]);
    if (key === renderedKey) return; // keeps the focus and the selected faces
    renderedKey = key;
    renderView(overview, group, current);
  });

  /**
   * @param {PeopleOverview} overview
   * @param {FaceGroup | null} group
   * @param {Selection | null} current
   */
  function renderView(overview, group, current) {
    controller.abort();
    controller = new AbortController();
    /** @type {{updateLayout(): void}[]} */
    const grids = [];
    /** @type {ViewContext} */
    const context = {
      names: listNames(overview),
      isScanning,
      reload,
      scanPhotos,
      select,
      createGrid(items, createCell, layout) {
        const grid = new VirtualGrid(items, createCell, layout, controller.signal);
        grids.push(grid);
        return grid;
      },
    };
    const view = group ? "group" : "overview";
    const isSameView = element.dataset.view === view;
    const scrollTop = isSameView ? scrollY : group ? 0 : overviewScrollY;
    const hadFocus = element.contains(document.activeElement);
    const children =
      group && current
        ? createGroupView(group, current, context)
        : createOverview(overview, sources, context);
    element.dataset.view = view;
    setChildren(element, ...children);
    for (const grid of grids) grid.updateLayout();
    if (!element.hidden) scrollTo(0, scrollTop);
    if (hadFocus) element.querySelector("h1")?.focus({ preventScroll: true });
  }

  /** @param {Selection | null} newSelection */
  function select(newSelection) {
    if (element.dataset.view === "overview") overviewScrollY = scrollY;
    selection = newSelection;
    const hash = selection ? GROUP_HASH : OVERVIEW_HASH;
    if (!element.hidden && location.hash !== hash) history.pushState(null, "", hash);
    return reload();
  }

  async function scanPhotos() {
    isScanning = true;
    try {
      await Promise.all([reload(), runJob("people/scan")]);
    } finally {
      isScanning = false;
      await reload();
    }
  }

  async function refresh() {
    const isBusy = listActiveJobs().some((job) => job.page === "people");
    const needsScan = !hasScanned && !isBusy && (await sources.listFiles()).length > 0;
    isScanning ||= isBusy && !hasScanned;
    hasScanned = true;
    await (needsScan ? scanPhotos() : reload());
  }

  addJobListener((job) => {
    if (job.page !== "people" || isActive(job) || element.hidden) return;
    isScanning &&= listActiveJobs().some((other) => other.page === "people");
    reload();
  });
  addEventListener("focus", () => element.hidden || reload()); // a command may have changed names
  return { refresh, sources };
}

/** @param {PeopleOverview} overview */
function listNames({ groups }) {
  return groups.flatMap(({ name }) => (name === null ? [] : [name]));
}

/**
 * Return the faces of `selection`, or null if none is left.
 * @param {PeopleOverview} overview
 * @param {Selection} selection
 * @returns {FaceGroup | null}
 */
function findGroup(overview, selection) {
  if (selection.kind === "person") {
    return (
      overview.groups.find(({ name }) => name?.normalize() === selection.name.normalize()) ?? null
    );
  }
  const faces =
    selection.kind === "group"
      ? overview.groups.flatMap((group) =>
          group.name === null ? group.faces.filter(({ id }) => selection.faceIds.has(id)) : [],
        )
      : selection.kind === "singles"
        ? listSingleFaces(overview)
        : overview.removed;
  return faces.length ? { name: null, faces } : null;
}
