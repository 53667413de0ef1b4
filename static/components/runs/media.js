// Media parts: a raster image as itself, and anything else as its type and size.

import { ApiError, api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { clip, count } from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";

/** @typedef {{type: "media", mediaType: string, bytes: number, id?: unknown}} MediaPart */

const MAX_SHOWN = 24;
const RASTER = /^image\/(png|jpeg|gif|webp|avif)$/;
/** Why an address gives nothing, or null if it may. @type {Map<string, string | null>} */
const problems = new Map();
/** @type {WeakMap<object, MediaPart[]>} */
const partsByValue = new WeakMap();

/** @param {any} value @returns {value is MediaPart} */
export const isMedia = (value) =>
  value?.type === "media" && typeof value.mediaType === "string" && typeof value.bytes === "number";

/** @param {MediaPart} part */
export const describeMedia = ({ mediaType, bytes }) => `${clip(mediaType, 100)}, ${size(bytes)}`;

/** Every media part in a value, however deep. Nothing, if it has none. @param {unknown} value */
export function mediaIn(value) {
  if (typeof value !== "object" || !value) return null;
  const parts = partsByValue.get(value) ?? partsOf(value);
  partsByValue.set(value, parts);
  const rest = parts.length - MAX_SHOWN;
  return (
    parts.length > 0 &&
    h(
      "div.media-list",
      null,
      parts.slice(0, MAX_SHOWN).map(figure),
      rest > 0 && h("p.muted", null, `and ${count(rest)} more`),
    )
  );
}

/** @param {unknown} value @returns {MediaPart[]} */
function partsOf(value) {
  if (isMedia(value)) return [value];
  return typeof value === "object" && value ? Object.values(value).flatMap(partsOf) : [];
}

/** @param {MediaPart} part */
function figure(part) {
  // An agent can write a part itself, so its id must not be able to name any other address.
  const href = /^[0-9a-f]{32}$/.test(String(part.id)) ? `api/media/${part.id}` : null;
  const caption = describeMedia(part);
  const problem = href ? problems.get(href) : "too large to keep";
  if (!href || problem) return h("p.media", null, `${caption}: ${problem}`);
  if (!RASTER.test(part.mediaType)) {
    if (!problems.has(href)) check(href, null);
    return h("p.media", null, h("a", { href, download: true }, caption));
  }
  const onerror = () => check(href, "cannot be shown");
  const image = h("img", { src: href, alt: caption, loading: "lazy", onerror });
  return h(
    "figure.media",
    null,
    h("a", { href, target: "_blank", rel: "external" }, image),
    h("figcaption", null, caption),
  );
}

/** Ask whether the hub has it. @param {string} href @param {string | null} problem if it has */
async function check(href, problem) {
  problems.set(href, problem);
  try {
    await api(href, "HEAD");
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) problems.set(href, "not kept");
  }
  redraw();
}

/** @param {number} bytes */
function size(bytes) {
  if (bytes < 1000) return `${bytes} bytes`;
  return bytes < 999_500 ? `${Math.round(bytes / 1000)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
