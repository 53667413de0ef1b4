// Colour means state, and always comes with a shape and a word. Every state's three are here.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { alertKinds } from "../lib/page.js";
import { icon } from "./icon.js";

/**
 * @typedef {"active" | "wait" | "warn" | "bad" | "good" | "quiet"} Tone
 * @typedef {[tone: Tone, icon: import("./icon.js").IconName, word: string]} Look
 */

/** @type {Record<string, Look>} */
const LOOKS = {
  // Runs and calls
  running: ["active", "active", "Running"],
  waiting: ["wait", "waiting", "Waiting"],
  paused: ["wait", "pause", "Paused"],
  pausing: ["wait", "pause", "Pausing"],
  stopping: ["warn", "stopped", "Stopping"],
  disconnected: ["warn", "lost", "Disconnected"],
  idle: ["quiet", "ring", "Idle"],
  completed: ["good", "done", "Completed"],
  failed: ["bad", "failed", "Failed"],
  cancelled: ["quiet", "stopped", "Cancelled"],
  interrupted: ["quiet", "lost", "Interrupted"],
  lost: ["bad", "lost", "Lost"],
  ok: ["good", "done", "OK"],
  error: ["bad", "failed", "Error"],
  "never started": ["warn", "stopped", "Never started"],
  denied: ["quiet", "stopped", "Denied"],
  // Waits
  approved: ["good", "done", "Approved"],
  answered: ["good", "done", "Answered"],
  "answered elsewhere": ["good", "done", "Answered"],
  "timed out": ["warn", "stopped", "Timed out"],
  withdrawn: ["quiet", "stopped", "Withdrawn"],
  ended: ["quiet", "ring", "Ended"],
  // Commands
  resumed: ["good", "done", "Resumed"],
  "given up": ["quiet", "stopped", "Given up"],
  expired: ["quiet", "lost", "Expired"],
  // Alerts. A kind that is not here gets its name and the look of its severity.
  alerting: ["warn", "warning", "Alerting"],
  tool_slow: ["warn", "warning", "Slow"],
  tool_unusual: ["warn", "warning", "Unusual"],
  llm_stalled: ["warn", "warning", "Stalled"],
  tool_loop: ["warn", "loop", "Looping"],
  input_needed: ["wait", "waiting", "Waiting"],
  answer_ready: ["wait", "ring", "Answer ready"],
  answer_stuck: ["warn", "warning", "Answer stuck"],
  your_turn: ["wait", "turn", "Your turn"],
  budget_exceeded: ["warn", "warning", "Over budget"],
  spend_exceeded: ["warn", "warning", "Overspending"],
  run_quiet: ["bad", "lost", "Lost"],
  error_rate: ["warn", "warning", "Error rate"],
  run_failed: ["bad", "failed", "Failed"],
  source_lost: ["bad", "lost", "Lost"],
  resolved: ["good", "done", "Resolved"],
  // Decisions
  success: ["good", "done", "Success"],
  partial_success: ["warn", "stopped", "Partial"],
  failure: ["bad", "failed", "Failure"],
  abandoned: ["quiet", "lost", "Abandoned"],
  pending: ["quiet", "ring", "Pending"],
  // Deliveries and sources
  delivered: ["good", "done", "Delivered"],
  retrying: ["warn", "loop", "Retrying"],
  connected: ["good", "active", "Connected"],
  away: ["quiet", "ring", "Not connected"],
  refused: ["bad", "failed", "Refused"],
};

/** @type {Record<Alert["severity"], [Tone, import("./icon.js").IconName]>} */
const BY_SEVERITY = {
  info: ["quiet", "info"],
  warning: ["warn", "warning"],
  critical: ["bad", "warning"],
};

/** @param {string} state @param {Alert["severity"]} [severity] if the state is an alert's kind */
export function look(state, severity = alertKinds.includes(state) ? "warning" : "info") {
  /** @type {Look} */
  const [tone, shape, word] = LOOKS[state] ?? [...BY_SEVERITY[severity], words(state)];
  return { tone, shape, word };
}

/** @type {Record<string, string | undefined>} */
const KIND_NAMES = { run_quiet: "Lost run", source_lost: "Lost source" };

/** An alert kind's word, made longer where two kinds share one. @param {string} kind */
export const kindName = (kind) => KIND_NAMES[kind] ?? look(kind).word;

export const ALERT_KINDS = alertKinds.map((kind) => [kind, kindName(kind)]);

/**
 * @param {string | {kind: string, severity: Alert["severity"]}} of a state, or an alert
 * @param {Tone} [tone] in place of its own
 */
export function status(of, tone) {
  const own = typeof of === "string" ? look(of) : look(of.kind, of.severity);
  return h("span.status", { "data-tone": tone ?? own.tone }, icon(own.shape), own.word);
}

/** A status whose word only a screen reader gets. @param {string} state */
export function statusIcon(state) {
  const { tone, shape, word } = look(state);
  return h(
    "span.status",
    { "data-tone": tone, role: "img", "aria-label": word, title: word },
    icon(shape),
  );
}
