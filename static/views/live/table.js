import { line, name } from "../../components/content.js";
import { icon } from "../../components/icon.js";
import { runCost, runTokens } from "../../components/runs/figures.js";
import { runTime } from "../../components/runs/run-time.js";
import { look, status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { runPath } from "../../lib/page.js";
import { agentName } from "../../store/folders.js";
import { isLive } from "../../store/mirror.js";
import { activityLine, rowState, runModel, runPrompt } from "./activity.js";

const DEEPEST_INDENT = 4;

/** A narrow table gives each run two lines. @param {number} width */
export const rowHeight = (width) => (width && width < 640 ? 56 : 34);

/** @param {string} activity the heading of the widest column */
export const tableHead = (activity) =>
  h(
    "div.run-row.run-head",
    { "aria-hidden": "true" },
    h("span.cell-status", null, "Status"),
    h("span.cell-agent", null, "Agent"),
    h("span.cell-prompt", null, "Prompt"),
    h("span.cell-activity", null, activity),
    h("span.cell-model", null, "Model"),
    h("span.cell-tokens", null, "Tokens"),
    h("span.cell-cost", null, "Cost"),
    h("span.cell-time", null, "Time"),
  );

/** @param {import("./rows.js").Row} row @param {number} now */
export function runRow(row, now) {
  const { run, depth } = row;
  const state = rowState(row);
  return h(
    "a.run-row",
    {
      href: runPath(run.id),
      "data-item": true,
      class: !isLive(run) && "ended",
      "data-tone": look(state).tone,
    },
    h("span.cell-status", null, status(state)),
    h(
      "span.cell-agent",
      { style: { "--depth": Math.min(Math.max(depth - 1, 0), DEEPEST_INDENT) } },
      depth > 0 && icon("child"),
      name(agentName(run), "who"),
    ),
    line(runPrompt(run) ?? run.runId, "cell-prompt"),
    h("span.cell-activity", null, activityLine(run, now)),
    name(runModel(run) ?? "", "cell-model"),
    h("span.cell-tokens", null, runTokens(run, true)),
    h("span.cell-cost", null, runCost(run, true)),
    h("span.cell-time", null, runTime(run, now)),
  );
}
