import { followRowLink, line, name } from "../../components/content.js";
import { icon } from "../../components/icon.js";
import { runTime } from "../../components/run-time.js";
import { look, status, statusIcon } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { compact, money, plural } from "../../lib/format.js";
import { runPath } from "../../lib/page.js";
import { isLive } from "../../store/mirror.js";
import {
  activityLine,
  lastWord,
  leadingTools,
  rowState,
  runContext,
  runModel,
  runPrompt,
  runTokens,
  streamText,
  ticker,
  toolLine,
} from "./activity.js";

/** @typedef {import("./rows.js").Row} Row */

/** A few runs get tall cards. `lines` is how many open calls one can list. @param {number} rows */
export const cardSize = (rows) =>
  rows <= 2 ? { height: 300, lines: 6 } : { height: 200, lines: 3 };

/** @param {Row} row @param {number} lines @param {number} now */
export function runCard(row, lines, now) {
  const { run } = row;
  const state = rowState(row);
  const turn = run.turns.at(-1);
  const tokens = runTokens(run);
  const work = workLines(row, lines, now);
  return h(
    "article.card",
    { class: !isLive(run) && "ended", "data-tone": look(state).tone, onclick: followRowLink },
    h(
      "div.card-head",
      null,
      h("a.who", { href: runPath(run.id), "data-item": true }, name(run.agent)),
      name(runContext(run), "muted context"),
      status(state),
      h("span.when", null, runTime(run, now)),
    ),
    h(
      "div.card-prompt",
      null,
      turn && h("span.tag", null, `Turn ${turn.turnIndex + 1}`),
      line(runPrompt(run) ?? run.runId),
    ),
    h("div.card-text", null, cardText(run, now)),
    work.length > 0 && h("div.card-work", null, work),
    h(
      "div.card-foot",
      null,
      name(runModel(run) ?? "", "model"),
      run.errors > 0 && h("span.toned", { "data-tone": "bad" }, plural(run.errors, "error")),
      h("span", null, plural(run.toolCalls, "tool")),
      h("span", null, tokens === 1 ? "1 token" : `${compact(tokens)} tokens`),
      run.costUsd != null && h("span", null, money(run.costUsd)),
    ),
  );
}

/** @param {LiveRun} run @param {number} now */
function cardText(run, now) {
  const call = run.llm.at(-1);
  if (run.status === "waiting")
    return h("p.settled.ask", null, run.waitReason?.slice(0, 600) ?? "Waiting for a person");
  // What it last said stays above the new text, so that a card does not blank between calls.
  if (call)
    return h("p.flowing", null, h("span.earlier", null, run.output), streamText(call, 1200, now));
  return h("p.settled", { class: run.error && "ask" }, lastWord(run)?.slice(0, 600));
}

/** Open tools, parallel model calls and sub-agents, as many as fit. @param {Row} row @param {number} most @param {number} now */
function workLines({ run, descendants }, most, now) {
  const total = run.tools.length + Math.max(0, run.llm.length - 1) + descendants.length;
  const room = total > most ? most - 1 : most;
  const children = descendants.slice(0, Math.max(room - run.tools.length, 1));
  const lines = [
    ...leadingTools(run, now, room - children.length).map((tool) => toolLine(tool, now)),
    ...children.map((child) => childLine(child, now)),
    ...run.llm
      .slice(0, -1)
      .slice(0, room)
      .map((call) => branchLine(call, now)),
  ].slice(0, room);
  if (total > lines.length)
    lines.push(h("span.more-work", null, `and ${compact(total - lines.length)} more`));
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

/** @param {Row} row @param {number} now */
function childLine(row, now) {
  return h(
    "a.child-line",
    { key: row.key, href: runPath(row.key) },
    icon("child"),
    statusIcon(rowState(row)),
    name(row.run.agent, "who"),
    activityLine(row.run, now),
  );
}
