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
  needs.sort(
    (a, b) =>
      Number(a.seen) - Number(b.seen) ||
      URGENCY[a.severity] - URGENCY[b.severity] ||
      a.sinceMs - b.sinceMs,
  );
  const unseen = new Set(needs.filter((need) => !need.seen).map((need) => need.run ?? need.key));
  return {
    needs,
    alertsByRun: Map.groupBy(heard, (alert) => alert.run),
    silenced: latest.size - heard.length,
    unseen: unseen.size,
  };
});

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
