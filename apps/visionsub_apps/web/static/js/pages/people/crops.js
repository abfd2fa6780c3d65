/** Face crops, loaded in batches: one request for each would make scrolling stutter. */

import { fetchJson } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { createElement } from "../../core/dom.js";

const MAX_BATCH_SIZE = 200; // the server's limit

/** @type {{image: HTMLImageElement, faceId: string}[]} */
const queue = [];

const loadQueuedCrops = coalesceCalls(async () => {
  while (queue.length) {
    const batch = queue.splice(0, MAX_BATCH_SIZE).filter(({ image }) => image.isConnected);
    if (!batch.length) continue; // they were scrolled past during the previous request
    const faces = batch.map(({ faceId }) => faceId);
    /** @type {Record<string, string>} */
    const crops = await fetchJson("POST", "people/crops", { body: { faces } });
    for (const { image, faceId } of batch) {
      if (faceId in crops) image.src = `data:image/jpeg;base64,${crops[faceId]}`;
    }
  }
});

/**
 * Return an image that loads if the caller adds it to the document synchronously.
 * @param {string} faceId
 */
export function createCrop(faceId) {
  const image = createElement("img", { alt: "", decoding: "async" });
  queue.push({ image, faceId });
  loadQueuedCrops();
  return image;
}
