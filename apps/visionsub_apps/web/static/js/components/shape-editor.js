/** Drawing and dragging lines and polygons over an image, by pointer or keyboard. */

/** @import { Point, Size } from "../types.js" */

import { createElement, createSvgElement, toPercentage } from "../core/dom.js";
import { createIcon } from "./icons.js";

/** @typedef {"region" | "excluded" | "line" | "guide" | "corners"} ShapeKind */
/** @typedef {{kind: ShapeKind, points: Point[]}} Shape In pixels of the full-size image. */
/** @typedef {{polygon: SVGElement, handles: HTMLElement[], remove: HTMLElement}} ShapeView */

const LABELS = {
  region: "region",
  excluded: "ignored region",
  line: "counting line",
  guide: "guide",
  corners: "rectangle",
};
/** @type {Record<string, Point>} */
const KEY_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const MIN_DRAG_PX = 8; // on the screen; a shorter drag is a click
const SHIFT_STEP_PX = 10;

/**
 * Return a shape of `kind` in the middle of an image.
 * @param {ShapeKind} kind
 * @param {Size} size
 */
export function createDefaultShape(kind, [width, height]) {
  const [left, right] = isLine(kind) ? [0.5, 0.5] : [0.2, 0.8];
  return createShape(kind, [left * width, 0.2 * height], [right * width, 0.8 * height]);
}

export class ShapeEditor {
  element = createElement("div", { className: "layer shape-editor", role: "group" });
  /** @type {Map<Shape, ShapeView>} */
  #views = new Map();
  /** @type {ShapeKind | null} */
  #tool = null;
  #size;
  #onChange;

  /**
   * @param {Size} size
   * @param {(shapes: Shape[], isFinal: boolean) => unknown} onChange Not final during a drag.
   */
  constructor(size, onChange) {
    this.#size = size;
    this.#onChange = onChange;
    this.svg = createSvgElement("svg", { viewBox: `0 0 ${size.join(" ")}`, "aria-hidden": "true" });
    this.element.append(this.svg);
    this.element.onpointerdown = (event) => this.#startDrawing(event);
    this.element.onkeydown = (event) => {
      if (event.key !== "Enter" || event.target !== this.element || !this.#tool) return;
      event.preventDefault();
      this.#addShape(createDefaultShape(this.#tool, size)).handles[0]?.focus();
      this.#publishShapes(true);
    };
  }

  /** @param {ShapeKind | null} kind What a drag on the image draws. */
  setTool(kind) {
    this.#tool = kind;
    this.element.toggleAttribute("data-tool", kind !== null);
    this.element.tabIndex = kind ? 0 : -1;
    this.element.ariaLabel = kind && `Drawing area. Press Enter to add a ${LABELS[kind]}`;
  }

  /** @param {Shape[]} shapes */
  setShapes(shapes) {
    for (const shape of this.#views.keys()) this.#removeShape(shape);
    for (const shape of structuredClone(shapes)) this.#addShape(shape);
  }

  /** @param {PointerEvent} event */
  #startDrawing(event) {
    const kind = this.#tool;
    if (!kind || /** @type {Element} */ (event.target).closest("button")) return;
    const origin = this.#toImagePoint(event);
    const shape = createShape(kind, origin, origin);
    this.#trackDrag(event, this.element, (move) => {
      const [width, height] = [Math.abs(move.x - event.x), Math.abs(move.y - event.y)];
      if ((isLine(kind) ? Math.max : Math.min)(width, height) < MIN_DRAG_PX) return;
      shape.points = createShape(kind, origin, this.#toImagePoint(move)).points;
      if (!this.#views.has(shape)) this.#addShape(shape);
      this.#publishShapes(false);
    });
  }

  /** @param {Shape} shape */
  #addShape(shape) {
    for (const other of this.#views.keys()) {
      if (shape.kind === "line" && other.kind === "line") this.#removeShape(other);
    }
    const label = `Delete ${LABELS[shape.kind]}`;
    const properties = { className: "delete", ariaLabel: label, hidden: shape.kind === "corners" };
    const view = {
      polygon: createSvgElement("polygon", { "data-kind": shape.kind }),
      handles: shape.points.map((_, index) => this.#createHandle(shape, index)),
      remove: createElement("button", properties, createIcon("close")),
    };
    view.remove.onclick = () => {
      this.#removeShape(shape);
      this.element.focus();
      this.#publishShapes(true);
    };
    this.svg.append(view.polygon);
    this.element.append(...view.handles, view.remove);
    this.#views.set(shape, view);
    this.#drawShape(shape, view);
    return view;
  }

  /** @param {Shape} shape */
  #removeShape(shape) {
    const view = this.#views.get(shape);
    for (const node of view ? [view.polygon, view.remove, ...view.handles] : []) node.remove();
    this.#views.delete(shape);
  }

  /**
   * @param {Shape} shape
   * @param {number} index
   */
  #createHandle(shape, index) {
    const ariaLabel = `Point ${index + 1} of ${LABELS[shape.kind]}`;
    const handle = createElement("button", { className: "handle", ariaLabel });
    handle.dataset.kind = shape.kind;
    /** @param {Point} point @param {boolean} isFinal */
    const movePoint = (point, isFinal) => {
      shape.points[index] = point;
      this.#publishShapes(isFinal);
    };
    handle.onpointerdown = (event) =>
      this.#trackDrag(event, handle, (move) => movePoint(this.#toImagePoint(move), false));
    handle.onkeydown = (event) => {
      const [direction, point] = [KEY_DIRECTIONS[event.key], shape.points[index]];
      if (!direction || !point) return;
      event.preventDefault();
      const step =
        (event.shiftKey ? SHIFT_STEP_PX : 1) * (this.#size[0] / this.element.clientWidth);
      movePoint(
        this.#clampPoint(point[0] + step * direction[0], point[1] + step * direction[1]),
        true,
      );
    };
    return handle;
  }

  /**
   * @param {PointerEvent} event
   * @param {HTMLElement} target
   * @param {(event: PointerEvent) => void} onMove
   */
  #trackDrag(event, target, onMove) {
    if (event.button !== 0) return;
    target.setPointerCapture(event.pointerId);
    target.onpointermove = onMove;
    target.onlostpointercapture = () => {
      target.onpointermove = target.onlostpointercapture = null;
      this.#publishShapes(true);
    };
  }

  /** @param {boolean} isFinal */
  #publishShapes(isFinal) {
    for (const [shape, view] of this.#views) this.#drawShape(shape, view);
    this.#onChange(structuredClone([...this.#views.keys()]), isFinal);
  }

  /**
   * @param {Shape} shape
   * @param {ShapeView} view
   */
  #drawShape({ points }, { polygon, handles, remove }) {
    polygon.setAttribute("points", points.join(" "));
    for (const [index, point] of points.entries()) this.#positionElement(handles[index], point);
    const [[x1, y1], [x2, y2]] = /** @type {[Point, Point]} */ (points);
    this.#positionElement(remove, [(x1 + x2) / 2, (y1 + y2) / 2]);
  }

  /**
   * @param {HTMLElement | undefined} element
   * @param {Point} point
   */
  #positionElement(element, [x, y]) {
    element?.style.setProperty("left", toPercentage(x / this.#size[0]));
    element?.style.setProperty("top", toPercentage(y / this.#size[1]));
  }

  /** @param {PointerEvent} event */
  #toImagePoint(event) {
    const { x, y, width } = this.element.getBoundingClientRect();
    const scale = this.#size[0] / width;
    return this.#clampPoint(scale * (event.x - x), scale * (event.y - y));
  }

  /**
   * @param {number} x
   * @param {number} y
   * @returns {Point}
   */
  #clampPoint(x, y) {
    /** @param {number} value @param {number} side */
    const clamp = (value, side) => Math.round(10 * Math.max(0, Math.min(value, side - 1))) / 10;
    return [clamp(x, this.#size[0]), clamp(y, this.#size[1])];
  }
}

/** @param {ShapeKind} kind */
function isLine(kind) {
  return kind === "line" || kind === "guide";
}

/**
 * Return the line between two points, or the rectangle with these opposite corners.
 * @param {ShapeKind} kind
 * @param {Point} start
 * @param {Point} end
 * @returns {Shape}
 */
function createShape(kind, start, end) {
  if (isLine(kind)) return { kind, points: [start, end] };
  return { kind, points: [start, [end[0], start[1]], end, [start[0], end[1]]] };
}
