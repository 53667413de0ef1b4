import { actionButton } from "../../components/action-button.js";
import { followRowLink, line, name } from "../../components/content.js";
import { asksOf, openAsk } from "../../components/control/ask.js";
import {
  endButton,
  giveUpButton,
  isAway,
  offers,
  runButtons,
} from "../../components/control/commands.js";
import { icon } from "../../components/icon.js";
import { runCost, runErrors, runTokens, tokenCount } from "../../components/runs/figures.js";
import { runTime } from "../../components/runs/run-time.js";
import { look, status, statusIcon } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { clamp, clip, compact, plural } from "../../lib/format.js";
import { runPath } from "../../lib/page.js";
import { spelt } from "../../lib/spelling.js";
import { agentName } from "../../store/folders.js";
import { isLive } from "../../store/mirror.js";
import {
  activityLine,
  isTroubled,
  lastWord,
  leadingTools,
  rowState,
  runContext,
  runModel,
  runPrompt,
  streamText,
  ticker,
  toolLine,
} from "./activity.js";

/** @typedef {import("./rows.js").Row} Row @typedef {{height: number, lines: number}} CardSize */

// In pixels: a card with no text and no calls, a line of its text, and one for an open call.
const [BARE, TEXT_LINE, WORK_LINE] = [122, 20, 24];
const CHARS_A_LINE = 60;

/** @param {Row} row */
const workCount = ({ run, descendants }) =>
  run.tools.length + Math.max(0, run.llm.length - 1) + descendants.length;

/**
 * The size at which these cards show what they hold. `lines` is how many open calls one can list.
 * @param {Row[]} rows @param {boolean} roomy whether there are only a few @returns {CardSize}
 */
export function cardSize(rows, roomy) {
  const [maxWork, maxText] = roomy ? [6, 6] : [3, 3];
  let [lines, content] = [1, WORK_LINE];
  for (const row of rows.slice(0, 100)) {
    const { llm, waitReason } = row.run;
    const chars =
      (waitReason ?? lastWord(row.run) ?? "").length + (llm.at(-1)?.partial.length ?? 0);
    const text = clamp(Math.ceil(chars / CHARS_A_LINE), llm.length ? 2 : 0, maxText);
    const work = Math.min(workCount(row), maxWork);
    lines = Math.max(lines, work);
    content = Math.max(content, text * TEXT_LINE + work * WORK_LINE);
  }
  return { height: BARE + Math.min(content, maxWork * WORK_LINE + TEXT_LINE), lines };
}

/** @param {Row} row @param {number} lines @param {number} now */
export function runCard(row, lines, now) {
  const { run } = row;
  const state = rowState(row);
  const turn = run.turns.at(-1);
  const work = workLines(row, lines, now);
  const text = cardText(run, now);
  const errors = runErrors(run);
  return h(
    "article.card",
    { class: !isLive(run) && "ended", "data-tone": look(state).tone, onclick: followRowLink },
    h(
      "div.card-head",
      null,
      h("a.who", { href: runPath(run.id), "data-item": true }, name(agentName(run))),
      name(runContext(run), "muted context"),
      status(state),
      h("span.when", null, runTime(run, now)),
    ),
    h(
      "div.card-prompt",
      null,
      turn && turn.turnIndex > 0 && h("span.tag", null, `Turn ${turn.turnIndex + 1}`),
      line(runPrompt(run) ?? run.runId),
    ),
    text && h("div.card-text", null, text),
    work.length > 0 && h("div.card-work", null, work),
    h(
      "div.card-foot",
      null,
      name(runModel(run) ?? "", "model"),
      errors > 0 &&
        h(
          "a.toned",
          { href: runPath(run.id, "error"), "data-tone": "bad" },
          plural(errors, "error"),
        ),
      tokensPhrase(run),
      run.totalCostUsd !== null && h("span", null, runCost(run, true)),
      h("div.actions", null, cardButtons(run, now)),
    ),
  );
}

/** @param {LiveRun} run */
function tokensPhrase(run) {
  const tokens = tokenCount(run);
  if (!tokens) return run.callsWithoutUsage > 0 && h("span", null, "Tokens unknown");
  return h("span", null, runTokens(run, true), tokens === 1 ? " token" : " tokens");
}

/** @param {LiveRun} run @param {number} now */
function cardButtons(run, now) {
  if (!isLive(run)) return isAway(run) && endButton([run]);
  const asked =
    offers(run, "answer") && asksOf(run).find(({ wait }) => wait.answerable && !wait.answeredBy);
  const [tool] = leadingTools(run, now, 1);
  return [
    asked &&
      actionButton(asked.key, asked.wait.ask === "question" ? "Answer…" : "Review…", () =>
        openAsk(asked),
      ),
    tool && giveUpButton(run, tool, "bare"),
    isAway(run) && endButton([run]),
    runButtons(run, "bare"),
  ];
}

/** @param {LiveRun} run @param {number} now */
function cardText(run, now) {
  const call = run.llm.at(-1);
  if (run.status === "waiting")
    return h("p.settled.urgent", null, spelt(clip(run.waitReason ?? "Waiting for a person", 600)));
  // What it last said stays above the new text, so that a card does not blank between calls.
  if (call)
    return h(
      "p.flowing",
      null,
      h("span.earlier", null, run.output),
      streamText(call, 1200, now),
      call.progress && (call.partial || call.thinking) && line(call.progress, "muted"),
    );
  const said = lastWord(run);
  return said && h("p.settled", { class: run.error && "urgent" }, clip(said, 600));
}

/** Open tools, parallel model calls and sub-agents, as many as fit, trouble first. @param {Row} row @param {number} most @param {number} now */
function workLines(row, most, now) {
  const { run, descendants } = row;
  const total = workCount(row);
  const room = total > most ? most - 1 : most;
  const troubled = descendants.filter(isTroubled);
  const places = Math.max(room - run.tools.length, Math.min(troubled.length, room - 1), 1);
  const children = [...new Set([...troubled, ...descendants])].slice(0, Math.min(places, room));
  const lines = [
    ...leadingTools(run, now, room - children.length).map((tool) => toolLine(tool, now)),
    ...children.map((child) => childLine(child, run, now)),
    ...run.llm
      .slice(0, -1)
      .slice(0, room)
      .map((call) => branchLine(call, now)),
  ].slice(0, room);
  const unseen = troubled.filter((child) => !children.includes(child)).length;
  if (total > lines.length)
    lines.push(
      h(
        "span.more-work",
        null,
        `and ${compact(total - lines.length)} more`,
        unseen > 0 &&
          h("span.toned", { "data-tone": "warn" }, `, ${compact(unseen)} of them in trouble`),
      ),
    );
  return lines;
}

/** @param {LiveLlm} call @param {number} now */
const branchLine = (call, now) =>
  h(
    "span.child-line",
    { key: call.n },
    icon("llm"),
    name(call.branch || (call.model ?? ""), "who"),
    ticker(call, now),
  );

/** @param {Row} row @param {LiveRun} parent @param {number} now */
function childLine(row, parent, now) {
  return h(
    "a.child-line",
    { key: row.key, href: runPath(row.key) },
    icon("child"),
    statusIcon(rowState(row)),
    name((row.run.agent === parent.agent && row.run.name) || row.run.agent, "who"),
    activityLine(row.run, now),
  );
}
