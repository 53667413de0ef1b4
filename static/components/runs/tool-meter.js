import { h } from "../../lib/dom.js";
import { duration, elapsed } from "../../lib/format.js";

// The threshold's mark leaves room for the bar to pass it.
const MARK_AT = 0.75;

/** How long a tool has run, without its waits. @param {LiveTool} tool @param {number} now */
export const toolElapsed = (tool, now) =>
  Math.max(0, (tool.waitingSinceMs ?? now) - tool.startedAtMs - tool.waitedMs);

/** @param {LiveTool} tool @param {number} now @returns {import("../status.js").Tone} */
export function toolTone(tool, now) {
  if (tool.state === "waiting") return "wait";
  return toolElapsed(tool, now) > (tool.thresholdMs ?? Infinity) ? "warn" : "active";
}

/** A bar that grows toward the mark at which the call counts as slow. @param {LiveTool} tool @param {number} now */
export function toolMeter(tool, now) {
  const ms = toolElapsed(tool, now);
  const { thresholdMs } = tool;
  const share = thresholdMs ? ms / thresholdMs : 1;
  // Past the mark it slows down, and never quite fills.
  const fill = share <= 1 ? share * MARK_AT : 1 - (1 - MARK_AT) / share;
  return h(
    "span.tool-meter",
    { "data-tone": toolTone(tool, now) },
    thresholdMs != null &&
      h(
        "span.meter",
        { title: `Slow after ${duration(thresholdMs)}` },
        h("span.meter-fill", { style: { scale: `${Math.max(fill, 0.02).toFixed(3)} 1` } }),
      ),
    h(
      "span.meter-time",
      null,
      h("span.toned", null, elapsed(ms)),
      thresholdMs != null && h("span.meter-limit", null, ` / ${duration(thresholdMs)}`),
    ),
  );
}
