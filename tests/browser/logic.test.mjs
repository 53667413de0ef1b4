// The page's logic that needs no browser. test_logic.py runs this.

import assert from "node:assert/strict";
import { test } from "node:test";
import { shortestEnding } from "../../static/lib/paths.js";
import { matches } from "../../static/lib/patterns.js";
import { spellOut, spelt, valueText } from "../../static/lib/spelling.js";

test("what cannot be seen is spelt out", () => {
  for (const [text, shown] of [
    ["a\u202eb", "a⟨U+202E⟩b"],
    ["a\rb\0", "a⟨U+000D⟩b⟨U+0000⟩"],
    ["rm\u00a0x\u3164\u2800", "rm⟨U+00A0⟩x⟨U+3164⟩⟨U+2800⟩"],
    ["a\u{e0041}\ufe0f\ud800", "a⟨U+E0041⟩⟨U+FE0F⟩⟨U+D800⟩"],
    [`a${"\u200b".repeat(300)}`, "a⟨U+200B × 300⟩"],
    [`a${"\u0301".repeat(40)}`, "a⟨U+0301 × 40⟩"],
    [`ls${" \n".repeat(21)}  rm`, "ls\n⟨20 blank lines⟩\n  rm"],
    [`ls${" ".repeat(200)}rm`, "ls⟨200 spaces⟩rm"],
  ])
    assert.equal(spelt(text), shown);
});

test("ordinary text stays as it is", () => {
  for (const text of ["def f():\n\n\n        pass\n", "cafe\u0301 潮 ⟨x⟩", "\tשָׁלוֹם مرحبا"])
    assert.equal(spelt(text), text);
});

test("a right-to-left phrase takes no operator with it", () => {
  const phrases = spellOut("cat שלום רב > עולם").filter(({ kind }) => kind === "phrase");
  assert.deepEqual(
    phrases.map(({ text }) => text),
    ["שלום רב", "עולם"],
  );
});

test("in random text, every character is either drawn or named", () => {
  const seen = [..."ab;|é潮שم"];
  const unseen = [..."\u202e\u2066\u061c\u200b\u00ad\u2028\r\x1b\ufeff\u115f\u{e0020}"];
  const alphabet = [...seen, ...unseen, " ", "\n", "\n".repeat(9), " ".repeat(70)];
  let state = 1;
  const pick = () => {
    state = (state * 48271) % 2147483647;
    return alphabet[state % alphabet.length];
  };
  for (let round = 0; round < 2000; round++) {
    const text = Array.from({ length: 30 }, pick).join("");
    const shown = spelt(text);
    assert.ok(!unseen.some((character) => shown.includes(character)));
    const restored = shown
      .replace(/⟨\d+ (?:blank lines|spaces)⟩/g, " ")
      .replace(/⟨U\+(\w+)(?: × (\d+))?⟩/g, (_, code, times = 1) =>
        String.fromCodePoint(Number.parseInt(code, 16)).repeat(times),
      );
    assert.equal(restored.replace(/[ \n]+/g, " "), text.replace(/[ \n]+/g, " "));
  }
});

test("no text can pass for another value", () => {
  const values = [250, "250", '"250"', true, "true", null, "null", "", " ", "a", "a ", [], "[]"];
  assert.equal(new Set(values.map(valueText)).size, values.length);
  assert.equal(valueText("ls -la"), "ls -la");
});

test("only a star is special in a pattern, and case matters", () => {
  const fits = (pattern) => ["", "a", "aa", "aba", "A", "a.?"].filter((one) => matches(pattern, one));
  assert.deepEqual(fits("a"), ["a"]);
  assert.deepEqual(fits("a*a"), ["aa", "aba"]);
  assert.deepEqual(fits("*b*"), ["aba"]);
  assert.deepEqual(fits("a.?"), ["a.?"]);
  assert.equal(fits("**").length, 6);
});

test("a path is shortened to what tells it apart", () => {
  const all = ["/a/x/api", "/b/x/api", "/a/y/api", "/api"];
  assert.deepEqual(
    all.map((path) => shortestEnding(path, all)),
    ["a/x/api", "b/x/api", "y/api", "/api"],
  );
});
