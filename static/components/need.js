import { duration, elapsed, plural } from "../lib/format.js";
import { hub } from "../store/hub.js";
import { toolElapsed } from "./tool-meter.js";

/**
 * A need's run and call as they are now, and its sentence. An alert's own message tells of the
 * moment that it fired, so where live state knows better, the sentence says that.
 * @param {import("../store/attention.js").Need} need @param {number} now
 */
export function explain({ kind, message, alert, run: id }, now) {
  const run = id ? hub.shown.find(id) : undefined;
  const waiting = kind === "input_needed";
  const tool = run?.tools.find((open) =>
    waiting ? open.state === "waiting" : open.n === alert?.call,
  );
  const { error, lastWords } = alert?.evidence ?? {};
  if (kind === "your_turn" && typeof lastWords === "string")
    return { run, tool, sentence: lastWords };
  if (kind === "run_failed" && typeof error === "string")
    return { run, tool, sentence: error.slice(0, 600) };
  if (waiting) return { run, tool, sentence: run?.waitReason ?? message };
  const silentMs = kind === "llm_stalled" ? alert?.evidence.silentMs : null;
  const call = run?.llm.find((open) => open.n === alert?.call);
  if (alert && call && typeof silentMs === "number") {
    const silence = elapsed(silentMs + now - alert.firedAtMs);
    const model = call.model?.slice(0, 100) ?? "The model";
    return {
      run,
      tool,
      sentence: `${model} has been silent for ${silence}, after ${plural(call.tokens, "token")}.`,
    };
  }
  const isSlow = kind === "tool_slow" || kind === "tool_unusual";
  if (!isSlow || !tool || alert?.thresholdMs == null) return { run, tool, sentence: message };
  const { samples, p50Ms } = alert.evidence;
  const measure =
    typeof samples === "number" && typeof p50Ms === "number"
      ? `usually ${duration(p50Ms)} over ${plural(samples, "call")}`
      : `its threshold is ${duration(alert.thresholdMs)}`;
  return {
    run,
    tool,
    sentence: `${tool.toolName.slice(0, 100)} has run ${elapsed(toolElapsed(tool, now))}; ${measure}.`,
  };
}
