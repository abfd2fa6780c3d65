/** Modal dialogs. */

/** @import { Child } from "../core/dom.js" */

import { UserError } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { createButton, createField } from "./controls.js";

/**
 * Show `content`, and resolve `closed` once the dialog is closed and removed.
 * @param {string} label
 * @param {...Child} content
 */
export function openDialog(label, ...content) {
  const dialog = createElement("dialog", { ariaLabel: label }, ...content);
  /** @type {Promise<string>} */
  const closed = new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
  document.body.append(dialog);
  dialog.showModal();
  return { dialog, closed };
}

/**
 * @typedef {object} FormOptions
 * @property {string} title
 * @property {string} [text]
 * @property {string} action The label of the submit button.
 * @property {boolean} [isDestructive]
 */

/**
 * Ask before an action, and resolve with whether it was confirmed. A `UserError` that `onSubmit`
 * throws is shown in the dialog, which stays open; so it does if `onSubmit` returns false.
 * @param {FormOptions} options
 * @param {() => unknown} onSubmit
 * @param {...Child} fields
 */
export async function confirmAction({ title, text, action, isDestructive }, onSubmit, ...fields) {
  const problem = createElement("p", { className: "notice", role: "alert", hidden: true });
  const submit = createElement("button", `button primary ${isDestructive ? "danger" : ""}`, action);
  const cancel = createButton("Cancel", () => dialog.close());
  const form = createElement(
    "form",
    "stack",
    createElement("h2", {}, title),
    text && createElement("p", "muted", text),
    ...fields,
    problem,
    createElement("footer", "row", cancel, submit),
  );
  const { dialog, closed } = openDialog(title, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      if ((await onSubmit()) !== false) dialog.close("confirmed");
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      Object.assign(problem, { textContent: error.message, hidden: false });
    } finally {
      submit.disabled = false;
    }
  };
  return (await closed) === "confirmed";
}

/**
 * Ask for a name. One that differs from a suggestion only in case is taken as that suggestion.
 * @param {FormOptions & {suggestions?: string[], value?: string}} options
 * @param {(name: string) => unknown} onSubmit As in `confirmAction`.
 */
export function promptForName({ suggestions = [], value = "", ...options }, onSubmit) {
  const input = createElement("input", { type: "text", required: true, dir: "auto", value });
  input.autocomplete = "off"; // the browser's form history would outlive `forget`
  input.setAttribute("list", "name-suggestions");
  const choices = suggestions.map((name) => new Option(name, name));
  const list = createElement("datalist", { id: "name-suggestions" }, ...choices);
  const submitName = () => {
    const name = input.value.trim().normalize();
    if (!name) throw new UserError("Type a name.");
    const matches = suggestions.filter((other) => other.toLowerCase() === name.toLowerCase());
    return onSubmit(matches.includes(name) ? name : (matches[0] ?? name));
  };
  const confirmation = confirmAction(options, submitName, createField("Name", input), list);
  input.select();
  return confirmation;
}
