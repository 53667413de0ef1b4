import { h } from "../lib/dom.js";
import { setParams } from "../lib/router.js";
import { iconButton } from "./controls.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/**
 * Details beside a list. On a narrow screen, one that was asked for rises over the list.
 * @param {string} key @param {Child} title
 * @param {Maybe<string>} parameter what asked for it, and closing it clears
 * @param {Child} content @param {Child} [controls] beside its title
 */
export function sidePanel(key, title, parameter, content, controls) {
  const close = parameter && iconButton("close", "Close", () => setParams({ [parameter]: null }));
  return h(
    "aside.panel.side-panel",
    { key, class: parameter && "raised", "aria-label": "Details", tabindex: 0 },
    h("div.section-head", null, h("h2", null, title), controls, close),
    content,
  );
}

/** @param {string} title @param {Child} content */
export const part = (title, content) =>
  h("div.part", { key: title }, h("h3.label", null, title), content);
