import { cause } from "../../lib/errors.js";
import { clip, count, duration, elapsed, money, plural } from "../../lib/format.js";
import { withQuery } from "../../lib/page.js";
import { spelt } from "../../lib/spelling.js";
import { hub } from "../../store/hub.js";
import { isLive } from "../../store/mirror.js";
import { toolElapsed } from "../runs/tool-meter.js";

/** @param {Alert} alert */
const isAboutSlowness = ({ kind }) => kind === "tool_slow" || kind === "tool_unusual";

/**
 * A need's run and call as they are now, and its sentence.
 * @param {import("../../store/attention.js").Need} need @param {number} now
 */
export function explain({ kind, message, alert, run: id }, now) {
  const run = id ? hub.shown.find(id) : undefined;
  const tool = run?.tools.find((open) => open.n === alert?.call);
  const isOwn = !alert || ["input_needed", "paused", "source_lost"].includes(kind);
  return { run, tool, sentence: isOwn ? message : alertSentence(alert, now) };
}

/**
 * An alert's own message tells of the moment that it fired, so its figures soon contradict those
 * beside it. This gives the present ones, or none that have gone stale.
 * @param {Alert} alert @param {number} now
 */
export function alertSentence(alert, now) {
  const { kind, evidence, message } = alert;
  if (kind === "your_turn" && typeof evidence.lastWords === "string") return evidence.lastWords;
  if (kind === "run_failed" && typeof evidence.error === "string") {
    const [blamed, why] = [alert.toolName ?? alert.model, alert.error ?? cause(evidence.error)];
    return blamed ? `${clip(blamed, 100)}: ${why}` : why;
  }
  const run = alert.state === "firing" ? hub.shown.find(alert.run ?? "") : undefined;
  const live = run && isLive(run) ? run : undefined;
  if (isAboutSlowness(alert)) return slowness(alert, live, now);
  if (kind === "tool_loop" && live)
    return `${clip(alert.toolName ?? "A tool", 100)} keeps being called with the same arguments, and getting the same result.`;
  if (kind === "input_needed")
    return spelt(
      live?.waitReason ?? message.replace(/ has waited .*? for a person/, " waited for a person"),
    );
  return (
    (live &&
      (kind === "llm_stalled"
        ? stall(alert, live, now)
        : kind === "budget_exceeded" && overspend(alert, live))) ||
    message
  );
}

/** Where the failures behind an alert about a rate are listed. @param {Alert} alert */
export const failuresPath = ({ toolName, model }) =>
  toolName
    ? withQuery("tools", { tool: toolName, calls: "failed" })
    : withQuery("history", { model });

/** @param {Alert} alert @param {LiveRun | undefined} run @param {number} now */
function slowness({ call, toolName, thresholdMs, evidence: { samples, p50Ms } }, run, now) {
  const tool = run?.tools.find((open) => open.n === call);
  const name = clip(toolName ?? "A tool", 100);
  const usual =
    typeof samples === "number" &&
    typeof p50Ms === "number" &&
    `usually ${duration(p50Ms)} over ${plural(samples, "call")}`;
  if (!tool)
    return `${name} ran past its ${duration(thresholdMs)} threshold${usual ? `; ${usual}` : ""}.`;
  return `${name} has run ${elapsed(toolElapsed(tool, now))}; ${usual || `its threshold is ${duration(thresholdMs)}`}.`;
}

/** @param {Alert} alert @param {LiveRun} run @param {number} now */
function stall({ call: n, evidence: { silentMs }, firedAtMs }, run, now) {
  const call = run.llm.find((open) => open.n === n);
  if (!call || typeof silentMs !== "number") return null;
  const [model, silence] = [
    clip(call.model ?? "The model", 100),
    elapsed(silentMs + now - firedAtMs),
  ];
  return call.tokens
    ? `${model} has been silent for ${silence}, after ${plural(call.tokens, "token")}.`
    : `${model} has sent no token in ${silence}.`;
}

/** @param {Alert} alert @param {LiveRun} run */
function overspend({ evidence }, { agent, totalCostUsd, totalUsage, unpricedCalls }) {
  const { budget } = evidence;
  if (typeof budget !== "number") return null;
  const who = clip(agent, 100);
  if ("costUsd" in evidence && totalCostUsd !== null) {
    const [spent, limit] = distinctAmounts(totalCostUsd, budget);
    return `${who} has spent ${unpricedCalls ? "at least " : ""}${spent}, past its budget of ${limit}.`;
  }
  if ("tokens" in evidence)
    return `${who} has used ${plural(totalUsage.input + totalUsage.output, "token")}, past its budget of ${count(budget)}.`;
  if ("durationMs" in evidence) return `${who} has run past its budget of ${duration(budget)}.`;
  const noun =
    "llmCalls" in evidence ? "model call" : "toolCalls" in evidence ? "tool call" : "call";
  return `${who} is past its budget of ${plural(budget, noun)}.`;
}

/** Two amounts of money, with enough digits to tell them apart. @param {...number} amounts */
function distinctAmounts(...amounts) {
  const usual = amounts.map(money);
  return usual[0] !== usual[1] && amounts[1] >= 0.001
    ? usual
    : amounts.map((usd) => `$${Number(usd.toFixed(9))}`);
}
