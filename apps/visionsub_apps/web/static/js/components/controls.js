/** Buttons, fields and the other small parts that all pages share. */

/** @import { Child } from "../core/dom.js" */
/** @import { Size } from "../types.js" */
/** @import { IconName } from "./icons.js" */

import { createElement } from "../core/dom.js";
import { formatSentence } from "../core/format.js";
import { createIcon } from "./icons.js";

/**
 * A button that ignores clicks until the promise of `onClick` has settled.
 * @param {string} label
 * @param {() => unknown} onClick
 * @param {{variant?: string, icon?: IconName}} [options]
 */
export function createButton(label, onClick, { variant = "", icon } = {}) {
  const properties = { className: `button ${variant}`, type: /** @type {const} */ ("button") };
  const button = createElement("button", properties, icon && createIcon(icon), label);
  button.onclick = async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await Promise.try(onClick).finally(() => button.removeAttribute("aria-busy"));
  };
  return button;
}

/**
 * @param {IconName} icon
 * @param {string} label
 * @param {() => unknown} onClick
 */
export function createIconButton(icon, label, onClick) {
  const button = createButton("", onClick, { variant: "quiet", icon });
  return Object.assign(button, { title: label, ariaLabel: label });
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} onChange
 */
export function createCheckbox(label, checked, onChange) {
  const input = createElement("input", { type: "checkbox", checked });
  input.onchange = () => onChange(input.checked);
  return createElement("label", "checkbox", input, label);
}

/**
 * @param {string} label
 * @param {...Child} controls
 */
export function createField(label, ...controls) {
  return createElement("label", "field", createElement("span", {}, label), ...controls);
}

/**
 * A row of buttons of which one is pressed.
 * @template {string} Value
 * @param {string} label
 * @param {Record<Value, string>} labels
 * @param {NoInfer<Value>} selected
 * @param {(value: Value) => unknown} onChange
 */
export function createSegmentedControl(label, labels, selected, onChange) {
  const group = createElement("div", { className: "segmented", role: "group", ariaLabel: label });
  for (const value of /** @type {Value[]} */ (Object.keys(labels))) {
    const properties = { value, ariaPressed: String(value === selected) };
    const button = createElement("button", properties, labels[value]);
    button.onclick = () => {
      for (const other of group.children) other.ariaPressed = String(other === button);
      return onChange(value);
    };
    group.append(button);
  }
  return group;
}

/**
 * @param {Child} title
 * @param {Child} subtitle
 * @param {...Child} actions
 */
export function createPageHeader(title, subtitle, ...actions) {
  const heading = createElement("h1", { tabIndex: -1, dir: "auto" }, title);
  const text = createElement("div", "grow", heading, createElement("p", "muted", subtitle));
  return createElement("header", "page-header", text, createElement("div", "row", ...actions));
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export function createCard(title, ...children) {
  return createElement("section", "card stack", createElement("h2", {}, title), ...children);
}

/**
 * @param {IconName} icon
 * @param {string} title
 * @param {string} text
 * @param {...Child} actions
 */
export function createEmptyState(icon, title, text, ...actions) {
  return createElement(
    "div",
    { className: "empty-state", role: icon === "alert" ? "alert" : null },
    createIcon(icon),
    createElement("h2", {}, title),
    createElement("p", {}, text),
    createElement("div", "row", ...actions),
  );
}

/**
 * A collapsed list of the server's messages.
 * @param {string} summary
 * @param {string[]} messages
 */
export function createMessageList(summary, messages) {
  const items = messages.map((message) => createElement("li", {}, formatSentence(message)));
  const list = createElement("ul", {}, ...items);
  return createElement("details", "notice", createElement("summary", {}, summary), list);
}

/** @param {[term: string, value: string][]} facts */
export function createFactList(facts) {
  const children = facts.flatMap(([term, value]) => [
    createElement("dt", {}, term),
    createElement("dd", {}, value),
  ]);
  return createElement("dl", "facts", ...children);
}

/**
 * A box with the aspect ratio of `size`, whose children cover it. It belongs in a `.stage`.
 * @param {Size} size
 * @param {...Child} layers
 */
export function createFrame(size, ...layers) {
  const frame = createElement("div", "frame", ...layers);
  setFrameSize(frame, size);
  return frame;
}

/**
 * @param {HTMLElement} frame
 * @param {Size} size
 */
export function setFrameSize(frame, [width, height]) {
  frame.style.setProperty("--aspect-ratio", String(width / height));
}
