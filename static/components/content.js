// Ways to show records, and the text that agents send.

import { h } from "../lib/dom.js";
import { clip, count, moment } from "../lib/format.js";
import { redraw } from "../lib/frame.js";
import { pretty } from "../lib/json.js";
import { marked, rangesIn } from "../lib/marks.js";
import { spelt } from "../lib/spelling.js";
import { hub } from "../store/hub.js";
import { iconButton } from "./controls.js";
import { icon } from "./icon.js";
import { toast } from "./overlay.js";

/** @typedef {import("../lib/dom.js").Child} Child */

// Laying out much more than this blocks the page, so it is done only when someone asks.
export const MAX_SHOWN_CHARS = 50_000;
const MAX_LINE_CHARS = 300;

/** An agent's text on one line, cut to fit. @param {Maybe<string>} text @param {string} [className] */
export const line = (text, className) =>
  h("span.clip", { class: className }, h("bdi", null, text && marked(clip(text, MAX_LINE_CHARS))));

/** An agent's name or id, cut to fit, and whole on hover. @param {string} text @param {string} [className] */
export const name = (text, className) =>
  h("span.clip", { class: className, title: text }, h("bdi", null, text && marked(text)));

/** @param {string} text @param {string} [className] */
export const prose = (text, className) => h("p.prose", { class: className }, bounded(text));

/** The starts of the long texts that someone has asked to see whole. @type {Set<string>} */
const expanded = new Set();

/** A text, or its start and a button for the rest. @param {string} text */
export function bounded(text) {
  const start = text.slice(0, MAX_LINE_CHARS);
  // A search must not land on a call whose match is out of sight.
  const isCut =
    text.length > MAX_SHOWN_CHARS &&
    !expanded.has(start) &&
    !rangesIn(text).some(([, end]) => end > MAX_SHOWN_CHARS);
  const rest = isCut ? text.length - MAX_SHOWN_CHARS : 0;
  const onclick = () => {
    expanded.add(start);
    redraw();
  };
  return [
    // Browsers draw nothing for NUL.
    marked(text.slice(0, text.length - rest).replaceAll("\0", "␀")),
    rest > 0 &&
      h(
        "button.button.small.rest",
        { type: "button", onclick },
        `Show the other ${count(rest)} characters`,
      ),
  ];
}

/** @param {string} label @param {string} text */
export const copyButton = (label, text) =>
  iconButton("copy", `Copy ${label.toLowerCase()}`, async () => {
    await copy(text);
    toast("Copied");
  });

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Pages on plain HTTP have no clipboard object.
    /** @param {ClipboardEvent} event */
    const fill = (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    document.execCommand("copy");
  }
}

/** @param {string} label @param {string} text */
export const blockHead = (label, text) =>
  h("div.block-head", null, h("span.label", null, label), copyButton(label, text));

/**
 * A labelled value in full, with a copy button. Nothing, if there is no value.
 * @param {string} label @param {unknown} value @param {"code" | "call" | "text" | "error"} [form] a call has its unseen characters spelt out
 */
export function block(label, value, form = "code") {
  if (value == null || value === "") return null;
  const text = pretty(value);
  return h(
    "div.block",
    { key: label, class: form },
    blockHead(label, text),
    h("pre", { tabindex: 0 }, bounded(form === "call" ? spelt(text) : text)),
  );
}

/** Labels and values, less those with no value. @param {[label: string, value: Child][]} pairs @param {string} [className] */
export function facts(pairs, className = "facts") {
  return h(
    "dl",
    { class: className },
    pairs.map(
      ([label, value]) =>
        value != null &&
        value !== false &&
        h("div", { key: label }, h("dt", null, label), h("dd", null, value)),
    ),
  );
}

/** @param {number} atMs */
export const time = (atMs) =>
  h("time", { title: new Date(atMs).toString() }, moment(atMs, hub.now()));

/** @param {import("./icon.js").IconName} shape @param {string} title @param {...Child} advice */
export const empty = (shape, title, ...advice) =>
  h(
    "div.empty",
    null,
    icon(shape),
    h("strong", null, title),
    advice.length > 0 && h("p", null, advice),
  );

/** What stands in for an answer that has not come. @param {{error: Maybe<Error>}} remote */
export const pending = ({ error }) =>
  error
    ? empty("warning", "This did not load", error.message)
    : h("div.empty.loading", null, "Loading…");

/** @param {Child} title @param {...Child} extras */
export const sectionHead = (title, ...extras) =>
  h("div.section-head", null, h("h2", null, title), extras);

/** @param {number} value */
export const tally = (value) => h("span.tally", null, count(value));

/**
 * @template T
 * @typedef {[heading: Child, cell: (item: T) => Child, className?: string]} Column
 */

/**
 * @template T
 * @param {string} label @param {Column<T>[]} columns @param {T[]} items
 * @param {(item: T) => import("../lib/dom.js").Props} rowProps with at least a `key`
 */
export function table(label, columns, items, rowProps) {
  /** @param {T} item */
  const row = (item) =>
    h(
      "tr",
      { onclick: followRowLink, ...rowProps(item) },
      columns.map(([, cell, className]) => h("td", { class: className }, cell(item))),
    );
  const headings = columns.map(([heading, , className]) =>
    h("th", { scope: "col", class: className }, heading),
  );
  return h(
    "table.table",
    { "aria-label": label, "data-steady": label },
    h("thead", null, h("tr", null, headings)),
    h("tbody", null, items.map(row)),
  );
}

/** Lets a whole row or card act as its main link, while its text stays selectable. @param {MouseEvent} event */
export function followRowLink({ target, currentTarget }) {
  if (!(target instanceof Element && currentTarget instanceof Element)) return;
  if (target.closest("a, button, .ask") || getSelection()?.isCollapsed === false) return;
  /** @type {Maybe<HTMLElement>} */ (currentTarget.querySelector("a[data-item]"))?.click();
}
