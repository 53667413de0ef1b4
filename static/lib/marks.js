// Marks the words of a search in a text. hub/history/search.py finds them by the same rules: whole
// words, whatever their width, case or accents.

import { h } from "./dom.js";
import { currentPath, isRunPath, searchWords } from "./router.js";

const MAX_MARKS = 500;
const MAX_WORDS = 16;
const MAX_REMEMBERED = 300;
const LETTER = "[\\p{L}\\p{N}]";
const ACCENTS = /[\u0300-\u036f]|[\u0591-\u05c7]|[\u064b-\u065f]|\u093c|\u00ad/g;
// These scripts put no spaces between words, so each character counts as a word.
const UNSPACED =
  /[\p{sc=Han}\p{scx=Kana}\p{scx=Hira}\p{sc=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Mymr}\p{sc=Khmr}]/u;
/** @type {Record<string, string>} */
const PLAIN = { ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i", æ: "ae", œ: "oe", ß: "ss", ς: "σ" };

/** @type {{typed: string, pattern: Maybe<RegExp>, found: Map<string, number[][]>}} */
let search = { typed: "", pattern: null, found: new Map() };

/** The text with each word of the present search in a `mark`. @param {string} text */
export function marked(text) {
  let from = 0;
  const pieces = rangesIn(text).map(([start, end]) => {
    const before = text.slice(from, start);
    from = end;
    return [before, h("mark", null, text.slice(start, end))];
  });
  return [pieces, text.slice(from)];
}

/** Where each word of the present search starts and ends. @param {string} text */
export function rangesIn(text) {
  // In other views, `q` is a filter with rules of its own.
  const typed = isRunPath(currentPath()) || currentPath() === "history" ? searchWords() : "";
  if (typed !== search.typed || search.found.size > MAX_REMEMBERED)
    search = { typed, pattern: patternOf(typed), found: new Map() };
  if (!search.pattern) return [];
  const ranges = search.found.get(text) ?? find(search.pattern, text);
  search.found.set(text, ranges);
  return ranges;
}

/** @param {RegExp} pattern @param {string} text */
function find(pattern, text) {
  const { folded, places } = fold(text);
  const ranges = [];
  let end = 0;
  for (const hit of folded.matchAll(pattern)) {
    const start = Math.max(end, places[hit.index]);
    const last = places[hit.index + hit[0].length - 1];
    end = last + String.fromCodePoint(text.codePointAt(last) ?? 0).length;
    if (ranges.push([start, end]) === MAX_MARKS) break;
  }
  return ranges;
}

/** @param {string} typed */
function patternOf(typed) {
  const words = typed.split(/\s+/).flatMap((word) => {
    const tokens = fold(word).folded.match(new RegExp(`${LETTER}+`, "gu"));
    const ending = word.endsWith("*") ? `${LETTER}*` : `(?!${LETTER})`;
    return tokens ? tokens.join("[^\\p{L}\\p{N}]+") + ending : [];
  });
  // In JSON, a word may follow the letter of an escape.
  const start = `(?:(?<!${LETTER})|(?<=\\\\[nrt]))`;
  return words.length
    ? new RegExp(`${start}(?:${words.slice(0, MAX_WORDS).join("|")})`, "gu")
    : null;
}

/** The text as it is compared, and where in the text each character of that came from. @param {string} text */
function fold(text) {
  const pieces = [];
  /** @type {number[]} */
  const places = [];
  let place = 0;
  for (const character of text) {
    const piece = character < "\x80" ? character.toLowerCase() : foldCharacter(character);
    pieces.push(piece);
    for (let i = 0; i < piece.length; i++) places.push(place);
    place += character.length;
  }
  return { folded: pieces.join(""), places };
}

/** @param {string} character */
function foldCharacter(character) {
  const plain = character.replace("™", " ").normalize("NFKD").toLowerCase().replace(ACCENTS, "");
  return UNSPACED.test(character) ? ` ${plain} ` : (PLAIN[plain] ?? plain);
}
