/** The strength, the aspect ratio, the exports and the camera of one photo. */

/** @import { PhotoDetails, Warp } from "../../types.js" */

import {
  createButton,
  createCard,
  createCheckbox,
  createFactList,
  createField,
} from "../../components/controls.js";
import { createElement } from "../../core/dom.js";

const ASPECT_RATIOS = ["1:1", "4:3", "3:2", "16:9", "3:4", "2:3", "4:5", "9:16"];

/**
 * Edits `details.settings` in place.
 * @param {PhotoDetails} details
 * @param {(isFinal: boolean) => unknown} onChange
 * @param {(isFspy: boolean) => unknown} onExport
 */
export function createSidebar(details, onChange, onExport) {
  const { settings, camera } = details;
  const slider = createElement("input", { type: "range", max: "100", ariaLabel: "Strength" });
  slider.value = String(100 * (settings.strength ?? 1));
  const percentage = createElement("span", "muted");
  const automatic = createCheckbox("Automatic", settings.strength === null, (checked) => {
    settings.strength = checked ? null : slider.valueAsNumber / 100;
    return onChange(true);
  });
  slider.oninput = () => {
    settings.strength = slider.valueAsNumber / 100;
    /** @type {HTMLInputElement} */ (automatic.control).checked = false;
    return onChange(false);
  };
  slider.onchange = () => onChange(true);

  const options = [new Option("Largest crop", "free"), new Option("As the original", "original")];
  const aspect = createElement(
    "select",
    {},
    ...options,
    ...ASPECT_RATIOS.map((ratio) => new Option(ratio)),
  );
  aspect.value = settings.aspect;
  aspect.onchange = () => {
    settings.aspect = aspect.value;
    return onChange(true);
  };

  const exportButton = createButton("Export photo", () => onExport(false), {
    variant: "primary",
    icon: "download",
  });
  const fspyButton = createButton("Export fSpy project", () => onExport(true));
  const outcome = createElement("div");
  const element = createElement(
    "div",
    "stack",
    createCard(
      "Correction",
      createField("Strength", createElement("div", "row", slider, percentage)),
      automatic,
      createField("Aspect ratio", aspect),
      outcome,
      exportButton,
    ),
    createCard("Camera", createCameraFacts(details), camera.pitch_deg !== null && fspyButton),
  );

  /** @param {Warp | null} warp */
  function showWarp(warp) {
    exportButton.disabled = !warp;
    if (warp && settings.strength === null) slider.value = String(100 * warp.strength);
    percentage.textContent = `${slider.value}%`;
    outcome.replaceChildren(
      createFactList([
        ["Rotation", formatAngle(warp?.turn_deg ?? null)],
        ["Size", warp ? warp.size.join(" × ") : "–"],
      ]),
    );
  }

  showWarp(null);
  return { element, showWarp };
}

/** @param {PhotoDetails} details */
function createCameraFacts({ camera, roles, has_horizon: hasHorizon }) {
  return createFactList([
    ["Vanishing points", String(roles.length)],
    ["Horizon", hasHorizon ? "Found" : "–"],
    ["Focal length", camera.focal_px === null ? "–" : `${Math.round(camera.focal_px)} px`],
    ["Roll", formatAngle(camera.roll_deg)],
    ["Pitch", formatAngle(camera.pitch_deg)],
  ]);
}

/** @param {number | null} degrees */
function formatAngle(degrees) {
  return degrees === null ? "–" : `${degrees.toFixed(1)}°`;
}
