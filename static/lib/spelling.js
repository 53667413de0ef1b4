// Text that a person decides on, in a form that hides nothing. A character that draws nothing, or
// that changes the direction of others, is spelt out. So is a gap wide enough to push what follows
// out of sight. Right-to-left phrases are set apart, so that they reorder nothing around them.

/** @typedef {{kind: "text" | "mark" | "phrase", text: string}} Piece */

const RTL =
  "[[\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc\\u{10800}-\\u{10fff}\\u{1e800}-\\u{1efff}]--[\\p{C}]]";
// U+2800 and U+FFFC are symbols that fonts draw as a blank.
const UNSEEN = "[[\\p{C}\\p{Z}\\p{Default_Ignorable_Code_Point}\\u2800\\ufffc]--[ \\n\\t]]";
// A letter takes its accents with it, unless they are a pile.
const LETTER = `[${RTL}--\\p{M}](?:[${RTL}&&\\p{M}]{1,4}(?!\\p{M}))?`;
const SPECIAL = new RegExp(
  [
    "(?<gap>[ \\t\\n]{4,})",
    // A pile of accents would be drawn over the lines around it.
    `(?<unseen>\\p{M}{5,}|${UNSEEN}+)`,
    `${LETTER}(?: ?${LETTER})*`,
  ].join("|"),
  "gv",
);
const MOST_LINE_BREAKS = 3;
const MOST_COLUMNS = 60;
const TAB_COLUMNS = 4;

/** @param {string} text @returns {Piece[]} */
export function spellOut(text) {
  /** @type {Piece[]} */
  const pieces = [];
  let done = 0;
  for (const { 0: found, index, groups } of text.matchAll(SPECIAL)) {
    const special = piecesFor(found, groups ?? {});
    if (!special) continue;
    pieces.push({ kind: "text", text: text.slice(done, index) }, ...special);
    done = index + found.length;
  }
  pieces.push({ kind: "text", text: text.slice(done) });
  return pieces.filter((piece) => piece.text);
}

/** @param {string} found @param {Record<string, string>} groups @returns {Maybe<Piece[]>} */
function piecesFor(found, { gap, unseen }) {
  if (gap) return wideGap(gap);
  if (unseen) return [{ kind: "mark", text: codePoints(unseen) }];
  return [{ kind: "phrase", text: found }];
}

/** @param {string} gap @returns {Maybe<Piece[]>} nothing for ordinary layout */
function wideGap(gap) {
  const lines = gap.split("\n");
  const indent = lines[lines.length - 1];
  /** @param {string} line */
  const isWide = (line) => line.replaceAll("\t", " ".repeat(TAB_COLUMNS)).length > MOST_COLUMNS;
  const breaks = lines.length - 1;
  if (breaks <= MOST_LINE_BREAKS && !lines.some(isWide)) return null;
  /** @param {string} line @returns {Piece} */
  const spaces = (line) =>
    isWide(line)
      ? { kind: "mark", text: `⟨${line.length} ${line.includes("\t") ? "blanks" : "spaces"}⟩` }
      : { kind: "text", text: line };
  /** @type {Piece} */
  const newline = { kind: "text", text: "\n" };
  if (breaks <= MOST_LINE_BREAKS) return lines.flatMap((line) => [newline, spaces(line)]).slice(1);
  return [newline, { kind: "mark", text: `⟨${breaks - 1} blank lines⟩` }, newline, spaces(indent)];
}

/** @param {string} characters */
const codePoints = (characters) =>
  characters.replace(/(.)\1*/gsu, (run, one) => {
    const code = one.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
    return run === one ? `⟨U+${code}⟩` : `⟨U+${code} × ${run.length / one.length}⟩`;
  });

/** The same for a place that takes only a string. @param {string} text */
export const spelt = (text) =>
  spellOut(text)
    .map((piece) => piece.text)
    .join("");

/**
 * An argument's value. A text is shown as it reads, and in quotes if it could then be taken for
 * another value, as "250" could for 250.
 * @param {unknown} value
 */
export function valueText(value) {
  if (typeof value !== "string") return JSON.stringify(value, null, 2);
  if (value.includes("\n")) return value;
  const needsQuotes = value === "" || value !== value.trim() || isJson(value);
  return needsQuotes ? JSON.stringify(value) : value;
}

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
