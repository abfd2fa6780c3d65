/** One run of the live view: its socket, its image, and the boxes over it. */

/** @import { EnrollmentCompletion, FrameMessage, LiveMessage } from "../../types.js" */

import { createFrame, setFrameSize } from "../../components/controls.js";
import { buildUrl } from "../../core/api.js";
import { coalesceCalls } from "../../core/coalesce.js";
import { createElement, showBlob, toPercentage } from "../../core/dom.js";
import { formatSentence } from "../../core/format.js";
import { FrameSender } from "./webcam.js";

/** @typedef {{source: "webcam" | "stream" | "sample", url?: string}} LiveSource */

/**
 * @typedef {object} SessionCallbacks
 * @property {() => void} onFirstFrame
 * @property {() => void} onVisit
 * @property {(completion: EnrollmentCompletion) => void} onEnrollmentEnd
 * @property {(error: string | null) => void} onEnd Not called after `stop`.
 */

export class LiveSession {
  #boxes = createElement("div", "layer face-boxes");
  #image = createElement("img", { alt: "The live image" });
  #video = createElement("video", { className: "mirrored", muted: true, playsInline: true });
  #statusLabel = createElement("span", "stage-label", "Live");
  #offlineMessage = createElement("p", { className: "stage-message", role: "alert", hidden: true });
  #enrollmentText = createElement("span");
  #enrollmentBar = createElement("progress", { ariaLabel: "Enrollment" });
  #enrollmentMessage = createElement("div", { className: "stage-message", hidden: true });
  #socket = new WebSocket(buildUrl("camera/live"));
  #frameSender = new FrameSender(this.#video, this.#socket);
  #latestJpeg = new Blob();
  #showLatestJpeg = coalesceCalls(() => showBlob(this.#image, this.#latestJpeg));
  #hasFrames = false;
  #webcam;
  #callbacks;
  #frame;

  /**
   * @param {LiveSource & {records_visits: boolean}} start
   * @param {MediaStream | null} webcam
   * @param {SessionCallbacks} callbacks
   */
  constructor(start, webcam, callbacks) {
    this.#webcam = webcam;
    this.#callbacks = callbacks;
    this.#frame = createFrame([4, 3], webcam ? this.#video : this.#image, this.#boxes);
    this.#enrollmentMessage.append(this.#enrollmentText, this.#enrollmentBar);
    const messages = [this.#statusLabel, this.#offlineMessage, this.#enrollmentMessage];
    this.element = createElement("div", "stage", this.#frame, ...messages);
    if (webcam) Object.assign(this.#video, { srcObject: webcam, autoplay: true });
    for (const track of webcam?.getTracks() ?? []) {
      track.onended = () => this.#end("The camera was disconnected. Connect it, and try again.");
    }
    this.#socket.onopen = () => {
      this.#socket.send(JSON.stringify(start));
      if (webcam) this.#frameSender.sendFrames();
    };
    this.#socket.onmessage = ({ data }) => {
      if (typeof data === "string") return this.#handleMessage(JSON.parse(data));
      this.#latestJpeg = new Blob([data], { type: "image/jpeg" });
      return this.#showLatestJpeg();
    };
    this.#socket.onclose = ({ code }) =>
      this.#end(code === 1000 ? null : "The connection to the server was lost. Try again.");
  }

  /** @param {string | null} name Null cancels the enrollment. */
  requestEnrollment(name) {
    this.#socket.send(JSON.stringify({ name }));
  }

  stop() {
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    for (const track of this.#webcam?.getTracks() ?? []) track.stop();
  }

  /** @param {string | null} error */
  #end(error) {
    this.stop();
    this.#callbacks.onEnd(error);
  }

  /** @param {LiveMessage} message */
  #handleMessage(message) {
    switch (message.type) {
      case "frame":
        return this.#showFrame(message);
      case "visit":
        return this.#callbacks.onVisit();
      case "error":
        return this.#end(formatSentence(message.message));
      case "status":
        this.#statusLabel.textContent = message.is_online ? "Live" : "Reconnecting…";
        this.#offlineMessage.textContent = formatSentence(message.reason ?? "");
        this.#offlineMessage.hidden = message.is_online;
        this.#boxes.replaceChildren();
    }
  }

  /** @param {FrameMessage} message */
  #showFrame(message) {
    const { enrollment, completed_enrollment: completion } = message;
    this.#frameSender.acknowledgeFrame();
    setFrameSize(this.#frame, message.size);
    this.#boxes.replaceChildren(...message.faces.map((face) => this.#createBox(face, message)));
    this.#enrollmentMessage.hidden = !enrollment;
    if (enrollment) {
      this.#enrollmentBar.value = enrollment.fraction;
      this.#enrollmentText.textContent =
        enrollment.track === null ? "Face the camera, alone" : "Turn your head a little";
    }
    if (completion) this.#callbacks.onEnrollmentEnd(completion);
    if (!this.#hasFrames) this.#callbacks.onFirstFrame();
    this.#hasFrames = true;
  }

  /**
   * @param {FrameMessage["faces"][number]} face
   * @param {FrameMessage} message
   */
  #createBox({ box: [x, y, width, height], name, track }, { size, enrollment }) {
    const variant = enrollment?.track === track ? "subject" : name ? "named" : "";
    const label = createElement("bdi", "truncate", name ?? "Unknown");
    const box = createElement("div", `face-box ${variant}`, label);
    Object.assign(box.style, {
      [this.#webcam ? "right" : "left"]: toPercentage(x / size[0]), // a webcam is mirrored
      top: toPercentage(y / size[1]),
      width: toPercentage(width / size[0]),
      height: toPercentage(height / size[1]),
    });
    return box;
  }
}
