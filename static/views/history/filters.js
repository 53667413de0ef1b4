// The filters that choose runs. History and Usage share them, so each can lead to the other.

import {
  fieldValue,
  filterChip,
  filterMenu,
  options,
  searchBox,
} from "../../components/controls.js";
import { icon } from "../../components/icon.js";
import { look } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { DAY, HOUR, MINUTE, moment } from "../../lib/format.js";
import {
  hrefWith,
  navigate,
  numberParam,
  param,
  searchWords,
  setParams,
} from "../../lib/router.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";

/** @typedef {Record<string, Maybe<string | number>>} Extra */

export const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";

const STATUSES = [
  "running",
  "waiting",
  "idle",
  "completed",
  "failed",
  "cancelled",
  "interrupted",
  "lost",
];
const CHIPS = {
  source: "Source",
  sessionId: "Session",
  runId: "Run id",
  tool: "Tool",
  error: "Error",
  day: "Active on",
  without: "With no",
  rangeOf: "The range goes by",
};
const REPEATED = ["label", "model"];
const NAMES = [
  "q",
  "agent",
  "status",
  "last",
  "since",
  "until",
  ...REPEATED,
  ...Object.keys(CHIPS),
];
/** @type {Map<string, {text: string, ms?: number, daysAgo?: number}>} */
const RANGES = new Map([
  ["", { text: "Any time" }],
  ["15m", { text: "Last 15 minutes", ms: 15 * MINUTE }],
  ["1h", { text: "Last hour", ms: HOUR }],
  ["today", { text: "Today", daysAgo: 0 }],
  ["yesterday", { text: "Yesterday", daysAgo: 1 }],
  ["24h", { text: "Last 24 hours", ms: DAY }],
  ["7d", { text: "Last 7 days", ms: 7 * DAY }],
  ["30d", { text: "Last 30 days", ms: 30 * DAY }],
  ["dates", { text: "Between dates" }],
]);

/** The local midnight that begins a time's day, or a day near it. @param {number} atMs @param {number} [days] */
export function midnight(atMs, days = 0) {
  const date = new Date(atMs);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + days).getTime();
}

/** A time's local date, as YYYY-MM-DD. @param {number} atMs */
export const dateOf = (atMs) =>
  new Date(atMs - new Date(atMs).getTimezoneOffset() * MINUTE).toISOString().slice(0, 10);

/** @param {string} date YYYY-MM-DD */
export const startOf = (date) => new Date(`${date}T00:00`).getTime();

const presentParams = () => new URL(hrefWith({})).searchParams;

/** The filters in the address, and more. A label or a model adds to those there. @param {Extra} extra */
function chosen(extra) {
  const query = new URLSearchParams(
    [...presentParams()].filter(([name, value]) => value && NAMES.includes(name)),
  );
  for (const [name, value] of Object.entries(extra)) {
    if (value == null || value === "" || query.getAll(name).includes(String(value))) continue;
    query[REPEATED.includes(name) ? "append" : "set"](name, String(value));
  }
  return query;
}

export const isFiltered = () => chosen({}).size > 0;

/** Another view, under the same filters. @param {string} path @param {Extra} [extra] */
export const filteredView = (path, extra = {}) => `${path}?${chosen(extra)}`.replace(/\?$/, "");

/** History, with the runs that a figure of Usage counts. Its range goes by calls. @param {Extra} extra */
export function countedRuns(extra) {
  const hasRange = ["last", "since", "until"].some((name) => param(name));
  return filteredView("history", { ...extra, rangeOf: hasRange ? "calls" : null });
}

/** A route of the hub's, under the filters. @param {string} path @param {Extra} [extra] */
export function filteredRoute(path, extra = {}) {
  const { ms, daysAgo } = RANGES.get(param("last")) ?? {};
  const day = daysAgo === undefined ? null : midnight(hub.now(), -daysAgo);
  const query = chosen({
    q: searchWords(),
    // The hub moves this range on, so an open page shows what a fresh one would.
    lastMs: ms ?? null,
    since: day,
    until: day && midnight(day, 1) - 1,
    tz: timeZone,
    ...extra,
  });
  query.delete("last");
  return `${path}?${query}`;
}

/** @param {string} name @param {string[]} values */
function setAll(name, values) {
  const next = new URL(hrefWith({ [name]: null }));
  for (const value of new Set(values)) if (value) next.searchParams.append(name, value);
  navigate(next.href);
}

export function filterBar() {
  /** @type {Remote<AgentList>} */
  const agents = new Remote(30_000);
  /** @type {Remote<Facets>} */
  const facets = new Remote(30_000);

  /**
   * @param {RunSummary[]} [shown] may have names that are new, or beyond the hub's limits
   * @param {...import("../../lib/dom.js").Child} extras
   */
  function draw(shown = [], ...extras) {
    const names = new Set([
      ...(agents.read("api/agents")?.agents ?? []),
      ...shown.map((run) => run.agent),
    ]);
    const { models = [], labels = {} } = facets.read("api/facets") ?? {};
    return h(
      "div.toolbar.run-filters",
      null,
      searchBox("Search prompts, answers and tools"),
      filterMenu("agent", "Agent", [
        ["", "Any agent"],
        ...[...names].sort().map((one) => [one, one]),
      ]),
      filterMenu("status", "Status", [
        ["", "Any status"],
        ...STATUSES.map((one) => [one, look(one).word]),
      ]),
      (models.length > 0 || param("model")) &&
        filterMenu("model", "Model", [["", "Any model"], ...models.map((one) => [one, one])]),
      Object.keys(labels).length > 0 && labelBox(labels),
      timeRange(),
      repeatedChips("model", 1),
      repeatedChips("label", 0),
      Object.entries(CHIPS).map(
        ([key, text]) =>
          param(key) && filterChip(`${text}: ${param(key).replace(/^sessionId$/, "session")}`, key),
      ),
      extras,
    );
  }

  return { draw, labelNames: () => Object.keys(facets.data?.labels ?? {}) };
}

/** Suggests the first values of each label, and takes any other that is typed. @param {Facets["labels"]} labels */
function labelBox(labels) {
  const pairs = Object.entries(labels).flatMap(([name, values]) =>
    values.map((value) => `${name}:${value}`),
  );
  /** @param {Event} event */
  const onchange = (event) => {
    const box = /** @type {HTMLInputElement} */ (event.target);
    const [typed, isPair] = [box.value, box.value.includes(":")];
    box.setCustomValidity(typed && !isPair ? "Write a label and its value, such as version:2" : "");
    if (!box.reportValidity() || !typed) return;
    box.value = "";
    setAll("label", [...presentParams().getAll("label"), typed]);
  };
  const props = {
    type: "text",
    list: "labels",
    placeholder: "label:value",
    "aria-label": "Label",
  };
  return [
    h("input.label-box", { ...props, spellcheck: "false", onchange }),
    h(
      "datalist",
      { id: "labels" },
      pairs.map((value) => h("option", { key: value, value })),
    ),
  ];
}

/** @param {string} name @param {number} shownElsewhere */
function repeatedChips(name, shownElsewhere) {
  const values = presentParams().getAll(name);
  return values.slice(shownElsewhere).map((value) =>
    h(
      "button.button.chip",
      {
        key: `${name} ${value}`,
        type: "button",
        "aria-label": `Remove the filter ${value}`,
        onclick: () =>
          setAll(
            name,
            values.filter((other) => other !== value),
          ),
      },
      h("span.clip", null, value),
      icon("close"),
    ),
  );
}

function timeRange() {
  const [since, until] = [numberParam("since"), numberParam("until")];
  const isWholeDays = [since, until === null ? null : until + 1].every(
    (at) => !at || at === midnight(at),
  );
  if (!isWholeDays) {
    const [from, to] = [since, until].map((at) => at !== null && moment(at, hub.now()));
    return filterChip(`${from || "The start"} to ${to || "now"}`, "since", "until", "last");
  }
  const value = since !== null || until !== null ? "dates" : param("last");
  /** @param {"since" | "until"} name @param {string} label @param {Maybe<number>} at */
  const dateBox = (name, label, at) =>
    h("input", {
      key: name,
      type: "date",
      "aria-label": label,
      value: at === null ? "" : dateOf(at),
      onchange(/** @type {Event} */ event) {
        const start = startOf(fieldValue(event));
        // A year that is still being typed is before 1970.
        if (start < 0) return;
        const edge = name === "since" ? start : midnight(start, 1) - 1;
        setParams({ [name]: Number.isNaN(edge) ? null : edge, last: "dates" });
      },
    });
  const onchange = (/** @type {Event} */ event) =>
    setParams({ last: fieldValue(event), since: null, until: null });
  return [
    h(
      "select",
      { key: "range", "aria-label": "Time range", value: RANGES.has(value) ? value : "", onchange },
      options([...RANGES].map(([key, { text }]) => [key, text])),
    ),
    value === "dates" &&
      h("span.dates", null, dateBox("since", "From", since), "to", dateBox("until", "To", until)),
  ];
}
