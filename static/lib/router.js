// The address holds the view and its filters, so reload, back and sharing all work.

import { returnFocusTo } from "./focus.js";
import { redraw } from "./frame.js";
import { root } from "./page.js";
import { markPlace } from "./place.js";

// Browsers limit how often a page may rewrite its address, and a scrubber would exceed that.
const REWRITE_DELAY_MS = 120;

let url = new URL(location.href);
let rewrite = 0;
/** @type {Maybe<import("./place.js").Place>} */
let list = null;

/** The place in the latest view left that was not a run. */
export const lastList = () => list;

/** The present view's path, relative to the project: "" for Live. */
export const currentPath = () => url.pathname.slice(root.pathname.length).replace(/\/$/, "");

/** @param {string} path */
export const isRunPath = (path) => path.startsWith("runs/");

/** @param {string} name */
export const param = (name) => url.searchParams.get(name) ?? "";

/** What is searched for. Its last word may still be being typed, and so is a prefix. */
export const searchWords = () => param("q").replace(/[\p{L}\p{N}]$/u, "$&*");

/** @param {string} name */
export function numberParam(name) {
  const value = Number.parseFloat(param(name));
  return Number.isFinite(value) && Math.abs(value) < 2 ** 48 ? value : null;
}

/** @typedef {Record<string, string | number | null>} Changes */

/** The present address with some parameters changed. @param {Changes} changes */
export function hrefWith(changes) {
  const next = new URL(url);
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "") next.searchParams.delete(name);
    else next.searchParams.set(name, String(value));
  }
  return next.href;
}

/** Change parameters as a step that the back button undoes. @param {Changes} changes */
export const setParams = (changes) => navigate(hrefWith(changes));

/** Change parameters in place, as when typing or dragging. @param {Changes} changes */
export function adjustParams(changes) {
  url = new URL(hrefWith(changes));
  rewrite ||= window.setTimeout(writeAddress, REWRITE_DELAY_MS);
  redraw();
}

function writeAddress() {
  clearTimeout(rewrite);
  rewrite = 0;
  history.replaceState(null, "", url);
}

/** @param {string} href @param {{replace?: boolean}} [options] */
export function navigate(href, { replace = false } = {}) {
  if (rewrite) writeAddress();
  const next = new URL(href, root);
  if (next.href === url.href) return;
  const leaving = next.pathname !== url.pathname;
  moveTo(next);
  // Going back will put the focus on the link that led away.
  if (!replace) history.replaceState({ leftFor: next.href }, "");
  returnFocusTo(null);
  history[replace ? "replaceState" : "pushState"](null, "", url);
  if (leaving) scrollTo(0, 0);
  redraw();
}

/** @param {URL} next */
function moveTo(next) {
  if (!isRunPath(currentPath())) list = markPlace(url, next);
  url = next;
}

export function startRouter() {
  addEventListener("popstate", ({ state }) => {
    clearTimeout(rewrite);
    rewrite = 0;
    moveTo(new URL(location.href));
    returnFocusTo(state?.leftFor);
    redraw();
  });
  addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    const modified = event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
    if (!link || modified || event.defaultPrevented || link.hasAttribute("download")) return;
    // Such as another project, which is another page, with its own socket and state.
    if (link.relList.contains("external")) return;
    event.preventDefault();
    navigate(link.href);
  });
}
