/** A grid that scrolls with the window, and has elements only for the rows near the viewport. */

import { createElement } from "../core/dom.js";

const OVERSCAN_PX = 300;

/** @typedef {{minWidth: number, gap: number, captionHeight?: number}} GridLayout In pixels. */

/** @template Item */
export class VirtualGrid {
  element = createElement("div", "virtual-grid");
  /** @type {Map<number, HTMLElement>} */
  #cells = new Map();
  #geometry = { columnCount: 1, cellWidth: 0, rowHeight: 1 };
  #focusIndex = 0;
  #items;
  #createCell;
  #layout;

  /**
   * @param {Item[]} items
   * @param {(item: Item, index: number) => HTMLElement} createCell
   * @param {GridLayout} layout
   * @param {AbortSignal} signal Ends the observation of the window.
   */
  constructor(items, createCell, layout, signal) {
    this.#items = items;
    this.#createCell = createCell;
    this.#layout = layout;
    const observer = new ResizeObserver(() => requestAnimationFrame(() => this.updateLayout()));
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    for (const type of ["scroll", "resize"]) {
      addEventListener(type, () => this.#updateCells(), { signal, passive: true });
    }
    this.element.addEventListener("focusin", ({ target }) => {
      this.#focusIndex = [...this.#cells].find(([, cell]) => cell === target)?.[0] ?? 0;
      this.#updateTabStop();
    });
    this.element.onkeydown = (event) => this.#moveFocus(event);
  }

  /** The existing cells, by the index of their item. */
  get cells() {
    return this.#cells.entries();
  }

  /** Call it once the element is in the document, so that the page never collapses. */
  updateLayout() {
    const { minWidth, gap, captionHeight = 0 } = this.#layout;
    const width = this.element.clientWidth + gap;
    if (width === gap) return; // the page is hidden
    const columnCount = Math.max(2, Math.floor(width / (minWidth + gap)));
    const cellWidth = width / columnCount - gap;
    const rowHeight = cellWidth + captionHeight + gap;
    this.#geometry = { columnCount, cellWidth, rowHeight };
    this.element.style.height = `${Math.ceil(this.#items.length / columnCount) * rowHeight}px`;
    for (const [index, cell] of this.#cells) this.#positionCell(cell, index);
    this.#updateCells();
  }

  #updateCells() {
    const { columnCount, cellWidth, rowHeight } = this.#geometry;
    if (!cellWidth || !this.element.offsetParent) return;
    const offset = -this.element.getBoundingClientRect().top;
    const start = columnCount * Math.max(0, Math.floor((offset - OVERSCAN_PX) / rowHeight));
    const endRow = Math.ceil((offset + innerHeight + OVERSCAN_PX) / rowHeight);
    const end = Math.max(start, columnCount * endRow);
    for (const [index, cell] of this.#cells) {
      if (start <= index && index < end) continue;
      cell.querySelector("img")?.removeAttribute("src"); // cancels its request
      cell.remove();
      this.#cells.delete(index);
    }
    // The order of the elements stays that of the items, for screen readers.
    const [firstCell, firstIndex] = [this.element.firstChild, Math.min(...this.#cells.keys())];
    for (const [position, item] of this.#items.slice(start, end).entries()) {
      const index = start + position;
      if (this.#cells.has(index)) continue;
      const cell = this.#createCell(item, index);
      this.#positionCell(cell, index);
      this.#cells.set(index, cell);
      this.element.insertBefore(cell, index < firstIndex ? firstCell : null);
    }
    this.#updateTabStop();
  }

  /** Make the grid one tab stop, so that Tab leaves it however many items it has. */
  #updateTabStop() {
    const tabStop = this.#cells.get(this.#focusIndex) ?? this.element.firstChild;
    for (const cell of this.#cells.values()) {
      const tabIndex = cell === tabStop ? 0 : -1;
      if (cell.tabIndex !== tabIndex) cell.tabIndex = tabIndex;
    }
  }

  /**
   * @param {HTMLElement} cell
   * @param {number} index
   */
  #positionCell(cell, index) {
    const { columnCount, cellWidth, rowHeight } = this.#geometry;
    Object.assign(cell.style, {
      left: `${(index % columnCount) * (cellWidth + this.#layout.gap)}px`,
      top: `${Math.floor(index / columnCount) * rowHeight}px`,
      width: `${cellWidth}px`,
      height: `${rowHeight - this.#layout.gap}px`,
    });
  }

  /** @param {KeyboardEvent} event */
  #moveFocus(event) {
    const { columnCount } = this.#geometry;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount };
    const step = steps[/** @type {keyof typeof steps} */ (event.key)];
    if (!step || event.altKey) return;
    event.preventDefault();
    const cell = this.#cells.get(this.#focusIndex + step);
    cell?.focus({ preventScroll: true });
    cell?.scrollIntoView({ block: "nearest" });
    this.#updateCells();
  }
}
