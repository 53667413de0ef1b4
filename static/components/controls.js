import { h } from "../lib/dom.js";
import { adjustParams, param, setParams } from "../lib/router.js";
import { icon } from "./icon.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/** @param {import("./icon.js").IconName} name @param {string} label @param {() => void} onclick @param {object} [props] */
export const iconButton = (name, label, onclick, props) =>
  h(
    "button.icon-button",
    { type: "button", "aria-label": label, title: label, onclick, ...props },
    icon(name),
  );

/** A search box bound to the `q` parameter. @param {string} label */
export function searchBox(label) {
  return h(
    "label.search",
    null,
    icon("search"),
    h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      spellcheck: "false",
      value: param("q"),
      oninput: (/** @type {Event} */ event) => adjustParams({ q: fieldValue(event) }),
    }),
    h("kbd", { "aria-hidden": "true" }, "/"),
  );
}

/** @param {Event} event */
export const fieldValue = (event) => /** @type {HTMLInputElement} */ (event.target).value;

/**
 * A menu bound to a parameter.
 * @param {string} name @param {string} label @param {string[][]} choices values and their words
 */
export function filterMenu(name, label, choices) {
  const value = param(name);
  const known = choices.some(([choice]) => choice === value);
  return h(
    "select",
    {
      "aria-label": label,
      value,
      onchange: (/** @type {Event} */ event) => setParams({ [name]: fieldValue(event) }),
    },
    options(known ? choices : [...choices, [value, value]]),
  );
}

/** @param {string[][]} choices */
export const options = (choices) =>
  choices.map(([value, text]) => h("option", { key: value, value }, text));

/** Shows that a parameter narrows the view, and removes it. @param {string} text @param {...string} names */
export function filterChip(text, ...names) {
  const onclick = () => setParams(Object.fromEntries(names.map((name) => [name, null])));
  return h(
    "button.button.chip",
    { type: "button", "aria-label": `Remove the filter ${text}`, onclick },
    h("span.clip", null, text),
    icon("close"),
  );
}

/**
 * One choice of a few.
 * @param {string} label @param {[value: string, content: Child][]} choices
 * @param {string} chosen @param {(value: string) => void} choose
 */
export function segments(label, choices, chosen, choose) {
  return h(
    "div.segments",
    { role: "group", "aria-label": label },
    choices.map(([value, content]) =>
      h(
        "button",
        { type: "button", "aria-pressed": String(value === chosen), onclick: () => choose(value) },
        content,
      ),
    ),
  );
}

/** @param {{hasMore: boolean, more: () => void}} pages @param {string} [key] to tell it from a sibling */
export const moreButton = (pages, key) =>
  pages.hasMore &&
  h("button.button.more", { key, type: "button", onclick: () => pages.more() }, "Show more");
