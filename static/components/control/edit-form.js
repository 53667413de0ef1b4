// Edit, then approve. Only the arguments that were changed are sent, so a mask never is.

import { h } from "../../lib/dom.js";
import { parseJson, pretty } from "../../lib/json.js";
import { fieldValue } from "../controls.js";
import { openForm } from "../overlay.js";
import { identity } from "./commands.js";
import { editedArguments, MASK, plainly } from "./proposal.js";

/** @typedef {Record<string, unknown>} Arguments */

/** Its call's arguments, if they have names. @param {unknown} args @returns {Arguments | null} */
export const namedArguments = (args) =>
  typeof args === "object" && args !== null && /^\{\n/.test(pretty(args))
    ? /** @type {Arguments} */ (args)
    : null;

/** A field's text at first. A value that is all mask starts empty. @param {unknown} value */
const textOf = (value) => (value === MASK ? "" : pretty(value));

/** Text stays text, and anything else is read as JSON. @param {string} text @param {unknown} before */
function read(text, before) {
  if (typeof before === "string") return text;
  // In brackets, a long integer keeps its digits.
  const [value, ...more] = parseJson(`[${text}]`);
  if (value === undefined || more.length || value === Infinity || value === -Infinity)
    throw new SyntaxError("not one value");
  return value;
}

/**
 * What has been changed, or why that cannot be sent.
 * @param {Arguments} before @param {Map<string, string>} typed
 * @returns {{changes: Arguments, problem?: string}}
 */
export function changesOf(before, typed) {
  /** @type {[string, unknown][]} */
  const changes = [];
  for (const [name, text] of typed) {
    if (text === textOf(before[name])) continue;
    if (text.includes(MASK))
      return { changes: {}, problem: `${name} still holds ${MASK}. Type the real value there.` };
    try {
      changes.push([name, read(text, before[name])]);
    } catch {
      return { changes: {}, problem: `${name} must be JSON, such as 12, true, "text" or [1, 2].` };
    }
  }
  return { changes: Object.fromEntries(changes) };
}

/**
 * @param {import("./answer-controls.js").Answering} answering @param {Arguments} before
 * @param {(changes: Arguments) => Promise<unknown>} approve
 */
export function openEditForm({ run, wait, ask, settled }, before, approve) {
  const typed = ask.editsFor(wait.waitId);
  function obstacle() {
    const { changes, problem } = changesOf(before, typed);
    const hasChanged = ask.current?.waitId !== wait.waitId;
    return (
      settled() ||
      (hasChanged && "The call has changed. Close this, and read it again.") ||
      problem ||
      (!Object.keys(changes).length && "Change an argument first.")
    );
  }
  /** @param {[string, unknown]} argument */
  const field = ([name, value]) =>
    h(
      "label.field.argument",
      null,
      h("span.mono", null, plainly(name)),
      h("textarea.mono", {
        rows: 1,
        value: typed.get(name) ?? textOf(value),
        placeholder: value === MASK ? "Masked. Leave it empty to keep it" : null,
        // A phone would otherwise correct what is typed.
        spellcheck: "false",
        autocapitalize: "off",
        autocomplete: "off",
        oninput: (/** @type {Event} */ event) => typed.set(name, fieldValue(event)),
      }),
    );
  openForm(
    {
      title: "Edit, then approve",
      action: "Approve as edited",
      done: "Approval sent",
      obstacle,
      preview: () => editedArguments(changesOf(before, typed).changes, before),
    },
    () => [identity(run), Object.entries(before).map(field)],
    () => approve(changesOf(before, typed).changes),
  );
}
