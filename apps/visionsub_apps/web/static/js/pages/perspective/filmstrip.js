/** The row of photos, each with the outcome of its correction. */

/** @import { PhotoStatus } from "../../types.js" */

import { buildUrl } from "../../core/api.js";
import { createElement } from "../../core/dom.js";

const THUMBNAIL_SIDE_PX = 160;

export class Filmstrip {
  element = createElement("div", { className: "filmstrip", role: "group", ariaLabel: "Photos" });
  /** @type {Map<string, {button: HTMLButtonElement, label: HTMLElement}>} */
  #items = new Map();
  #onSelect;

  /** @param {(id: string) => unknown} onSelect */
  constructor(onSelect) {
    this.#onSelect = onSelect;
    this.element.onkeydown = (event) => {
      const { previousElementSibling, nextElementSibling } = /** @type {Element} */ (event.target);
      const neighbor = { ArrowLeft: previousElementSibling, ArrowRight: nextElementSibling }[
        event.key
      ];
      if (!(neighbor instanceof HTMLElement)) return;
      event.preventDefault();
      neighbor.focus();
      neighbor.click();
    };
  }

  /** @param {PhotoStatus[]} photos */
  setPhotos(photos) {
    this.#items = new Map(
      photos.map(({ file }) => [file.id, this.#items.get(file.id) ?? this.#createItem(file)]),
    );
    this.element.replaceChildren();
    for (const { button } of this.#items.values()) this.element.append(button);
    for (const photo of photos) this.showStatus(photo);
  }

  /** @param {PhotoStatus} status */
  showStatus({ file, turn_deg: turn, refusal }) {
    const item = this.#items.get(file.id);
    if (!item) return;
    item.label.className = refusal ? "refused" : "muted";
    const outcome = turn === null ? "Not checked" : `Rotated ${turn.toFixed(1)}°`;
    item.label.textContent = refusal ? "Needs attention" : outcome;
  }

  /** @param {string} selectedId */
  markSelected(selectedId) {
    for (const [id, { button }] of this.#items) {
      Object.assign(button, {
        ariaCurrent: String(id === selectedId),
        tabIndex: id === selectedId ? 0 : -1,
      });
    }
    this.#items.get(selectedId)?.button.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** @param {PhotoStatus["file"]} file */
  #createItem({ id, name, path }) {
    const src = buildUrl("files/image", { path: id, side: THUMBNAIL_SIDE_PX });
    const image = createElement("img", { loading: "lazy", src, alt: "" });
    image.onerror = () => image.remove();
    const label = createElement("span");
    const text = createElement("span", "grow", createElement("bdi", "truncate", name), label);
    const properties = { className: "list-row", title: path, onclick: () => this.#onSelect(id) };
    return { button: createElement("button", properties, image, text), label };
  }
}
