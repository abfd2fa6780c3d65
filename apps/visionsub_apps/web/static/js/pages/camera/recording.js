/** The "Record visits" setting. It is off by default, since a visit stores a face. */

import { createCheckbox } from "../../components/controls.js";

const STORAGE_KEY = "records-visits";

export function isRecordingEnabled() {
  return localStorage.getItem(STORAGE_KEY) === "true";
}

/** @param {() => void} onChange Also called when another tab changes the setting. */
export function createRecordingCheckbox(onChange) {
  const checkbox = createCheckbox("Record visits", isRecordingEnabled(), (checked) => {
    localStorage.setItem(STORAGE_KEY, String(checked));
    onChange();
  });
  addEventListener("storage", () => {
    /** @type {HTMLInputElement} */ (checkbox.control).checked = isRecordingEnabled();
    onChange();
  });
  return checkbox;
}
