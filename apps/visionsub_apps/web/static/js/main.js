/** The shell: navigation, dropped files, and errors that no page has handled. */

/** @import { Page } from "./types.js" */

import { createButton, createEmptyState } from "./components/controls.js";
import { createIcon } from "./components/icons.js";
import { dismissToast, showJobsInTray, showToast } from "./components/tray.js";
import { listDroppedFiles } from "./components/uploads.js";
import { ConnectionError, fetchJson, UserError } from "./core/api.js";
import { createElement, getElement, setChildren } from "./core/dom.js";
import { pollJobs } from "./core/jobs.js";

const routes = /** @type {const} */ ([
  createRoute("camera", "Camera", () => import("./pages/camera/page.js")),
  createRoute("people", "People", () => import("./pages/people/page.js")),
  createRoute("video", "Video", () => import("./pages/video/page.js")),
  createRoute("perspective", "Perspective", () => import("./pages/perspective/page.js")),
]);

/**
 * A page is loaded on its first visit. It then stays in the document while it is hidden, so that
 * the camera keeps running.
 * @param {import("./components/icons.js").IconName} name
 * @param {string} title
 * @param {() => Promise<{createPage: (element: HTMLElement) => Page}>} loadModule
 */
function createRoute(name, title, loadModule) {
  const link = createElement("a", { href: `#${name}` }, createIcon(name), title);
  const element = createElement("div", { className: "stack", hidden: true });
  getElement("nav").append(link);
  getElement("main").append(element);
  /** @type {Promise<Page> | undefined} */
  let page;
  const loadPage = () => (page ??= loadModule().then(({ createPage }) => createPage(element)));
  return { name, title, link, element, loadPage };
}

function getCurrentRoute() {
  return routes.find(({ link }) => location.hash.startsWith(link.hash)) ?? routes[0];
}

async function showCurrentPage() {
  const current = getCurrentRoute();
  for (const { element, link } of routes) {
    element.hidden = element !== current.element;
    link.ariaCurrent = element.hidden ? null : "page";
  }
  document.title = `${current.title} · visionsub`;
  dismissToast();
  try {
    const [page] = await Promise.all([current.loadPage(), pollJobs()]);
    await page.refresh();
  } catch (error) {
    if (current.element.hasChildNodes()) throw error;
    const text = error instanceof UserError ? error.message : "Check that the server is running.";
    const reload = createButton("Reload", () => location.reload());
    current.element.append(
      createEmptyState("alert", `${current.title} cannot be shown`, text, reload),
    );
  }
}

function acceptDroppedFiles() {
  const overlay = getElement(".drop-overlay");
  addEventListener("dragstart", (event) => event.preventDefault()); // of the page's own images
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    const { name, title } = getCurrentRoute();
    overlay.textContent =
      name === "camera" ? "Open another page to add files" : `Drop to add to ${title}`;
    overlay.hidden = false;
  });
  addEventListener("dragleave", (event) => {
    if (!event.relatedTarget) overlay.hidden = true;
  });
  addEventListener("drop", async (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    overlay.hidden = true;
    const [page, files] = await Promise.all([
      getCurrentRoute().loadPage(),
      listDroppedFiles(event.dataTransfer),
    ]);
    await page.sources?.addUploads(files);
  });
}

async function showServedDirectory() {
  /** @type {{name: string}} */
  const { name } = await fetchJson("GET", "files/root");
  const label = createElement("bdi", "truncate", name);
  setChildren(getElement(".served-directory"), createIcon("directory"), label);
}

addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof UserError)) {
    showToast("Something went wrong. Reload the page, and try again.", { isError: true });
    return;
  }
  event.preventDefault();
  if (!(event.reason instanceof ConnectionError))
    showToast(event.reason.message, { isError: true });
});
addEventListener("hashchange", showCurrentPage);
acceptDroppedFiles();
showJobsInTray();
showServedDirectory();
showCurrentPage();
