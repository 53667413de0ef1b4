// What a model or a person wrote, as they meant it. No address in it is ever fetched.

import { h } from "../../lib/dom.js";
import { redraw } from "../../lib/frame.js";
import { marked } from "../../lib/marks.js";
import { remembered } from "../../lib/remembered.js";
import { MAX_CHARS, treeOf } from "../../store/markdown.js";
import { block, blockHead, copyButton, MAX_SHOWN_CHARS, prose } from "../content.js";
import { segments } from "../controls.js";

/** @typedef {import("../../lib/dom.js").Child} Child */

// A text with none of these reads the same either way, and so needs no parsing.
const MAY_BE_MARKDOWN = /[*_`#>|~[]|<\w+:|^\s*(?:[-+=]|\d+[.)]\s)/m;
const PLAIN_TAGS = new Set("p ul li blockquote hr br strong em s code thead tbody tr".split(" "));

let showsSource = remembered("showsSource");

export const sourceSwitch = () =>
  segments(
    "Markdown",
    [
      ["rendered", "Rendered"],
      ["source", "Source"],
    ],
    showsSource ? "source" : "rendered",
    (chosen) => {
      showsSource = chosen === "source";
      remembered("showsSource", showsSource);
      redraw();
    },
  );

/** @param {string} text @param {string} [className] */
export const markdown = (text, className) => rendered(text, className) ?? prose(text, className);

/** A labelled text with a copy button, as `block` gives. @param {string} label @param {Maybe<string>} text */
export function markdownBlock(label, text) {
  const shown = text && rendered(text);
  if (!shown) return block(label, text, "text");
  return h(
    "div.block",
    { key: label },
    blockHead(label, text),
    h("div.well", { tabindex: 0 }, shown),
  );
}

/** @param {string} text @param {string} [className] */
function rendered(text, className) {
  // An image's data is long, but quick to lay out.
  const most = text.includes("](data:image/") ? MAX_CHARS : MAX_SHOWN_CHARS;
  if (showsSource || text.length > most || !MAY_BE_MARKDOWN.test(text)) return null;
  const tree = treeOf(text);
  return tree ? h("div.markdown", { class: className }, tree.children.map(draw)) : null;
}

/** @param {MarkdownNode | string} node @returns {Child} */
function draw(node) {
  if (typeof node === "string") return marked(node);
  const { tag, url } = node;
  const children = node.children.map(draw);
  switch (tag) {
    case "a":
      return link(url, children);
    case "img":
      return url?.startsWith("data:image/")
        ? h("img", { src: url, alt: node.children.join("") })
        : link(url, [
            h("span.tag", null, "Image, not loaded"),
            " ",
            node.children[0] ? children : url,
          ]);
    case "pre":
      return h(
        "div.code-block",
        null,
        h(
          "div.block-head",
          null,
          h("span.label.clip", null, node.language),
          copyButton("The code", node.children.join("")),
        ),
        h("pre", { tabindex: 0 }, h("code", null, children)),
      );
    case "ol":
      return h("ol", { start: node.start }, children);
    case "table":
      return h("div.wide", { tabindex: 0 }, h("table", null, children));
    case "th":
    case "td":
      return h(tag, { style: { "text-align": node.align ?? "start" } }, children);
  }
  // The page's own headings have the first two levels.
  if (/^h[1-6]$/.test(tag)) return h(`h${Math.min(6, Number(tag[1]) + 2)}`, null, children);
  return h(PLAIN_TAGS.has(tag) ? tag : "span", null, children);
}

/** @param {Maybe<string> | undefined} url @param {Child} content */
const link = (url, content) =>
  /^(https?:\/\/|mailto:)/i.test(url ?? "")
    ? h("a", { href: url, title: url, target: "_blank", rel: "external noreferrer" }, content)
    : content;
