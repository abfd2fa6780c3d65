/** Building elements. Strings always become text nodes, so no name is ever parsed as HTML. */

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] Or only the class name.
 * @param {...Child} children
 */
export function createElement(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  setChildren(element, ...children);
  return element;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 */
export function createSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/**
 * Replace the children of `parent`, skipping the falsy ones.
 * @param {Element} parent
 * @param {...Child} children
 */
export function setChildren(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * Return an element of index.html.
 * @param {string} selector
 */
export function getElement(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {number} fraction */
export function toPercentage(fraction) {
  return `${100 * fraction}%`;
}

/**
 * Show a blob in `image`, and resolve once it is decoded.
 * @param {HTMLImageElement} image
 * @param {Blob} blob
 */
export async function showBlob(image, blob) {
  const previousUrl = image.src;
  image.src = URL.createObjectURL(blob);
  await image.decode().catch(() => {}); // a newer image has replaced it
  URL.revokeObjectURL(previousUrl);
}
