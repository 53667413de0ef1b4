// Turns live state into ordered, nested rows.

import { attention } from "../../store/attention.js";
import { derived } from "../../store/derived.js";
import { hasFailed, isLive, leftAt } from "../../store/mirror.js";

// A run that ends keeps its place for a moment, unless its agent has started another.
const SETTLE_MS = 8000;

/**
 * @typedef {object} Row
 * @property {string} key
 * @property {string} order
 * @property {LiveRun} run
 * @property {Alert[]} alerts
 * @property {number} depth
 * @property {Row[]} descendants the sub-agents of a row at depth 0
 */

/** @type {Record<string, (row: Row) => boolean>} */
export const FILTERS = {
  running: ({ run }) => run.status === "running",
  waiting: ({ run }) => run.status === "waiting",
  alerting: ({ run, alerts }) =>
    isLive(run) &&
    alerts.some((alert) => !["input_needed", "your_turn", "answer_ready"].includes(alert.kind)),
  failed: ({ run }) => hasFailed(run),
};

/** @type {WeakMap<LiveRun, string>} */
const sortKeys = new WeakMap();

/** By runner, so that an agent keeps its place from one run to the next. @param {LiveRun} run */
function sortKey(run) {
  let key = sortKeys.get(run);
  if (key === undefined) {
    key = `${run.agent}\0${run.sessionId ?? run.source}\0${run.startedAtMs}\0${run.id}`
      .toLowerCase()
      .replace(/\d+/g, (digits) => digits.padStart(14, "0"));
    sortKeys.set(run, key);
  }
  return key;
}

/** @param {string} filter @param {string} search @param {() => number} now */
export function selectRows(filter, search, now) {
  const terms = search.toLowerCase().split(/\s+/).filter(Boolean);
  const passes = Object.hasOwn(FILTERS, filter) ? FILTERS[filter] : () => true;
  /** @param {Row} row */
  const wanted = (row) => passes(row) && (!terms.length || mentions(row.run, terms));

  return derived((state) => {
    const { alertsByRun } = attention(state);
    /** @param {LiveRun} run @returns {Row} */
    const toRow = (run) => ({
      key: run.id,
      order: sortKey(run),
      run,
      alerts: alertsByRun.get(run.id) ?? [],
      depth: 0,
      descendants: [],
    });
    const current = [...state.runs.values()].map(toRow);
    const ended = [...state.ended.values()].map(({ run }) => toRow(run));
    /** @type {Map<string, LiveRun>} */
    const latest = new Map();
    for (const { run } of [...current, ...ended]) {
      if (run.startedAtMs >= (latest.get(run.agent)?.startedAtMs ?? 0)) latest.set(run.agent, run);
    }
    /** @type {Row[]} */
    const past = [];
    for (const row of ended.sort((a, b) => leftAt(b.run) - leftAt(a.run) || byOrder(a, b))) {
      const atMs = leftAt(row.run);
      const next = latest.get(row.run.agent) ?? row.run;
      const followed = next !== row.run && next.startedAtMs >= atMs;
      (now() - atMs < SETTLE_MS && !followed && filter !== "failed" ? current : past).push(row);
    }
    const all = [...current, ...past];
    const counts = Object.fromEntries(
      Object.entries(FILTERS).map(([name, test]) => [name, all.filter(test).length]),
    );
    counts.failed += state.omitted.failed;
    const shown = withDescendants(all.filter(wanted), all);
    const rows = nest(current.filter((row) => shown.has(row)).sort(byOrder));
    return {
      counts,
      rows,
      roots: rows.filter((row) => row.depth === 0),
      // Under a count, only what it counts is listed as ended.
      ended: past.filter((row) => shown.has(row) && passes(row)),
      omitted:
        filter === "failed"
          ? state.omitted.failed
          : filter
            ? 0
            : state.omitted.failed + state.omitted.others,
    };
  });
}

/** @param {Row} a @param {Row} b */
const byOrder = (a, b) => (a.order < b.order ? -1 : 1);

/** A filter never hides what is below a match. @param {Row[]} matches @param {Row[]} all */
function withDescendants(matches, all) {
  const shown = new Set(matches);
  if (matches.length === all.length) return shown;
  const children = Map.groupBy(all, ({ run }) => run.parentId);
  // A set's loop also visits what is added during it.
  for (const row of shown) for (const child of children.get(row.key) ?? []) shown.add(child);
  return shown;
}

/** @param {LiveRun} run @param {string[]} terms */
function mentions(run, terms) {
  const { agent, source, sessionId, runId, name, model, prompt, tools } = run;
  const text = [
    agent,
    source,
    sessionId,
    runId,
    name,
    model,
    prompt,
    ...tools.map((tool) => tool.toolName),
  ]
    .join(" ")
    .toLowerCase();
  return terms.every((term) => text.includes(term));
}

/** Put each sub-agent after its parent. @param {Row[]} rows */
function nest(rows) {
  const present = new Set(rows.map((row) => row.key));
  const children = Map.groupBy(rows, ({ run }) =>
    run.parentId && present.has(run.parentId) ? run.parentId : null,
  );
  /** @type {Set<Row>} */
  const placed = new Set();
  // Runs whose parents form a cycle hang from no root, so every row gets its turn as one.
  for (const root of [...(children.get(null) ?? []), ...rows]) {
    if (placed.has(root)) continue;
    const stack = [root];
    for (let row = stack.pop(); row; row = stack.pop()) {
      placed.add(row);
      if (row !== root) root.descendants.push(row);
      for (const child of children.get(row.key)?.toReversed() ?? []) {
        if (placed.has(child)) continue;
        child.depth = row.depth + 1;
        stack.push(child);
      }
    }
  }
  return [...placed];
}
