// What needs a person: the hub's incidents, and runs that wait before any alert says so.

import { listed } from "../lib/format.js";
import { derived } from "./derived.js";
import { agentNameOf } from "./folders.js";
import { isLive } from "./mirror.js";

/**
 * @typedef {object} Need
 * @property {string} key
 * @property {string} kind an alert kind, or "paused"
 * @property {string} [state] for a wait that needs no answer any more: how far that has got
 * @property {Alert["severity"]} severity
 * @property {string} message
 * @property {string} who
 * @property {number} sinceMs
 * @property {number} rank lower for what can more surely still be helped
 * @property {Maybe<string>} run the hub's id
 * @property {Maybe<Alert>} alert
 * @property {Incident} [incident] only if it stands for several of this one's alerts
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
  error_rate: NOTABLE,
  run_failed: OVER,
};
const URGENCY = { critical: 0, warning: 1, info: 2 };
// An incident that is spreading comes before all that. Only a few may, or they would push what
// waits for an answer off the list.
const WIDE_FROM_ALERTS = 3;
const SPREADING_FOR_MS = 300_000;
const MAX_LEADING = 2;
const MAX_NAMED = 20;

/** Whether a person is waited for. These are never grouped. @param {{kind: string}} alert */
export const isWait = ({ kind }) => kind === "input_needed" || kind === "your_turn";

/** These are told on the card of their run's waits. @param {{kind: string}} alert */
const isAboutAsks = ({ kind }) => ["input_needed", "answer_ready", "answer_stuck"].includes(kind);

/** It names its latest run, which may be doing well. @param {Alert} alert */
export const isAboutRate = ({ kind }) => kind === "error_rate";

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
  const losses = alerts.filter((alert) => alert.kind === "source_lost");
  const needs = heard.map((alert) => {
    const need = fromAlert(alert, state.find(alert.run ?? ""));
    if (alert.kind !== "source_lost") return need;
    return withLost(need, alert, runsLostWith(alert, losses, lostBySource.get(alert.source)));
  });
  for (const run of state.runs.values()) {
    if (run.status === "waiting" && !latest.has(`wait ${run.id}`)) needs.push(fromWait(run));
  }
  needs.sort(byUrgency);
  const ranked = needs.flatMap(({ alert }) => (alert && !isAboutRate(alert) ? alert : []));
  const cards = widestFirst(byIncident(needs, state.incidents), alerts.at(-1)?.firedAtMs ?? 0);
  return {
    /** One for each alert or wait. */
    needs,
    /** One for each incident or wait. */
    cards,
    alertsByRun: Map.groupBy(ranked, (alert) => alert.run),
    silenced: [...state.incidents.values()].filter((incident) => incident.silenced).length,
    unseen: cards.filter((card) => !card.seen).length,
  };
});

/** The longest wait comes first, but the newest failure. @param {Need} a @param {Need} b */
const byUrgency = (a, b) =>
  Number(a.seen) - Number(b.seen) ||
  a.rank - b.rank ||
  (a.rank === STUCK || a.rank === ANSWERABLE ? 0 : URGENCY[a.severity] - URGENCY[b.severity]) ||
  (a.sinceMs - b.sinceMs) * (a.rank === OVER ? -1 : 1) ||
  a.key.localeCompare(b.key);

/** @param {Need[]} needs most urgent first @param {Map<string, Incident>} incidents @returns {Need[]} */
function byIncident(needs, incidents) {
  // A wait keeps the key that it had before its alert fired, and so its card and its buttons.
  const groups = Map.groupBy(needs, ({ key, alert }) =>
    alert?.incidentId && !isWait(alert) && !isAboutAsks(alert) ? alert.incidentId : key,
  );
  return [...groups].map(([key, members]) => {
    const incident = incidents.get(key);
    if (!incident || members.length === 1) return { ...members[0], key };
    const lost = members.flatMap((need) => need.lost ?? []);
    return {
      ...(members.find((need) => need.kind === incident.kind) ?? members[0]),
      key,
      incident,
      run: null,
      lost: lost.length ? lost : undefined,
      sinceMs: incident.firstAtMs,
      seen: members[0].seen,
    };
  });
}

/** @param {Need[]} cards @param {number} latestMs when the latest alert of all fired */
function widestFirst(cards, latestMs) {
  /** @param {Need} card */
  const width = ({ incident, seen }) =>
    incident && !seen && latestMs - incident.lastAtMs < SPREADING_FOR_MS ? incident.firing : 0;
  const wide = cards.filter((card) => width(card) >= WIDE_FROM_ALERTS);
  const leading = new Set(wide.sort((a, b) => width(b) - width(a)).slice(0, MAX_LEADING));
  return cards.sort((a, b) => Number(leading.has(b)) - Number(leading.has(a)) || byUrgency(a, b));
}

/**
 * Its source's lost runs, less those of agents that only another alert names.
 * @param {Alert} alert @param {Alert[]} losses @param {LiveRun[]} [lost]
 */
function runsLostWith(alert, losses, lost = []) {
  const own = agentsOf(alert);
  const named = new Set(losses.filter(({ source }) => source === alert.source).flatMap(agentsOf));
  return lost.filter(({ agent }) => own.includes(agent) || !named.has(agent));
}

/** @param {Alert} alert */
function problemKey({ id, kind, run, call }) {
  if (isAboutAsks({ kind })) return `wait ${run}`;
  return kind === "tool_slow" || kind === "tool_unusual" ? `call ${run} ${call}` : id;
}

/** Whose alert it is. A lost source can take several agents with it. @param {Alert} alert */
export function agentsOf({ evidence: { agents }, agent, source }) {
  return Array.isArray(agents) ? agents.map(String) : [agent ?? source];
}

/** The same, as a heading. @param {Alert} alert */
export const whoseAlert = (alert) => agentNameOf(alert.run, listed(agentsOf(alert), MAX_NAMED));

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
    run: isAboutRate(alert) ? null : alert.run,
    alert,
    seen: alert.acknowledgedAtMs != null,
  };
  if (!isAboutAsks(alert) || run?.status !== "waiting") return need;
  return { ...fromWait(run), severity: need.severity, alert, seen: need.seen };
}

/** @param {Need} need @param {Alert} alert @param {LiveRun[]} lost @returns {Need} */
function withLost(need, alert, lost) {
  if (!lost.length) return need;
  const who = [...new Set([...agentsOf(alert), ...lost.map((run) => run.agent)])].sort().join(", ");
  const changed = lost.length !== alert.evidence.runs;
  const update = changed ? ` Its lost runs now number ${lost.length}.` : "";
  const message = `The process is gone. ${need.message}${update}`;
  return { ...need, who, message, lost, run: lost.length === 1 ? lost[0].id : null };
}

/** @param {LiveRun} run */
function durableState({ waits, pendingCommands }) {
  if (pendingCommands.some((command) => command.stuck)) return "answer_stuck";
  const answers = new Set(pendingCommands.filter((one) => one.durable).map((one) => one.id));
  return waits.every((wait) => answers.has(wait.answeredBy ?? "")) ? "answer_ready" : undefined;
}

/** @param {LiveRun} run @returns {Need} */
function fromWait(run) {
  const paused = isPaused(run);
  const state = durableState(run);
  const canAnswer = !state && run.waits.some((wait) => isAnswerable(run, wait));
  return {
    state,
    key: `wait ${run.id}`,
    kind: paused ? "paused" : "input_needed",
    severity: "info",
    message: paused
      ? "It holds before its next call, until it is resumed."
      : (run.waitReason ?? "It waits for a person to answer."),
    who: run.agent,
    sinceMs: run.waitingSinceMs ?? run.startedAtMs,
    rank: paused || state === "answer_ready" ? NOTABLE : canAnswer ? ANSWERABLE : STUCK,
    run: run.id,
    alert: null,
    seen: false,
  };
}
