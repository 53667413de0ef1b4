// The dialog and the toast, which any view may raise.

import { ApiError } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { redraw } from "../lib/frame.js";
import { guarded } from "../lib/presses.js";
import { refreshAll } from "../store/remote.js";
import { iconButton } from "./controls.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {Record<string, string>} Values a form's fields, by name */

const TOAST_MS = 4000;

const toastElement = document.body.appendChild(document.createElement("div"));
toastElement.className = "toast";
toastElement.role = "status";
// As a popover it can be raised above a dialog.
toastElement.popover = "manual";
let toastTimer = 0;
/** @type {Set<{message: string}>} */
const standing = new Set();

/** @param {string} message */
export function toast(message) {
  toastElement.hidePopover();
  toastElement.showPopover();
  toastElement.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(showStanding, TOAST_MS);
}

function showStanding() {
  toastElement.textContent = [...standing].at(-1)?.message ?? "";
}

/** A toast that stays until the function that this returns is called. @param {string} message */
export function standingToast(message) {
  const own = { message };
  standing.add(own);
  toast(message);
  return () => {
    standing.delete(own);
    showStanding();
  };
}

/** The hub's reasons have no full stop. One may begin with a name, whose case must stay. @param {string} reason */
const sentence = (reason) => (reason.endsWith(".") ? reason : `Nothing was done: ${reason}.`);

/**
 * Make a change on the hub, and say how it went.
 * @template T @param {Promise<T>} request @param {string | ((answer: T) => string)} done
 */
export async function attempt(request, done) {
  try {
    const answer = await request;
    toast(typeof done === "string" ? done : done(answer));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    toast(sentence(error.message));
  }
  refreshAll();
}

/** @type {Set<() => void>} */
const dialogs = new Set();

export function drawDialogs() {
  for (const draw of dialogs) draw();
}

/** @param {string} title @param {Child | (() => Child)} content a function is drawn with the page */
export function openDialog(title, content) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = title;
  dialog.setAttribute("closedby", "any");
  const draw = () =>
    render(dialog, [
      h(
        "div.section-head",
        null,
        h("h2", null, title),
        iconButton("close", "Close", () => dialog.close()),
      ),
      typeof content === "function" ? content() : content,
    ]);
  dialog.onclose = () => {
    dialogs.delete(draw);
    dialog.remove();
    redraw();
  };
  if (typeof content === "function") dialogs.add(draw);
  draw();
  dialog.showModal();
  redraw();
  return dialog;
}

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {string | ((values: Values) => string)} action the word on its button
 * @property {string} done what to say once it is sent
 * @property {string} [dismiss]
 * @property {(values: Values) => Child} [preview] what sending it as it stands would do
 * @property {() => string | undefined | false} [obstacle] why it can no longer be sent, if it cannot
 */

/**
 * A dialog that stays open, with the hub's reason, until `send` succeeds.
 * @param {Form} form @param {Child | (() => Child)} fields a function is drawn with the page
 * @param {(values: Values) => Promise<unknown>} send
 */
export function openForm(form, fields, send) {
  const { title, action, done, dismiss = "Cancel", obstacle, preview } = form;
  /** @type {HTMLFormElement} */
  let element;
  let problem = "";
  let sending = false;
  const values = () => /** @type {Values} */ (Object.fromEntries(new FormData(element)));
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (sending) return;
    sending = true;
    redraw();
    try {
      await send(values());
      dialog.close();
      toast(done);
      refreshAll();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      problem = sentence(error.message);
    } finally {
      sending = false;
      redraw();
    }
  }
  const ref = (/** @type {HTMLFormElement} */ made) => {
    element = made;
  };
  const dialog = openDialog(title, () => {
    const blocked = !sending && obstacle?.();
    // The first drawing has no fields to read yet.
    const word = typeof action === "string" ? action : element && action(values());
    return h(
      "form",
      { onsubmit, oninput: redraw, ref },
      typeof fields === "function" ? fields() : fields,
      preview && h("div.form-preview", { role: "status" }, element && preview(values())),
      h("p.toned", { role: "alert", "data-tone": "bad" }, blocked || problem),
      h(
        "div.actions",
        null,
        h("button.button", { type: "button", onclick: () => dialog.close() }, dismiss),
        h("button.button.primary", guarded(title, [], sending || Boolean(blocked)), word),
      ),
    );
  });
  // A stray click outside must not discard what was typed.
  dialog.setAttribute("closedby", "closerequest");
  return dialog;
}

/**
 * @param {string} legend @param {string} name
 * @param {[value: string, content: import("../lib/dom.js").Child][]} choices
 * @param {Maybe<string>} [chosen] the first, by default. With null, the person must choose
 */
export function radios(legend, name, choices, chosen = choices[0][0]) {
  return h(
    "fieldset",
    null,
    h("legend", null, legend),
    choices.map(([value, content]) => {
      const checked = value === chosen;
      return h(
        "label.choice",
        null,
        h("input", { type: "radio", name, value, checked, required: true, autofocus: checked }),
        content,
      );
    }),
  );
}
