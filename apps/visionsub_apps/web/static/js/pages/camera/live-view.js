/** The live view's states: idle, starting and live, with the controls of each. */

/** @import { EnrollmentCompletion } from "../../types.js" */
/** @import { LiveSource } from "./live-session.js" */

import { createButton, createEmptyState, createField } from "../../components/controls.js";
import { confirmAction, promptForName } from "../../components/dialogs.js";
import { showToast } from "../../components/tray.js";
import { UserError } from "../../core/api.js";
import { createElement, setChildren } from "../../core/dom.js";
import { LiveSession } from "./live-session.js";
import { isRecordingEnabled } from "./recording.js";
import { listWebcams, openWebcam } from "./webcam.js";

export class LiveView {
  element = createElement("div", "live-view stack");
  /** @type {LiveSession | null} */
  #session = null;
  /** @type {{source: LiveSource, deviceId: string | undefined} | null} */
  #input = null;
  #startCount = 0;
  #isEnrolling = false;
  #enrollButton = createButton("", () =>
    this.#isEnrolling ? this.#requestEnrollment(null) : this.#promptForEnrollment(),
  );
  #getNames;
  #onChange;

  /**
   * @param {() => string[]} getNames The enrolled people.
   * @param {() => unknown} onChange Called when the visits or the people have changed.
   */
  constructor(getNames, onChange) {
    this.#getNames = getNames;
    this.#onChange = onChange;
    this.#showIdle();
  }

  /** Restart a running session, so that it uses the current "Record visits" setting. */
  restartSession() {
    if (this.#input) this.#start(this.#input.source, this.#input.deviceId);
  }

  /** @param {string | null} [error] */
  #showIdle(error) {
    this.#stopSession();
    const startWebcam = () => void this.#start({ source: "webcam" });
    const state = createEmptyState(
      error ? "alert" : "camera",
      error ? "No live image" : "See who is in view",
      error ?? "Faces are found and named on this machine. No image leaves it.",
      createButton("Start webcam", startWebcam, { variant: "primary" }),
      createButton("Open a stream…", () => this.#promptForStream()),
      createButton("Try the sample", () => void this.#start({ source: "sample" })),
    );
    this.#setState("idle", state);
  }

  /**
   * @param {LiveSource} source
   * @param {string} [deviceId]
   */
  async #start(source, deviceId) {
    this.#stopSession();
    this.#input = { source, deviceId };
    const [startCount, isWebcam] = [this.#startCount, source.source === "webcam"];
    const text = isWebcam
      ? "If the browser asks for the camera, allow it."
      : "This can take a few seconds.";
    const cancel = createButton("Cancel", () => this.#showIdle());
    this.#setState("starting", createEmptyState("camera", "Starting…", text, cancel));
    try {
      const webcam = isWebcam ? await openWebcam(deviceId) : null;
      if (startCount === this.#startCount) this.#startSession(source, webcam);
      else for (const track of webcam?.getTracks() ?? []) track.stop();
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      if (startCount === this.#startCount) this.#showIdle(error.message);
    }
  }

  /**
   * @param {LiveSource} source
   * @param {MediaStream | null} webcam
   */
  #startSession(source, webcam) {
    const session = new LiveSession({ ...source, records_visits: isRecordingEnabled() }, webcam, {
      onFirstFrame: () => webcam || this.#showLive(session, null),
      onVisit: this.#onChange,
      onEnrollmentEnd: (completion) => this.#reportEnrollment(completion),
      onEnd: (error) =>
        this.#showIdle(error ?? "The stream has ended. Open it again to replay it."),
    });
    this.#session = session;
    if (webcam) this.#showLive(session, webcam);
  }

  /**
   * @param {LiveSession} session
   * @param {MediaStream | null} webcam
   */
  async #showLive(session, webcam) {
    this.#setEnrolling(false);
    const stop = createButton("Stop", () => this.#showIdle());
    const buttons = [this.#enrollButton, createElement("span", "grow"), stop];
    this.#setState("live", session.element, createElement("div", "row", ...buttons));
    const devices = webcam ? await listWebcams() : [];
    if (devices.length < 2) return;
    const options = devices.map((device) => new Option(device.label, device.deviceId));
    const select = createElement(
      "select",
      { className: "compact", ariaLabel: "Camera" },
      ...options,
    );
    select.value = webcam?.getVideoTracks()[0]?.getSettings().deviceId ?? "";
    select.onchange = () => this.#start({ source: "webcam" }, select.value);
    stop.before(select);
  }

  /**
   * @param {"idle" | "starting" | "live"} state
   * @param {...HTMLElement} children
   */
  #setState(state, ...children) {
    const hadFocus = this.element.contains(document.activeElement);
    this.element.dataset.state = state;
    setChildren(this.element, ...children);
    if (hadFocus) this.element.querySelector("button")?.focus({ preventScroll: true });
  }

  #stopSession() {
    this.#startCount += 1;
    this.#session?.stop();
    this.#session = this.#input = null;
  }

  async #promptForStream() {
    const placeholder = "rtsp://user:password@camera.local/stream";
    const input = createElement("input", { type: "text", required: true, placeholder });
    Object.assign(input, { autocomplete: "off", spellcheck: false });
    const question = {
      title: "Open a stream",
      text: "RTSP, MJPEG or HLS. The URL and its password are neither stored nor shown again.",
      action: "Open",
    };
    if (await confirmAction(question, () => true, createField("URL", input))) {
      this.#start({ source: "stream", url: input.value });
    }
  }

  #promptForEnrollment() {
    const question = {
      title: "Enroll this face",
      text: "Look at the camera for three seconds. An enrolled name gains more samples.",
      action: "Enroll",
      suggestions: this.#getNames(),
    };
    return promptForName(question, (name) => this.#requestEnrollment(name));
  }

  /** @param {string | null} name */
  #requestEnrollment(name) {
    this.#session?.requestEnrollment(name);
    this.#setEnrolling(name !== null);
  }

  /** @param {boolean} isEnrolling */
  #setEnrolling(isEnrolling) {
    this.#isEnrolling = isEnrolling;
    this.#enrollButton.textContent = isEnrolling ? "Cancel enrollment" : "Enroll this face";
    this.#enrollButton.classList.toggle("primary", !isEnrolling);
  }

  /** @param {EnrollmentCompletion} completion */
  #reportEnrollment({ name, added_count: addedCount, skip_reason: reason }) {
    this.#setEnrolling(false);
    const problem = reason
      ? `${name} was not enrolled from this image: ${reason}. Check the name.`
      : "No clear face was seen. Face the camera alone, in good light, and try again.";
    showToast(addedCount ? `Enrolled ${name}` : problem, { isError: !addedCount });
    this.#onChange();
  }
}
