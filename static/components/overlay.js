// The dialog and the toast, which any view may raise.

import { ApiError } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { refreshAll } from "../store/remote.js";
import { iconButton } from "./controls.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {Record<string, string>} Values a form's fields, by name */

const TOAST_MS = 4000;

const toastElement = document.body.appendChild(document.createElement("div"));
toastElement.className = "toast";
toastElement.role = "status";
let toastTimer = 0;

/** @param {string} message */
export function toast(message) {
  toastElement.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => toastElement.replaceChildren(), TOAST_MS);
}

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
    toast(error.message);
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
  };
  if (typeof content === "function") dialogs.add(draw);
  draw();
  dialog.showModal();
  return dialog;
}

/**
 * A dialog that stays open, with the hub's reason, until `send` succeeds.
 * @param {{title: string, action: string | ((values: Values) => string), done: string, dismiss?: string}} text
 * @param {import("../lib/dom.js").Child} fields
 * @param {(values: Values) => Promise<unknown>} send
 */
export function openForm({ title, action, done, dismiss = "Cancel" }, fields, send) {
  /** @type {HTMLElement} */
  let problem;
  /** @type {HTMLButtonElement} */
  let submit;
  let sending = false;
  const values = () =>
    /** @type {Values} */ (Object.fromEntries(new FormData(submit.form ?? undefined)));
  const nameAction = () => {
    submit.textContent = typeof action === "string" ? action : action(values());
  };
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (sending) return;
    sending = true;
    try {
      await send(values());
      dialog.close();
      toast(done);
      refreshAll();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      problem.textContent = error.message;
    } finally {
      sending = false;
    }
  }
  const ref = (/** @type {HTMLElement} */ element) => {
    problem = element;
  };
  const submitRef = (/** @type {HTMLButtonElement} */ element) => {
    submit = element;
  };
  const dialog = openDialog(
    title,
    h(
      "form",
      { onsubmit, oninput: nameAction },
      fields,
      h("p.toned", { role: "alert", "data-tone": "bad", ref }),
      h(
        "div.actions",
        null,
        h("button.button", { type: "button", onclick: () => dialog.close() }, dismiss),
        h("button.button.primary", { ref: submitRef }),
      ),
    ),
  );
  // A stray click outside must not discard what was typed.
  dialog.setAttribute("closedby", "closerequest");
  nameAction();
}

/**
 * @param {string} legend @param {string} name
 * @param {[value: string, content: import("../lib/dom.js").Child][]} choices
 * @param {Maybe<string>} [chosen] the first, by default
 */
export function radios(legend, name, choices, chosen) {
  return h(
    "fieldset",
    null,
    h("legend", null, legend),
    choices.map(([value, content]) => {
      const checked = value === (chosen ?? choices[0][0]);
      return h(
        "label.choice",
        null,
        h("input", { type: "radio", name, value, checked, autofocus: checked }),
        content,
      );
    }),
  );
}
