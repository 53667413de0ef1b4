// What needs a person: firing alerts, and runs that wait before any alert says so.

import { derived } from "./derived.js";

/**
 * @typedef {object} Need
 * @property {string} key
 * @property {string} kind an alert kind
 * @property {Alert["severity"]} severity
 * @property {string} message
 * @property {string} who
 * @property {number} sinceMs
 * @property {Maybe<string>} run the hub's id
 * @property {Maybe<Alert>} alert
 * @property {Alert[]} [repeats] all the failures that it stands for, if there are several
 * @property {boolean} seen whether someone has acknowledged it
 * @property {boolean} [gone] it has resolved, and is only still shown under the pointer
 */

const URGENCY = { critical: 0, warning: 1, info: 2 };

export const attention = derived((state) => {
  // A call that is unusual and then slow is one problem, which its latest alert tells.
  const latest = new Map([...state.alerts.values()].map((alert) => [problemKey(alert), alert]));
  const heard = [...latest.values()].filter((alert) => !alert.silenced);
  const needs = heard.map(fromAlert);
  for (const run of state.runs.values()) {
    if (run.status === "waiting" && !latest.has(`wait ${run.id}`)) needs.push(fromWait(run));
  }
  needs.sort(byUrgency);
  const unseen = new Set(needs.filter((need) => !need.seen).map((need) => need.run ?? need.key));
  return {
    needs,
    grouped: groupFailures(needs).sort(byUrgency),
    alertsByRun: Map.groupBy(heard, (alert) => alert.run),
    silenced: latest.size - heard.length,
    unseen: unseen.size,
  };
});

/** @param {Need} a @param {Need} b */
const byUrgency = (a, b) =>
  Number(a.seen) - Number(b.seen) ||
  URGENCY[a.severity] - URGENCY[b.severity] ||
  a.sinceMs - b.sinceMs;

/** An agent that keeps failing the same way must not crowd out everything else. @param {Need[]} needs @returns {Need[]} */
function groupFailures(needs) {
  const groups = Map.groupBy(needs, (need) =>
    need.kind === "run_failed" ? `failure ${need.message}` : need.key,
  );
  return [...groups].map(([key, group]) => {
    // The latest that nobody has seen stands for them all.
    const first = group.findLast((need) => !need.seen) ?? group[group.length - 1];
    return {
      ...first,
      key,
      repeats: group.length > 1 ? group.flatMap((need) => need.alert ?? []) : undefined,
    };
  });
}

/** @param {Alert} alert */
function problemKey({ id, kind, run, call }) {
  if (kind === "input_needed") return `wait ${run}`;
  return kind === "tool_slow" || kind === "tool_unusual" ? `call ${run} ${call}` : id;
}

/** @param {Alert} alert @returns {Need} */
function fromAlert(alert) {
  return {
    key: problemKey(alert),
    kind: alert.kind,
    severity: alert.severity,
    message: alert.message,
    who: alert.agent ?? alert.source,
    sinceMs: alert.firedAtMs,
    run: alert.run,
    alert,
    seen: alert.acknowledgedAtMs != null,
  };
}

/** @param {LiveRun} run @returns {Need} */
function fromWait(run) {
  return {
    key: `wait ${run.id}`,
    kind: "input_needed",
    severity: "info",
    message: run.waitReason ?? "It waits for a person to answer.",
    who: run.agent,
    sinceMs: run.waitingSinceMs ?? run.startedAtMs,
    run: run.id,
    alert: null,
    seen: false,
  };
}
