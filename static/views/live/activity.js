// What a run is doing now, in the forms that cards and table rows share.

import { line, name } from "../../components/content.js";
import { runState } from "../../components/control/commands.js";
import { icon } from "../../components/icon.js";
import { toolMeter, toolTone } from "../../components/runs/tool-meter.js";
import { look } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { cause } from "../../lib/errors.js";
import { elapsed, tail } from "../../lib/format.js";
import { spelt } from "../../lib/spelling.js";
import { argsLine } from "../../lib/tool-args.js";

// Nobody can tell one of these from another at a glance.
const OPAQUE_ID = /[\da-f]{8}-[\da-f]{4}|[\da-f]{16}/i;

/** An alert says more about a live run than its status does. @param {import("./rows.js").Row} row */
export function rowState({ run, alerts }) {
  const state = runState(run);
  return ((state === "running" || state === "idle") && alerts[0]?.kind) || state;
}

/** @param {import("./rows.js").Row} row */
export const isTroubled = (row) => !["active", "good", "quiet"].includes(look(rowState(row)).tone);

/** @param {LiveRun} run */
export const runPrompt = (run) => run.turns.at(-1)?.userPrompt ?? run.prompt ?? run.name;

/** What tells a run from its agent's others. A coding agent's is named after its session. @param {LiveRun} run */
export function runContext(run) {
  const { project, runtime } = run.labels;
  const title = run.name !== runPrompt(run) && run.name !== run.agent && run.name;
  if (project && runtime) return title ? `${title} · ${runtime}` : runtime;
  const id = run.sessionId ?? run.source;
  return (
    title ||
    (OPAQUE_ID.test(id) || id.startsWith(`${run.agent}-`)
      ? runPrompt(run)
        ? ""
        : `…${id.slice(-6)}`
      : id)
  );
}

/** @param {LiveRun} run */
export const runModel = (run) => run.llm.at(-1)?.model ?? run.model;

/** How a run ended, or the last thing that it said. @param {RunSummary} run */
export const lastWord = (run) =>
  (run.error && cause(run.error)) ?? run.endReason ?? run.outcome ?? run.output;

/** The end of a model call's text as it arrives. @param {LiveLlm} call @param {number} chars @param {number} now */
export function streamText(call, chars, now) {
  const text = call.partial || call.thinking;
  const doing = call.progress || "Waiting for the first token";
  if (!text)
    return h("span.muted", null, `${tail(doing, chars)}, ${elapsed(now - call.startedAtMs)}`);
  return h("span.streaming", { class: !call.partial && "thinking" }, tail(text, chars));
}

/** The same on one line, whichever way the text runs. @param {LiveLlm} call @param {number} now */
export const ticker = (call, now) => h("span.ticker", { dir: "auto" }, streamText(call, 120, now));

/** @param {LiveTool} tool @param {number} now @param {number} [others] open beside it, and not shown */
export function toolLine(tool, now, others = 0) {
  const tone = toolTone(tool, now);
  const shape = tone === "wait" ? "waiting" : tone === "warn" ? "warning" : "tool";
  return h(
    "span.tool-line",
    { key: tool.n, "data-tone": tone },
    icon(shape),
    name(tool.toolName, "tool-name"),
    tool.background && h("span.tag", null, "Background"),
    others > 0 && h("span.tag", null, `+${others}`),
    line(tool.progress ?? argsLine(tool.args), "tool-args"),
    toolMeter(tool, now),
  );
}

/** Open tools, those that need a person first. @param {LiveRun} run @param {number} now @param {number} most */
export function leadingTools({ tools }, now, most) {
  if (tools.length <= most) return tools;
  const troubled = tools.filter((tool) => toolTone(tool, now) !== "active").slice(0, most);
  return [...new Set([...troubled, ...tools.slice(0, most)])].slice(0, most);
}

/** @param {LiveRun} run @param {number} now */
export function activityLine(run, now) {
  const call = run.llm.at(-1);
  const [tool] = leadingTools(run, now, 1);
  if (run.status === "waiting") return line(spelt(run.waitReason ?? "Waiting for a person"));
  if (tool && (!call || toolTone(tool, now) === "warn"))
    return toolLine(tool, now, run.tools.length - 1);
  if (call) return ticker(call, now);
  return line((run.status === "running" ? null : lastWord(run)) ?? runPrompt(run), "muted");
}
