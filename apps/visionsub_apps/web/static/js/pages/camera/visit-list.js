/** The latest visits, also those that `faces watch --events` records. */

/** @import { Visit } from "../../types.js" */

import { createButton, createCard, createIconButton } from "../../components/controls.js";
import { confirmAction, promptForName } from "../../components/dialogs.js";
import { buildUrl, fetchJson } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { createElement } from "../../core/dom.js";
import { formatDateTime, formatDuration } from "../../core/format.js";
import { createRecordingCheckbox, isRecordingEnabled } from "./recording.js";

const PAGE_SIZE = 50;

export class VisitList {
  /** @type {string[]} The enrolled people. */
  names = [];
  #limit = PAGE_SIZE;
  /** @type {Map<string, HTMLElement>} By the JSON of the visit, so that unchanged rows are kept. */
  #rows = new Map();
  #list = createElement("ul", { className: "visit-list", hidden: true });
  #hint = createElement("p", "muted");
  #moreButton = createButton("Show earlier visits", () => {
    this.#limit += PAGE_SIZE;
    return this.refresh();
  });

  /** @param {() => void} onRecordingChange */
  constructor(onRecordingChange) {
    const checkbox = createRecordingCheckbox(() => {
      this.#updateHint();
      onRecordingChange();
    });
    this.element = createCard("Visits", checkbox, this.#hint, this.#list, this.#moreButton);
    this.#moreButton.hidden = true;
    this.#updateHint();
  }

  refresh = coalesceCalls(async () => {
    /** @type {{visits: Visit[], names: string[]}} */
    const { visits, names } = await fetchJson("GET", "camera/visits", {
      query: { limit: this.#limit },
    });
    this.names = names;
    const rows = new Map();
    for (const visit of visits) {
      const key = JSON.stringify({ ...visit, score: null });
      rows.set(key, this.#rows.get(key) ?? this.#createRow(visit));
    }
    for (const [key, row] of this.#rows) if (!rows.has(key)) row.remove();
    for (const [index, row] of [...rows.values()].entries()) {
      if (!row.parentNode) this.#list.insertBefore(row, this.#list.children[index] ?? null);
    }
    this.#rows = rows;
    this.#hint.hidden = visits.length > 0;
    this.#list.hidden = visits.length === 0;
    this.#moreButton.hidden = visits.length < this.#limit;
  });

  #updateHint() {
    this.#hint.textContent = isRecordingEnabled()
      ? "Nobody has been seen yet. Each face in view is listed here."
      : "No visit is stored. Turn on Record visits to keep each visitor’s face and time on this " +
        "machine, and to name strangers later.";
  }

  /** @param {Visit} visit */
  #createRow(visit) {
    const start = new Date(visit.start_time);
    const duration = visit.end_time
      ? formatDuration((Date.parse(visit.end_time) - start.getTime()) / 1000)
      : "now";
    const src = buildUrl(`camera/visits/${visit.id}/thumbnail`);
    return createElement(
      "li",
      "list-row",
      createElement("img", { loading: "lazy", src, alt: "" }),
      createElement(
        "div",
        "grow",
        createElement("span", "truncate", createElement("bdi", {}, visit.name ?? "Unknown")),
        createElement("span", "muted", `${formatDateTime(start)} · ${duration}`),
        createElement("span", "muted truncate", visit.camera),
      ),
      !visit.name && createButton("Name", () => this.#nameVisitor(visit)),
      createIconButton("trash", "Delete visit", () => this.#deleteVisit(visit)),
    );
  }

  /** @param {Visit} visit */
  async #nameVisitor(visit) {
    const question = {
      title: "Name this visitor",
      text: "Their face is enrolled, so they are recognized from now on.",
      action: "Save",
      suggestions: this.names,
    };
    const path = `camera/visits/${visit.id}/name`;
    await promptForName(question, (name) => fetchJson("POST", path, { body: { name } }));
    await this.refresh();
  }

  /** @param {Visit} visit */
  async #deleteVisit(visit) {
    const question = {
      title: "Delete this visit?",
      text: "Its face and any snapshot or clip are erased. This cannot be undone.",
      action: "Delete",
      isDestructive: true,
    };
    await confirmAction(question, () => fetchJson("DELETE", `camera/visits/${visit.id}`));
    await this.refresh();
  }
}
