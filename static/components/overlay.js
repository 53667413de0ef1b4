// The dialog and the toast, which any view may raise.

import { ApiError } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { refreshAll } from "../store/remote.js";
import { iconButton } from "./controls.js";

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

/** Make a change on the hub, and say how it went. @param {Promise<unknown>} request @param {string} done */
export async function attempt(request, done) {
  try {
    await request;
    toast(done);
    refreshAll();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    toast(error.message);
  }
}

/** @param {string} title @param {import("../lib/dom.js").Child} content */
export function openDialog(title, content) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = title;
  dialog.setAttribute("closedby", "any");
  dialog.onclose = () => dialog.remove();
  const close = iconButton("close", "Close", () => dialog.close());
  render(dialog, [h("div.section-head", null, h("h2", null, title), close), content]);
  dialog.showModal();
  return dialog;
}

/**
 * A dialog that stays open, with the hub's reason, until `send` succeeds.
 * @param {{title: string, action: string | ((values: Values) => string), done: string}} text
 * @param {import("../lib/dom.js").Child} fields
 * @param {(values: Values) => Promise<unknown>} send
 */
export function openForm({ title, action, done }, fields, send) {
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
        h("button.button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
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
