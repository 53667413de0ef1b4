// A run's spans, decisions and alerts as one list in time order, each with a lane.

import { alertSentence } from "../../components/alerts/need.js";
import { look } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { cause } from "../../lib/errors.js";
import { words } from "../../lib/format.js";
import { preview } from "../../lib/json.js";
import { spelt } from "../../lib/spelling.js";
import { argsLine } from "../../lib/tool-args.js";
import { isLive } from "../../store/mirror.js";
import { commandState, describeCommand } from "./command-log.js";

/**
 * @typedef {object} Item
 * @property {string} key its name in the address
 * @property {number} start milliseconds from the run's start
 * @property {Maybe<number>} end null while open
 * @property {string} label
 * @property {string} detail
 * @property {import("../../components/icon.js").IconName} shape
 * @property {string} state
 * @property {import("../../components/status.js").Tone} tone
 * @property {number} lane
 * @property {number} [ordinal] which of the run's model calls it is, from 1
 * @property {AnySpan} [span]
 * @property {LoggedDecision} [decision]
 * @property {Alert} [alert]
 * @property {Command} [command]
 * @property {Maybe<string>} [error]
 *
 * @typedef {object} Timeline
 * @property {Item[]} items
 * @property {Map<string, Item>} byKey
 * @property {Item[]} open
 * @property {Item[]} errors the calls that failed, and those that the run's own failure cut short
 * @property {number} lanes
 * @property {number} start
 * @property {number} settled the last time at which something began or ended
 */

const MOST_LANES = 8;

/** @param {RunDetail} run @returns {Timeline} */
export function buildTimeline(run) {
  const troubled = new Set(run.alerts.map((alert) => alert.call));
  const spans = [...run.turns, ...run.calls, ...run.waits].sort((a, b) => a.n - b.n);
  const byNumber = new Map(spans.map((span) => [span.n, span]));
  const openWaits = run.waits.filter((wait) => wait.outcome === null);
  const abandoned = new Set(
    run.commands.filter((one) => one.reason === "abandoned").map((one) => one.toolCallId),
  );
  const end = spans.reduce((last, span) => Math.max(last, span.endOffsetMs ?? 0), 0);
  const cancel = run.commands.find((one) => one.action === "cancel");
  /** Whether a cancel cut it short, which is no failure of its own. @param {AnySpan} span */
  const wasCancelled = (span) => {
    if (span.outcome === "interrupted")
      return run.status === "cancelled" && span.endOffsetMs === end;
    if (span.outcome !== "error") return false;
    if ("error" in span && span.error === "cancelled") return true;
    const at = span.endedAtMs ?? 0;
    return cancel !== undefined && cancel.createdAtMs <= at && at <= (cancel.settledAtMs ?? at);
  };
  /** A call that was open when its run failed shares the run's error. @param {AnySpan} span */
  const errorOf = (span) => {
    if (span.kind === "turn" || span.kind === "wait") return null;
    const cutShort =
      run.status === "failed" && span.outcome === "interrupted" && span.endOffsetMs === end;
    return span.error ?? (cutShort ? (run.error ?? run.outcome) : null);
  };
  /** @param {AnySpan} span */
  const stateOf = (span) => {
    if ("denied" in span && span.denied) return "denied";
    if (span.kind === "tool" && span.notStarted) return "never started";
    if (span.kind === "tool" && abandoned.has(span.toolCallId) && span.outcome) return "abandoned";
    if (span.kind === "wait" && span.outcome && span.resolution) return span.resolution;
    if (wasCancelled(span)) return "cancelled";
    if (span.outcome || !isLive(run)) return span.outcome ?? "lost";
    return openWaits.some((wait) => holdsUp(wait, span)) ? "waiting" : "running";
  };
  const firstCalls = new Map(run.calls.toReversed().map((call) => [call.offsetMs, call.n]));
  const items = [
    ...spans.map((span) => fromSpan(span, stateOf(span), troubled.has(span.n), errorOf(span))),
    ...run.decisions.map((decision) => fromDecision(decision, run)),
    ...run.alerts.map((alert) => {
      const call = byNumber.get(alert.call ?? 0);
      return fromAlert(alert, offsetOf(alert.firedAtMs, run, call ? [call] : spans));
    }),
    ...run.commands.map((command) =>
      fromCommand(command, offsetOf(command.createdAtMs, run, spans)),
    ),
  ].sort((a, b) => a.start - b.start || precedence(a, firstCalls) - precedence(b, firstCalls));
  for (const [index, item] of items.filter(({ span }) => span?.kind === "llm").entries())
    item.ordinal = index + 1;
  return {
    items,
    byKey: new Map(items.map((item) => [item.key, item])),
    open: items.filter((item) => item.end === null),
    errors: items.filter((item) => item.error && !["denied", "cancelled"].includes(item.state)),
    lanes: assignLanes(items),
    start: Math.min(0, items[0]?.start ?? 0),
    settled: items.reduce((last, item) => Math.max(last, item.end ?? item.start), 0),
  };
}

/**
 * Within one instant, spans go in the order that they started. A decision comes before the first
 * call of that instant, and an alert or a command after the last.
 * @param {Item} item @param {Map<number, number>} firstCalls by when they start
 */
const precedence = ({ span, decision, start }, firstCalls) =>
  span?.n ?? (decision ? (firstCalls.get(start) ?? 2 ** 40) - 0.5 : 2 ** 41);

/** A wait that names a tool call holds up no other call. @param {WaitSpan} wait @param {AnySpan} span */
function holdsUp({ toolCallId, branch }, span) {
  if (!toolCallId || span.kind === "turn" || span.kind === "wait") return true;
  return span.kind === "tool" && span.toolCallId === toolCallId && span.branch === branch;
}

/** How long an open span has taken. Like its final duration, this leaves out waits. @param {AnySpan} span @param {WaitSpan[]} waits @param {number} head */
export function timeSoFar(span, waits, head) {
  let waited = 0;
  // Waits may overlap.
  let counted = span.offsetMs;
  for (const wait of span.kind === "wait" ? [] : waits) {
    const end = wait.endOffsetMs ?? head;
    if (end <= counted || !holdsUp(wait, span)) continue;
    waited += end - Math.max(counted, wait.offsetMs);
    counted = end;
  }
  return head - span.offsetMs - waited;
}

/** @param {AnySpan} span @param {string} state @param {boolean} troubled @param {Maybe<string>} error @returns {Item} */
function fromSpan(span, state, troubled, error) {
  const slow = span.kind === "tool" && (span.durationMs ?? 0) > (span.thresholdMs ?? Infinity);
  const warned = (troubled || slow) && (state === "ok" || state === "running");
  const tone =
    span.kind === "wait"
      ? "wait"
      : warned
        ? "warn"
        : error && state === "interrupted"
          ? "bad"
          : look(state).tone;
  const shared = {
    key: String(span.n),
    start: span.offsetMs,
    end: span.endOffsetMs,
    state,
    tone,
    lane: 0,
    span,
    error,
  };
  switch (span.kind) {
    case "turn":
      return {
        ...shared,
        shape: "turn",
        label: `Turn ${span.turnIndex + 1}`,
        detail: preview(span.userPrompt),
      };
    case "llm":
      return {
        ...shared,
        shape: "llm",
        label: span.model ?? "Model",
        detail: preview(error ? cause(error) : span.content),
      };
    case "tool":
      return {
        ...shared,
        shape: "tool",
        label: span.toolName,
        detail: error && state === "error" ? preview(cause(error)) : argsLine(span.args),
      };
    case "wait":
      return {
        ...shared,
        shape: "waiting",
        label: span.ask ? words(span.ask) : span.pause ? "Pause" : "Wait",
        detail: spelt(preview(span.reason)),
      };
  }
}

/** @param {LoggedDecision} decision @param {RunDetail} run @returns {Item} */
function fromDecision(decision, run) {
  const start = decision.offsetMs ?? decision.atMs - run.startedAtMs;
  const state = decision.outcome ?? "pending";
  const { tone } = look(state);
  const text = { label: "Decision", detail: decision.task };
  return {
    key: `decision-${decision.id}`,
    start,
    end: start,
    ...text,
    shape: "decision",
    state,
    tone,
    lane: 0,
    decision,
  };
}

/**
 * Where a time of the hub's lies on the run's own axis. The two clocks run apart when events arrive
 * in a batch, so it is counted from the last start or end that the hub had seen by then.
 * @param {number} atMs @param {RunDetail} run @param {AnySpan[]} spans
 */
function offsetOf(atMs, run, spans) {
  let seen = { at: run.startedAtMs, offset: 0 };
  /** @param {Maybe<number>} at @param {Maybe<number>} offset */
  const consider = (at, offset) => {
    if (at !== null && offset !== null && at <= atMs && offset >= seen.offset)
      seen = { at, offset };
  };
  for (const span of spans) {
    consider(span.startedAtMs, span.offsetMs);
    consider(span.endedAtMs, span.endOffsetMs);
  }
  return seen.offset + Math.max(0, atMs - seen.at);
}

/** @param {Command} command @param {number} start @returns {Item} */
function fromCommand(command, start) {
  const state = commandState(command);
  const text = { label: `By ${command.by}`, detail: describeCommand(command) };
  return {
    key: `command-${command.id}`,
    start,
    end: start,
    ...text,
    shape: "person",
    state,
    tone: look(state).tone,
    lane: 0,
    command,
  };
}

/** @param {Alert} alert @param {number} start @returns {Item} */
function fromAlert(alert, start) {
  const { tone, word } = look(alert.kind, alert.severity);
  // A row marks the moment that it fired, so its sentence has no figure that goes on growing.
  const text = {
    label: `Alert: ${word}`,
    detail: alertSentence({ ...alert, state: "resolved" }, 0),
  };
  return {
    key: `alert-${alert.id}`,
    start,
    end: start,
    ...text,
    shape: "warning",
    state: alert.kind,
    tone,
    lane: 0,
    alert,
  };
}

/** Give work that overlaps different lanes, and count them. @param {Item[]} items */
function assignLanes(items) {
  /** @type {number[]} */
  const busyUntil = [];
  for (const item of items) {
    if (!item.span || item.span.kind === "turn") continue;
    const free = busyUntil.findIndex((until) => until <= item.start);
    item.lane = free >= 0 ? free : Math.min(busyUntil.length, MOST_LANES - 1);
    busyUntil[item.lane] = Math.max(busyUntil[item.lane] ?? 0, item.end ?? Infinity);
  }
  return Math.max(1, busyUntil.length);
}

/** How far the run has got, in milliseconds from its start. @param {RunDetail} run @param {Timeline} timeline @param {number} now */
export function reached(run, { open, settled }, now) {
  const span = isLive(run) ? open.at(-1)?.span : null;
  return Math.max(1, settled, span ? span.offsetMs + now - span.startedAtMs : 0);
}

/** @param {Item} item */
export const ordinal = (item) =>
  item.ordinal && h("span.ordinal", { title: `Model call ${item.ordinal}` }, `#${item.ordinal}`);

/** @param {Item} item @param {number} at */
export const isOpenAt = (item, at) => item.start <= at && at < (item.end ?? Infinity);

/** A round step that cuts a length of time into about `parts`. @param {number} ms @param {number} parts */
export function roundStep(ms, parts) {
  const steps = [1, 2, 5, 10, 20, 50, 100, 200, 500];
  for (const unit of [1000, 60_000]) steps.push(...[1, 2, 5, 10, 15, 30].map((n) => n * unit));
  steps.push(...[1, 2, 6, 12].map((n) => n * 3_600_000));
  return (
    steps.find((step) => step * parts >= ms) ?? Math.ceil(ms / parts / 86_400_000) * 86_400_000
  );
}
