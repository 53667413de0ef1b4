// What needs a person: firing alerts, and runs that wait before any alert says so.

import { cause } from "../lib/errors.js";
import { derived } from "./derived.js";
import { isLive } from "./mirror.js";

/**
 * @typedef {object} Need
 * @property {string} key
 * @property {string} kind an alert kind, or "paused"
 * @property {Alert["severity"]} severity
 * @property {string} message
 * @property {string} who
 * @property {number} sinceMs
 * @property {number} rank lower for what can more surely still be helped
 * @property {Maybe<string>} run the hub's id
 * @property {Maybe<Alert>} alert
 * @property {Alert[]} [repeats] all the failures that it stands for, if there are several
 * @property {LiveRun[]} [lost] the runs that a lost source took with it
 * @property {boolean} seen whether someone has acknowledged it
 * @property {boolean} [gone] it has resolved, and is only still shown under the pointer
 */

// Money that is being spent comes first, then what can be answered from here, then what else waits
// or hangs, and last what is already over.
const [SPENDING, ANSWERABLE, STUCK, NOTABLE, LOST, OVER] = [0, 1, 2, 3, 4, 5];
/** @type {Record<string, number | undefined>} */
const RANKS = {
  budget_exceeded: SPENDING,
  spend_exceeded: SPENDING,
  tool_loop: SPENDING,
  input_needed: STUCK,
  your_turn: NOTABLE,
  source_lost: LOST,
  run_quiet: LOST,
  run_failed: OVER,
};
const URGENCY = { critical: 0, warning: 1, info: 2 };
// A word with a digit in it and at least six characters is taken for an id, unlike "429" or "gpt-4".
const ID = /(?=[\w-]*\d)[\w-]{6,}/g;

/** Whether its agent takes an answer from the hub. @param {LiveRun} run @param {LiveWait} wait */
export const isAnswerable = (run, wait) =>
  run.controls.includes("answer") && wait.answerable && !wait.pause;

/** @param {LiveRun} run */
export const isPaused = (run) => run.waits.length > 0 && run.waits.every((wait) => wait.pause);

export const attention = derived((state) => {
  // A call that is unusual and then slow is one problem, which its latest alert tells.
  const alerts = [...state.alerts.values()].sort((a, b) => a.firedAtMs - b.firedAtMs);
  const latest = new Map(alerts.map((alert) => [problemKey(alert), alert]));
  const heard = [...latest.values()].filter((alert) => !alert.silenced);
  const lostRuns = [...state.ended.values()].flatMap(({ run }) =>
    run.status === "lost" ? run : [],
  );
  const lostBySource = Map.groupBy(lostRuns, (run) => run.source);
  const needs = heard.map((alert) => {
    const need = fromAlert(alert, state.find(alert.run ?? ""));
    return alert.kind === "source_lost"
      ? withLost(need, alert, lostBySource.get(alert.source))
      : need;
  });
  for (const run of state.runs.values()) {
    if (run.status === "waiting" && !latest.has(`wait ${run.id}`)) needs.push(fromWait(run));
  }
  needs.sort(byUrgency);
  const unseen = needs
    .filter((need) => !need.seen)
    .flatMap((need) => need.lost?.map((run) => run.id) ?? need.run ?? need.key);
  const ranked = needs.flatMap((need) => need.alert ?? []);
  return {
    needs,
    grouped: groupFailures(needs).sort(byUrgency),
    alertsByRun: Map.groupBy(ranked, (alert) => alert.run),
    silenced: latest.size - heard.length,
    unseen: new Set(unseen).size,
  };
});

/** The longest wait comes first, but the newest failure. @param {Need} a @param {Need} b */
const byUrgency = (a, b) =>
  Number(a.seen) - Number(b.seen) ||
  a.rank - b.rank ||
  (a.rank === STUCK || a.rank === ANSWERABLE ? 0 : URGENCY[a.severity] - URGENCY[b.severity]) ||
  (a.sinceMs - b.sinceMs) * (a.rank === OVER ? -1 : 1) ||
  a.key.localeCompare(b.key);

/** An agent that keeps failing the same way must not crowd out everything else. @param {Need[]} needs @returns {Need[]} */
function groupFailures(needs) {
  const groups = Map.groupBy(needs, ({ kind, key, who, alert, message }) =>
    kind === "run_failed"
      ? `failure ${who} ${cause(String(alert?.evidence.error ?? message)).replace(ID, "")}`
      : key,
  );
  // The first is the latest that nobody has seen, and stands for them all.
  return [...groups].map(([key, group]) => ({
    ...group[0],
    key,
    repeats: group.length > 1 ? group.flatMap((need) => need.alert ?? []) : undefined,
  }));
}

/** @param {Alert} alert */
function problemKey({ id, kind, run, call }) {
  if (kind === "input_needed") return `wait ${run}`;
  return kind === "tool_slow" || kind === "tool_unusual" ? `call ${run} ${call}` : id;
}

/** Whose alert it is. A lost source can take several agents with it. @param {Alert} alert */
export function agentsOf({ evidence: { agents }, agent, source }) {
  return Array.isArray(agents) ? agents.map(String) : [agent ?? source];
}

/** @param {Alert} alert @param {LiveRun} [run] @returns {Need} */
function fromAlert(alert, run) {
  const need = {
    key: problemKey(alert),
    kind: alert.kind,
    severity: alert.severity,
    message: alert.message,
    who: agentsOf(alert).join(", "),
    sinceMs: alert.firedAtMs,
    rank:
      RANKS[alert.kind] ??
      (run && !isLive(run) ? LOST : alert.severity === "info" ? NOTABLE : STUCK),
    run: alert.run,
    alert,
    seen: alert.acknowledgedAtMs != null,
  };
  if (alert.kind !== "input_needed" || run?.status !== "waiting") return need;
  return { ...fromWait(run), severity: need.severity, alert, seen: need.seen };
}

/** @param {Need} need @param {Alert} alert @param {LiveRun[]} [lost] @returns {Need} */
function withLost(need, alert, lost) {
  if (!lost) return need;
  const who = [...new Set(lost.map((run) => run.agent))].sort().join(", ");
  const changed = lost.length !== alert.evidence.runs;
  const update = changed ? ` Its lost runs now number ${lost.length}.` : "";
  const message = `The process is gone. ${need.message}${update}`;
  return { ...need, who, message, lost, run: lost.length === 1 ? lost[0].id : null };
}

/** @param {LiveRun} run @returns {Need} */
function fromWait(run) {
  const paused = isPaused(run);
  return {
    key: `wait ${run.id}`,
    kind: paused ? "paused" : "input_needed",
    severity: "info",
    message: paused
      ? "It holds before its next call, until it is resumed."
      : (run.waitReason ?? "It waits for a person to answer."),
    who: run.agent,
    sinceMs: run.waitingSinceMs ?? run.startedAtMs,
    rank: paused ? NOTABLE : run.waits.some((wait) => isAnswerable(run, wait)) ? ANSWERABLE : STUCK,
    run: run.id,
    alert: null,
    seen: false,
  };
}
