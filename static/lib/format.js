export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const NOTHING = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
export const dayAlone = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
export const dayAndTime = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});

/** A measured length of time, such as "840 ms" or "2.4 s". @param {Maybe<number>} ms */
export function duration(ms) {
  if (ms == null) return NOTHING;
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59.95 * SECOND) return `${Number((ms / SECOND).toFixed(1))} s`;
  return ms % MINUTE === 0 && ms < HOUR ? `${ms / MINUTE} min` : elapsed(ms + SECOND / 2);
}

/** A length of time that is still growing: whole seconds, so that it ticks calmly. @param {number} ms */
export function elapsed(ms) {
  if (ms < MINUTE) return `${Math.max(0, Math.floor(ms / SECOND))} s`;
  if (ms < HOUR) return twoUnits(ms, MINUTE, "m", SECOND, "s");
  if (ms < DAY) return twoUnits(ms, HOUR, "h", MINUTE, "m");
  return twoUnits(ms, DAY, "d", HOUR, "h");
}

/** @param {number} ms @param {number} big @param {string} bigName @param {number} small @param {string} smallName */
function twoUnits(ms, big, bigName, small, smallName) {
  const rest = String(Math.floor((ms % big) / small)).padStart(2, "0");
  return `${Math.floor(ms / big)}${bigName} ${rest}${smallName}`;
}

/**
 * A place in a run, such as "12.5 s" or "1:02:07", fine enough to tell from one a step away.
 * @param {number} ms @param {number} [stepMs]
 */
export function offset(ms, stepMs = 100) {
  if (ms < SECOND) return duration(ms);
  const places = clamp(Math.ceil(3 - Math.log10(stepMs)), 0, 3);
  if (ms < MINUTE) return `${Number((ms / SECOND).toFixed(places))} s`;
  const clock = new Date(ms).toISOString().slice(14, places ? 20 + places : 19);
  return ms < HOUR ? clock.replace(/^0/, "") : `${Math.floor(ms / HOUR)}:${clock}`;
}

/** What `offset` writes, or a number with a unit, as milliseconds. A bare number is seconds. @param {string} text */
export function parseOffset(text) {
  const [, amount, unit] =
    /^\s*(\d+(?::\d+){0,2}(?:\.\d+)?)\s*(ms|s|m|min|h)?\s*$/.exec(text) ?? [];
  if (!amount) return null;
  const value = amount.split(":").reduce((total, part) => total * 60 + Number(part), 0);
  return Math.round(value * ({ ms: 1, m: MINUTE, min: MINUTE, h: HOUR }[unit] ?? SECOND));
}

/** @param {number} atMs @param {number} nowMs */
export function ago(atMs, nowMs) {
  const ms = nowMs - atMs;
  if (ms < 2 * SECOND) return "just now";
  if (ms < MINUTE) return `${elapsed(ms)} ago`;
  if (ms < HOUR) return `${Math.floor(ms / MINUTE)} min ago`;
  return ms < DAY ? `${Math.floor(ms / HOUR)} h ago` : `${Math.floor(ms / DAY)} d ago`;
}

/** The time of day, with the date unless it is today. @param {number} atMs @param {number} nowMs */
export function moment(atMs, nowMs) {
  const today = new Date(atMs).toDateString() === new Date(nowMs).toDateString();
  return (today ? timeOfDay : dayAndTime).format(atMs);
}

/** @param {number} value */
export const count = (value) => whole.format(value);

/** @param {number} value */
export const compact = (value) => (value < 1000 ? count(value) : short.format(value));

/** @param {number} value @param {string} noun */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {Maybe<number>} usd */
export function money(usd) {
  if (usd == null) return NOTHING;
  if (usd <= 0 || usd >= 1) return `$${cents.format(usd)}`;
  if (usd < 0.00001) return "<$0.00001";
  return `$${usd < 0.01 ? Number(usd.toPrecision(2)) : usd.toFixed(3)}`;
}

/** Only all or none shows as 100% or 0%. @param {Maybe<number>} rate */
export function percent(rate) {
  if (rate == null) return NOTHING;
  if (rate > 0 && rate < 0.01) return "<1%";
  return rate > 0.99 && rate < 1 ? ">99%" : `${Math.round(rate * 100)}%`;
}

/** @param {string} text @param {number} chars */
export const clip = (text, chars) => (text.length > chars ? `${text.slice(0, chars - 1)}…` : text);

/** Such as "a, b, c and 4 more". @param {string[]} names */
export function listed(names, most = 3) {
  const first = names.slice(0, most).map((name) => clip(name, 60));
  return first.join(", ") + (names.length > most ? ` and ${count(names.length - most)} more` : "");
}

/** "tool_selection" as "Tool selection". @param {string} name */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** A share of a width, for CSS. @param {number} share */
export const cssPercent = (share) => `${(share * 100).toFixed(2)}%`;

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * At least the last `size` characters. The cut moves in steps, so most updates only append.
 * @param {string} text @param {number} size
 */
export function tail(text, size) {
  const step = Math.ceil(size / 4);
  return text.slice(Math.max(0, Math.floor((text.length - size) / step) * step));
}
