const LONG_INTEGER = /[:,[]\s*-?\d{16,}\s*[,\]}]/;
/** @type {((source: string) => unknown) | undefined} */
const rawJSON = Reflect.get(JSON, "rawJSON");

/**
 * Parse JSON so that integers too big for a double keep their digits when written out again.
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  // A reviver is several times slower, so only the rare text that needs one gets it.
  if (!rawJSON || !LONG_INTEGER.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, /** @type {{source?: string}} */ { source } = {}) =>
    source && typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER
      ? rawJSON(source)
      : value,
  );
}

/** A value in full: text as it is, anything else as indented JSON. @param {unknown} value */
export function pretty(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

const PREVIEW_CHARS = 200;
/** @type {WeakMap<object, string>} */
const previews = new WeakMap();

/** The start of a value on one line, such as `q: "tides", limit: 3`. @param {unknown} value */
export function preview(value) {
  if (value == null) return "";
  if (typeof value !== "object") return String(value).slice(0, PREVIEW_CHARS);
  let text = previews.get(value);
  if (text === undefined) {
    text = JSON.stringify(value);
    if (text.startsWith("{")) {
      const entries = Object.entries(value).slice(0, 12);
      text = entries.map(([key, item]) => `${key}: ${JSON.stringify(item)}`).join(", ");
    }
    text = text.slice(0, PREVIEW_CHARS);
    previews.set(value, text);
  }
  return text;
}
