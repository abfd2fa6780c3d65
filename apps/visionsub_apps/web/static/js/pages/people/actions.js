/** The edits of the People page, each with its question. */

/** @import { Face } from "../../types.js" */

import { createField } from "../../components/controls.js";
import { confirmAction, promptForName } from "../../components/dialogs.js";
import { showToast } from "../../components/tray.js";
import { fetchJson, UserError } from "../../core/api.js";
import { createElement } from "../../core/dom.js";
import { formatCount } from "../../core/format.js";
import { runJob } from "../../core/jobs.js";

/**
 * Give faces to a new or an enrolled person. Resolve with the name, or null if nothing changed.
 * @param {Face[]} faces
 * @param {{title: string, text: string, action: string}} question
 * @param {string[]} suggestions
 */
export async function nameFaces(faces, question, suggestions) {
  let name = "";
  if (!(await promptForName({ ...question, suggestions }, (value) => (name = value)))) return null;
  const job = await runJob("people/name", { body: { faces: faces.map((face) => face.id), name } });
  return job.state === "done" ? name : null;
}

/**
 * @param {Face[]} faces
 * @param {string | null} name The person that they belong to.
 */
export function removeFaces(faces, name) {
  const text = [
    "The photos are untouched, and Removed keeps their faces until you name them again.",
    faces.some((face) => !face.photos.length) && "A face that is in no listed photo is erased.",
    name && describeLastFaceRule(name),
  ];
  const question = {
    title: `Remove ${formatCount(faces.length, "face")}?`,
    text: text.filter(Boolean).join(" "),
    action: "Remove",
    isDestructive: true,
  };
  const body = { faces: faces.map((face) => face.id) };
  return confirmAction(question, () => fetchJson("POST", "people/remove", { body }));
}

/** @param {string} name */
export function describeLastFaceRule(name) {
  return `If no face that you named is left, ${name} is forgotten, with their visits.`;
}

/**
 * Resolve with the new name, or null.
 * @param {string} name
 * @param {string[]} otherNames
 */
export async function renamePerson(name, otherNames) {
  let newName = "";
  const question = { title: `Rename ${name}`, action: "Rename", value: name };
  const isRenamed = await promptForName(question, (value) => {
    if (otherNames.includes(value)) {
      throw new UserError(`${value} exists already. Choose another name, or use Merge.`);
    }
    newName = value;
    return fetchJson("POST", "people/rename", { body: { name, new_name: value } });
  });
  return isRenamed ? newName : null;
}

/**
 * Resolve with the name of the merged person, or null.
 * @param {string} source
 * @param {string[]} otherNames
 */
export async function mergePerson(source, otherNames) {
  const options = otherNames.map((name) => new Option(name, name));
  const select = createElement("select", { required: true }, new Option("Choose…", ""), ...options);
  const question = {
    title: `Merge ${source}`,
    text: `All faces and visits of ${source} go to the person you choose. This cannot be undone.`,
    action: "Merge",
    isDestructive: true,
  };
  const merge = () => fetchJson("POST", "people/merge", { body: { source, target: select.value } });
  return (await confirmAction(question, merge, createField("Into", select))) ? select.value : null;
}

/** @param {string} name */
export function forgetPerson(name) {
  const question = {
    title: `Forget ${name}?`,
    text:
      "Their name, enrolled faces and visits are erased for good, with every snapshot and clip " +
      "that shows them, also those of other visitors. Your photos and exported XMP files are " +
      "untouched, so their faces appear here again without a name.",
    action: "Forget",
    isDestructive: true,
  };
  return confirmAction(question, async () => {
    await fetchJson("POST", "people/forget", { body: { name } });
    showToast("The person was forgotten");
  });
}

export async function exportXmp() {
  const question = {
    title: "Export XMP",
    text:
      "Each photo with a face gets a sidecar, such as IMG.jpg.xmp, with the names and regions " +
      "for digiKam or darktable. The photos, and other data in existing sidecars, are kept.",
    action: "Export",
  };
  if (await confirmAction(question, () => true)) await runJob("people/export-xmp");
}
