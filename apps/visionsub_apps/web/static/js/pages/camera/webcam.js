/** The browser's webcam, and the frames that it sends to the server. */

import { UserError } from "../../core/api.js";

const MAX_SIDE_PX = 960;
const HEADER_BYTES = 4;
const MAX_UNANSWERED_COUNT = 3; // bridges a frame with a full detection; more would add latency
const HIDDEN_INTERVAL_MS = 100; // a hidden video presents no frames, but visits are still recorded

/** @type {Record<string, string>} */
const REMEDIES = {
  NotAllowedError:
    "Access to the camera was refused. Allow it in the site settings beside the address bar and " +
    "in the system's privacy settings, then try again.",
  NotFoundError: "No camera was found. Connect one and try again, or open a stream.",
  NotReadableError: "The camera is busy. Close the other program that uses it, then try again.",
};

/**
 * Resolve with the webcam's stream. It stays pending while the permission prompt is ignored.
 * @param {string} [deviceId]
 */
export async function openWebcam(deviceId) {
  const video = { width: 640, height: 480, ...(deviceId && { deviceId: { exact: deviceId } }) };
  try {
    return await navigator.mediaDevices.getUserMedia({ video });
  } catch (error) {
    const { name } = /** @type {Error} */ (error);
    throw new UserError(REMEDIES[name] ?? `The camera did not start (${name}). Try again.`);
  }
}

export async function listWebcams() {
  const devices = await navigator.mediaDevices.enumerateDevices();
  return devices.filter((device) => device.kind === "videoinput");
}

/** Sends frames as raw RGBA, which on loopback is cheaper than encoding and decoding a JPEG. */
export class FrameSender {
  #context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true })
  );
  #message = new Uint8Array();
  #unansweredCount = 0;
  #video;
  #socket;

  /**
   * @param {HTMLVideoElement} video
   * @param {WebSocket} socket
   */
  constructor(video, socket) {
    this.#video = video;
    this.#socket = socket;
  }

  /** Send each new frame that the server has room for, until the socket closes. */
  async sendFrames() {
    while (this.#socket.readyState === WebSocket.OPEN) {
      if (this.#video.videoWidth && this.#unansweredCount < MAX_UNANSWERED_COUNT) {
        this.#unansweredCount += 1;
        this.#socket.send(await this.#captureFrame());
      }
      await this.#waitForFrame();
    }
  }

  acknowledgeFrame() {
    this.#unansweredCount -= 1;
  }

  async #captureFrame() {
    const { videoWidth, videoHeight } = this.#video;
    const scale = Math.min(1, MAX_SIDE_PX / Math.max(videoWidth, videoHeight));
    const [width, height] = [Math.round(scale * videoWidth), Math.round(scale * videoHeight)];
    const length = HEADER_BYTES + 4 * width * height;
    if (this.#message.length !== length) this.#message = new Uint8Array(length);
    const header = new DataView(this.#message.buffer);
    header.setUint16(0, width, true);
    header.setUint16(2, height, true);
    const pixels = this.#message.subarray(HEADER_BYTES);
    if (!(await copyPixels(this.#video, pixels))) pixels.set(this.#drawPixels(width, height));
    return this.#message;
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  #drawPixels(width, height) {
    const { canvas } = this.#context;
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    this.#context.drawImage(this.#video, 0, 0, width, height);
    return this.#context.getImageData(0, 0, width, height).data;
  }

  async #waitForFrame() {
    const { promise, resolve } = Promise.withResolvers();
    const timer = setTimeout(resolve, HIDDEN_INTERVAL_MS);
    const request = this.#video.requestVideoFrameCallback(resolve);
    await promise;
    clearTimeout(timer);
    this.#video.cancelVideoFrameCallback(request);
  }
}

/**
 * Copy the current frame with WebCodecs, which takes a fraction of the time of a canvas. Return
 * false if it must be scaled or rotated, or if the browser cannot convert it to RGBA.
 * @param {HTMLVideoElement} video
 * @param {Uint8Array} pixels
 */
async function copyPixels(video, pixels) {
  const options = /** @type {const} */ ({ format: "RGBA" });
  /** @type {(VideoFrame & {rotation?: number}) | undefined} */
  let frame;
  try {
    frame = new VideoFrame(video);
    if (frame.rotation || frame.allocationSize(options) !== pixels.length) return false;
    await frame.copyTo(pixels, options);
    return true;
  } catch {
    return false;
  } finally {
    frame?.close();
  }
}
