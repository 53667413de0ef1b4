// The hub parses Markdown. All the texts that one drawing wants are asked for together.

import { ApiError, api } from "../lib/api.js";
import { redraw } from "../lib/frame.js";

// The limits of hub/outputs/markdown.py.
export const MAX_CHARS = 200_000;
const MAX_TEXTS = 500;
const KEPT_MS = 60_000;
const RETRY_MS = 5000;

/** By text. A tree is undefined until the hub has answered. @type {Map<string, {tree?: Maybe<MarkdownNode>, usedAt: number}>} */
const parsed = new Map();
let isAsking = false;

/** A text's tree, once the hub has given one. @param {string} text */
export function treeOf(text) {
  const entry = parsed.get(text) ?? { usedAt: 0 };
  entry.usedAt = performance.now();
  parsed.set(text, entry);
  if (entry.tree === undefined && !isAsking) {
    isAsking = true;
    queueMicrotask(ask);
  }
  return entry.tree;
}

async function ask() {
  const texts = [];
  let room = MAX_CHARS;
  for (const [text, { tree, usedAt }] of parsed) {
    if (performance.now() - usedAt > KEPT_MS) parsed.delete(text);
    else if (tree === undefined && text.length <= room && texts.length < MAX_TEXTS) {
      texts.push(text);
      room -= text.length;
    }
  }
  try {
    /** @type {MarkdownTrees} */
    const { trees } = await api("api/markdown", "POST", { texts });
    for (const [i, text] of texts.entries())
      parsed.set(text, { tree: trees[i], usedAt: performance.now() });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    // Meanwhile the texts show as they were written.
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  } finally {
    isAsking = false;
    redraw();
  }
}
