// What a person is asked to approve: the reason, and every argument of the call.
//
// Nothing here scrolls, and the buttons come after it, so whoever reaches them has passed all of
// it. One that is too long for its place is folded, and cannot be approved until it is unfolded.

import { h } from "../../lib/dom.js";
import { count, plural, sum } from "../../lib/format.js";
import { pretty } from "../../lib/json.js";
import { spellOut, valueText } from "../../lib/spelling.js";
import { copyButton } from "../content.js";
import { icon } from "../icon.js";

/** @typedef {{lines: number, chars: number}} Size @typedef {import("../../lib/spelling.js").Piece} Piece */

/** How much is shown unasked: on a card among others, and where it has the page to itself. */
export const ROOM = { card: { lines: 24, chars: 1200 }, page: { lines: 400, chars: 30_000 } };
const FOLDED = { fields: 6, lines: 4, chars: 200 };
export const MASK = "[redacted]";

/** @param {Piece[]} pieces */
const draw = (pieces) =>
  pieces.map(({ kind, text }) =>
    kind === "text" ? text : h(kind === "mark" ? "mark.spelt" : "bdi", null, text),
  );

/** An agent's text, with nothing in it unseen. @param {string} text */
export const plainly = (text) => draw(spellOut(text));

/** @param {string} text */
export const caution = (text) => h("p.caution", { "data-tone": "warn" }, icon("warning"), text);

/** @param {string} text */
function start(text) {
  const head = text.slice(0, FOLDED.chars).split("\n").slice(0, FOLDED.lines).join("\n");
  return head === text ? text : `${head}…`;
}

export class Proposal {
  /** @type {Record<string, {reason: Piece[], fields: Piece[][][]}>} */
  #spelt = {};

  /** @param {string} reason @param {{toolName: string, args: unknown}} [call] */
  constructor(reason, call) {
    this.reason = reason;
    this.call = call;
    const args = call?.args;
    this.json = pretty(args ?? {});
    const isObject = typeof args === "object" && args !== null && this.json.startsWith("{");
    const named = isObject ? Object.entries(args) : args == null ? [] : [["", args]];
    this.fields = named.map(([key, value]) => [String(key), valueText(value)]);
    const texts = [reason, ...this.fields.map(([key, text]) => key + text)];
    /** Blank lines do not count, since many of them are spelt out as one. @type {Size} */
    this.size = {
      lines: sum(texts.map((text) => text.split("\n").filter((line) => line.trim()).length)),
      chars: sum(texts.map((text) => text.length)),
    };
    this.isMasked = texts.some((text) => text.includes(MASK));
  }

  /** @param {Size} room */
  fits(room) {
    return this.size.lines <= room.lines && this.size.chars <= room.chars;
  }

  /** @param {Maybe<() => void>} unfold given if it is to be folded */
  draw(unfold) {
    const { reason, fields } = this.#pieces(unfold !== null);
    const { lines, chars } = this.size;
    return [
      h("p.prose.ask-reason", null, draw(reason)),
      this.call &&
        h(
          "div.ask-call",
          null,
          h(
            "div.block-head",
            null,
            h("span.mono.who", null, plainly(this.call.toolName)),
            copyButton("Arguments", this.json),
          ),
          fields.length
            ? h("dl", null, fields.map(field))
            : h(
                "p.note",
                null,
                this.call.args == null ? "The agent sent no arguments." : "It has no arguments.",
              ),
        ),
      unfold &&
        h(
          "button.button.unfold",
          { type: "button", onclick: unfold },
          `Show all of it: ${plural(lines, "line")}, ${count(chars)} characters`,
        ),
      this.isMasked &&
        caution(`A credential is masked as ${MASK}. The agent would use the real value.`),
    ];
  }

  /** Spelling a large call out takes too long to do on every frame. @param {boolean} folded */
  #pieces(folded) {
    /** @param {string} text */
    const spell = (text) => spellOut(folded ? start(text) : text);
    const fields = folded ? this.fields.slice(0, FOLDED.fields) : this.fields;
    this.#spelt[String(folded)] ??= {
      reason: spell(this.reason),
      fields: fields.map((pair) => pair.map(spell)),
    };
    return this.#spelt[String(folded)];
  }
}

/**
 * The arguments that a person replaces, each as it was and as it is.
 * @param {Maybe<Record<string, unknown>>} [edited]
 * @param {Maybe<Record<string, unknown>>} [original]
 */
export function editedArguments(edited, original) {
  const names = Object.keys(edited ?? {});
  /** @param {string} heading @param {Maybe<Record<string, unknown>>} [values] */
  const version = (heading, values) => {
    const pairs = Object.entries(values ?? {}).filter(([name]) => names.includes(name));
    const fields = pairs.map(([name, value]) => field([name, valueText(value)].map(spellOut)));
    return fields.length > 0 && [h("p.note", null, heading), h("dl", null, fields)];
  };
  return (
    names.length > 0 &&
    h(
      "div.ask-call.edits",
      { role: "group", "aria-label": "Edits" },
      version("The agent asked for", original),
      version("Edited to", edited),
    )
  );
}

/** A value of several lines is set off, so that none can pass for another argument. @param {Piece[][]} pair */
function field([key, value]) {
  const isBlock = value.some(({ text }) => text.includes("\n"));
  return h(
    "div",
    null,
    h("dt", null, draw(key)),
    h("dd", { class: isBlock && "lines" }, draw(value)),
  );
}
