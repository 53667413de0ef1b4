// The panel beside the waterfall: the selected step, the scrubbed moment, or the run itself.

import { alertActions } from "../../components/alerts/alert-actions.js";
import { nextSteps } from "../../components/alerts/next-steps.js";
import { block, copyButton, facts, line, name, prose, time } from "../../components/content.js";
import { blockButton } from "../../components/control/block-form.js";
import { giveUpButton } from "../../components/control/commands.js";
import { editedArguments } from "../../components/control/proposal.js";
import { icon } from "../../components/icon.js";
import { decisionDetail } from "../../components/runs/decision.js";
import { runCost } from "../../components/runs/figures.js";
import { markdownBlock } from "../../components/runs/markdown.js";
import { mediaIn } from "../../components/runs/media.js";
import { askedCalls, modelInput } from "../../components/runs/model-input.js";
import { runTime } from "../../components/runs/run-time.js";
import { toolMeter } from "../../components/runs/tool-meter.js";
import { part, sidePanel } from "../../components/side-panel.js";
import { status, statusIcon } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { count, duration, money, offset, percent, plural, sum } from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";
import { marked } from "../../lib/marks.js";
import { runPath, withQuery } from "../../lib/page.js";
import { hrefWith } from "../../lib/router.js";
import { readArgs } from "../../lib/tool-args.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";
import { commandLog } from "./command-log.js";
import { latestAnswer, wholeText } from "./texts.js";
import { isOpenAt, ordinal } from "./timeline.js";

/** @typedef {import("./index.js").Scene} Scene @typedef {import("../../lib/dom.js").Child} Child */

const MAX_LISTED = 50;
let listsAll = false;

/** @param {Scene} scene @param {Child} stepper goes from match to match */
export function inspector(scene, stepper) {
  const { selected, at } = scene;
  if (selected) {
    const title = [icon(selected.shape), ordinal(selected), name(selected.label)];
    return sidePanel(
      selected.key,
      title,
      "item",
      itemDetail(withWholeCall(selected, scene.run), scene),
      stepper,
    );
  }
  if (at !== null)
    return sidePanel("moment", `Open at ${offset(at)}`, "at", openAt(scene, at), stepper);
  return sidePanel("run", "About this run", null, about(scene.run), stepper);
}

/** @type {Remote<LlmSpan | ToolSpan>} */
const wholeCall = new Remote(10_000);

/** A very large run holds only previews of its largest calls. @param {import("./timeline.js").Item} item @param {RunDetail} run */
function withWholeCall(item, run) {
  if (!(item.span && "previewed" in item.span && item.span.previewed)) return item;
  const path = `api/runs/${encodeURIComponent(run.id)}/calls/${item.span.n}`;
  const span = wholeCall.read(path);
  return span && wholeCall.path === path
    ? { ...item, span, error: span.error ?? item.error }
    : item;
}

/** @param {string} label @param {Maybe<string>} text @param {Child} [shown] @returns {[string, Child]} */
const copyable = (label, text, shown) => [
  label,
  text ? h("span.copyable", null, shown ?? name(text), copyButton(label, text)) : null,
];

/** @param {import("./timeline.js").Item} item @param {Scene} scene */
function itemDetail(
  { span, decision, alert, command, error, state, start },
  { run, live, timeline },
) {
  if (command) return commandLog([command], run);
  if (decision) {
    const calls = timeline.items.filter(
      (item) => item.span?.kind === "tool" && item.span.decisionId === decision.id,
    );
    return [
      decisionDetail(decision),
      calls.length > 0 &&
        part(
          "Tool calls that followed",
          itemLinks(calls, (item) => duration(item.span?.durationMs ?? null)),
        ),
      h(
        "div.actions",
        null,
        h(
          "a.button.small",
          { href: withQuery("decisions", { decision: decision.id }) },
          "See it in Decisions",
        ),
      ),
    ];
  }
  if (alert) return alertDetail(hub.shown.alerts.get(alert.id) ?? alert);
  if (!span) return null;
  /** @param {[string, Child][]} own */
  const withTiming = (...own) =>
    facts([
      ["State", status(state)],
      ["Started", `${offset(start)} into the run`],
      copyable("Took", span.durationMs === null ? null : duration(span.durationMs)),
      ["Branch", span.branch ? name(span.branch) : null],
      ...own,
    ]);
  switch (span.kind) {
    case "turn":
      return [
        withTiming(),
        markdownBlock("Prompt", span.userPrompt),
        markdownBlock("Answer", span.finalContent),
      ];
    case "wait":
      return [
        withTiming(copyable("Tool call", span.toolCallId)),
        block("Reason", span.reason, "text"),
        block("Choices", span.options?.join("\n"), "text"),
        block("Answer", span.answer, "text"),
        edits(span),
        actions(
          run.commands.filter((one) => one.waitId === span.waitId),
          run,
        ),
      ];
    case "tool": {
      const open = live?.tools.find(({ n }) => n === span.n);
      return [
        withTiming(
          ["So far", open && toolMeter(open, hub.now())],
          ["Slow after", span.thresholdMs === null ? null : duration(span.thresholdMs)],
          copyable("Call id", span.toolCallId),
          ["Decision", span.decisionId && decisionLink(span.decisionId, run)],
        ),
        h(
          "div.actions",
          null,
          live && open && giveUpButton(live, open),
          blockButton("Block this tool", { toolName: span.toolName }),
        ),
        block(span.denied ? "Reason" : "Error", error, span.denied ? "text" : "error"),
        actions(
          run.commands.filter((one) => one.toolCallId === span.toolCallId),
          run,
        ),
        subAgents(run.children.filter((child) => child.parentToolCallId === span.toolCallId)),
        block("Progress", open?.progress ?? span.progress, "text"),
        readArgs(span.args)?.parts.map(([label, text]) => block(label, text, "call")),
        block("Arguments", span.args, "call"),
        edits(
          run.waits.findLast((wait) => wait.toolCallId === span.toolCallId && isDuring(wait, span)),
        ),
        mediaIn(span.args),
        block("Result", span.result),
        mediaIn(span.result),
      ];
    }
    case "llm": {
      const open = live?.llm.find(({ n }) => n === span.n);
      /** Text that is still growing is shown as it comes. @param {string} label @param {string} said */
      const text = (label, said) =>
        open ? block(label, said, "text") : markdownBlock(label, said);
      const wasMade = !open && !span.denied;
      return [
        withTiming(
          copyable("First token", span.firstTokenMs === null ? null : duration(span.firstTokenMs)),
          ["Provider", span.provider],
          ["Stop reason", span.stopReason],
          ["Duplicate", span.duplicate && "Another report of this request has its usage and cost"],
          copyable(
            "Usage",
            span.usage && JSON.stringify(span.usage),
            span.usage && usageText(span.usage),
          ),
          ["Usage", wasMade && !span.usage && h("span.muted", null, "Not reported")],
          copyable(
            "Cost",
            span.costUsd?.toString() ?? null,
            `${span.costPartial ? "at least " : ""}${money(span.costUsd)}`,
          ),
          ["Cost", wasMade && span.costUsd === null && h("span.muted", null, "Unknown")],
        ),
        span.model &&
          h("div.actions", null, blockButton("Block this model", { model: span.model })),
        block(span.denied ? "Reason" : "Error", error, span.denied ? "text" : "error"),
        block("Progress", open?.progress, "text"),
        text("Thinking", wholeText(span.thinking, open?.thinking)),
        text("Text", wholeText(span.content, open?.partial)),
        askedCalls(span.toolCalls),
        modelInput(run.id, span.n),
      ];
    }
  }
}

/** @param {Command[]} commands @param {RunDetail} run */
const actions = (commands, run) =>
  commands.length > 0 && part("Actions", commandLog(commands, run));

/** @param {WaitSpan} [wait] */
const edits = (wait) =>
  wait?.editedArgs &&
  part(`Edited by ${wait.resolvedBy}`, editedArguments(wait.editedArgs, wait.originalArgs));

/** Models use a call's id again. @param {WaitSpan} wait @param {ToolSpan} call */
const isDuring = (wait, call) =>
  wait.n > call.n && wait.startedAtMs <= (call.endedAtMs ?? Infinity);

/** @param {string} id @param {RunDetail} run */
function decisionLink(id, run) {
  const own = run.decisions.find((decision) => decision.id === id);
  const href = own
    ? hrefWith({ item: `decision-${id}` })
    : withQuery("decisions", { decision: id });
  return h("a.clip", { href }, own?.task ?? id);
}

/** Each model that the run itself called, dearest first. @param {RunDetail} run */
function models({ calls, costUsd }) {
  const byModel = Map.groupBy(
    calls.filter((call) => call.kind === "llm"),
    (call) => call.model ?? "Unnamed",
  );
  const rows = [...byModel]
    .map(([model, own]) => ({ model, own, usd: sum(own.map((call) => call.costUsd ?? 0)) }))
    .sort((a, b) => b.usd - a.usd || b.own.length - a.own.length);
  return rows.map(({ model, own, usd }) => {
    const unpriced = own.filter(
      (call) => call.outcome && !call.denied && call.costUsd === null,
    ).length;
    const partial = own.filter((call) => call.costPartial).length;
    const notes = [
      plural(own.length, "call"),
      rows.length > 1 &&
        costUsd &&
        unpriced < own.length &&
        `${money(usd)}, ${percent(usd / costUsd)} of the cost`,
      unpriced > 0 && `${count(unpriced)} with no price`,
      partial > 0 && `${count(partial)} only partly priced`,
    ];
    return h("div.model-row", null, model, h("span.note", null, notes.filter(Boolean).join(" · ")));
  });
}

/** @param {Usage} usage */
function usageText({ input, output, ...parts }) {
  const extras = Object.entries({
    cached: parts.cacheRead,
    "written to cache": parts.cacheWrite,
    thinking: parts.thinking,
    "audio in": parts.inputAudio,
    "audio out": parts.outputAudio,
    [parts.webSearches === 1 ? "web search" : "web searches"]: parts.webSearches,
  })
    .filter(([, value]) => value)
    .map(([word, value]) => `${count(value ?? 0)} ${word}`);
  return h(
    "span",
    null,
    `${count(input)} in, ${count(output)} out`,
    h("span.note", null, extras.join(", ")),
  );
}

/** @param {Alert} alert */
function alertDetail(alert) {
  return [
    prose(alert.message),
    facts([
      ["State", alert.state === "firing" ? status("alerting") : status("resolved")],
      ["Fired", time(alert.firedAtMs)],
      ["Resolution", alert.resolution],
      ["Acknowledged by", alert.acknowledgedBy],
    ]),
    alert.state === "firing" && h("div.actions", null, alertActions(alert)),
    nextSteps(alert),
    block("Evidence", alert.evidence),
  ];
}

/** @param {Scene} scene @param {number} at */
function openAt({ timeline }, at) {
  const open = timeline.items.filter((item) => isOpenAt(item, at));
  if (!open.length) return h("p.muted", null, "Nothing was open at this moment.");
  return itemLinks(open, (item) => `for ${duration(at - item.start)}`);
}

/** @param {import("./timeline.js").Item[]} items @param {(item: import("./timeline.js").Item) => string} when */
const itemLinks = (items, when) =>
  links(
    items,
    (item) => hrefWith({ item: item.key }),
    (item) => [
      icon(item.shape),
      line(item.label, "who"),
      h("span.when", null, when(item)),
      line(item.detail, "note"),
    ],
  );

/** @template T @param {T[]} items @param {(item: T) => string} href @param {(item: T) => Child} content */
function links(items, href, content) {
  const shown = listsAll ? items : items.slice(0, MAX_LISTED);
  const onclick = () => {
    listsAll = true;
    redraw();
  };
  return [
    h(
      "ul.link-list",
      null,
      shown.map((item) =>
        h("li", null, h("a", { href: href(item), "data-item": true }, content(item))),
      ),
    ),
    shown.length < items.length &&
      h("button.button.small.rest", { type: "button", onclick }, `Show all ${count(items.length)}`),
  ];
}

/** @param {RunDetail} run */
function about(run) {
  /** @param {"source" | "sessionId" | "agent"} field */
  const similar = (field) =>
    h("a.clip", { href: withQuery("history", { [field]: run[field] }) }, marked(run[field] ?? ""));
  return [
    facts([
      copyable("Agent", run.agent, similar("agent")),
      copyable("Run id", run.runId),
      copyable("Session", run.sessionId, similar("sessionId")),
      copyable("Source", run.source, similar("source")),
      ["Models", run.llmCalls > 0 && models(run)],
      [
        run.children.length ? "Its own usage" : "Usage",
        run.usage.input + run.usage.output > 0 && usageText(run.usage),
      ],
      ["No usage from", run.callsWithoutUsage > 0 && plural(run.callsWithoutUsage, "model call")],
      ["Outcome", run.outcome && marked(run.outcome)],
      ["Parent", run.parentId && h("a", { href: runPath(run.parentId) }, "Open the parent run")],
    ]),
    actions(run.commands, run),
    Object.keys(run.labels).length > 0 &&
      part("Labels", facts(Object.entries(run.labels).map(([key, value]) => [key, marked(value)]))),
    subAgents(run.children),
    markdownBlock("Latest answer", latestAnswer(run)),
  ];
}

/** @param {RunSummary[]} children */
function subAgents(children) {
  /** @param {RunSummary} child */
  const content = (child) => [
    statusIcon(child.status),
    line(child.agent, "who"),
    h(
      "span.when",
      null,
      child.totalCostUsd !== null && [runCost(child, true), " · "],
      runTime(child, hub.now()),
    ),
    line(child.prompt, "note"),
  ];
  return (
    children.length > 0 &&
    part(
      "Sub-agents",
      links(children, (child) => runPath(child.id), content),
    )
  );
}
