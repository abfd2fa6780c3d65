/** The labels of the outputs of `motion segment`, by their name in `--save`. */

/** @type {Record<string, string>} */
export const OUTPUT_LABELS = {
  overlay: "Overlay video",
  clips: "Clips of the events",
  tracks: "Point tracks (CSV)",
  mot: "Boxes (MOTChallenge)",
  masks: "Label masks",
  matte: "Mattes for a video editor",
  colmap: "Images and masks for COLMAP",
  background: "Clean background",
};
