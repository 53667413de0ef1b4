// The panel beside the waterfall: the selected step, the scrubbed moment, or the run itself.

import { alertActions } from "../../components/alert-actions.js";
import { block, copyButton, facts, line, name, prose, time } from "../../components/content.js";
import { decisionDetail } from "../../components/decision.js";
import { icon } from "../../components/icon.js";
import { runTime } from "../../components/run-time.js";
import { part, sidePanel } from "../../components/side-panel.js";
import { status, statusIcon } from "../../components/status.js";
import { toolMeter } from "../../components/tool-meter.js";
import { h } from "../../lib/dom.js";
import { count, duration, money, offset } from "../../lib/format.js";
import { runPath, withQuery } from "../../lib/page.js";
import { hrefWith } from "../../lib/router.js";
import { readArgs } from "../../lib/tool-args.js";
import { hub } from "../../store/hub.js";
import { isOpenAt } from "./timeline.js";

/** @typedef {import("./index.js").Scene} Scene @typedef {import("../../lib/dom.js").Child} Child */

const MOST_LISTED = 50;

/** @param {Scene} scene */
export function inspector(scene) {
  const { selected, at } = scene;
  if (selected) {
    const title = [icon(selected.shape), name(selected.label)];
    return sidePanel(selected.key, title, "item", itemDetail(selected, scene));
  }
  if (at !== null) return sidePanel("moment", `Open at ${offset(at)}`, "at", openAt(scene, at));
  return sidePanel("run", "About this run", null, about(scene.run));
}

/** @param {string} label @param {Maybe<string>} text @param {Child} [shown] @returns {[string, Child]} */
const copyable = (label, text, shown) => [
  label,
  text ? h("span.copyable", null, shown ?? name(text), copyButton(label, text)) : null,
];

/** @param {import("./timeline.js").Item} item @param {Scene} scene */
function itemDetail({ span, decision, alert, state, start }, { run, live }) {
  if (decision) return decisionDetail(decision);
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
        block("Prompt", span.userPrompt, "text"),
        block("Answer", span.finalContent, "text"),
      ];
    case "wait":
      return [
        withTiming(copyable("Tool call", span.toolCallId)),
        block("Reason", span.reason, "text"),
      ];
    case "tool": {
      const open = live?.tools.find(({ n }) => n === span.n);
      return [
        withTiming(
          ["So far", open && toolMeter(open, hub.now())],
          ["Slow after", span.thresholdMs === null ? null : duration(span.thresholdMs)],
          copyable("Call id", span.toolCallId),
        ),
        block("Error", span.error, "error"),
        subAgents(run.children.filter((child) => child.parentToolCallId === span.toolCallId)),
        block("Progress", open?.progress ?? span.progress, "text"),
        readArgs(span.args)?.parts.map(([label, text]) => block(label, text)),
        block("Arguments", span.args),
        block("Result", span.result),
      ];
    }
    case "llm": {
      const open = live?.llm.find(({ n }) => n === span.n);
      return [
        withTiming(
          copyable("First token", span.firstTokenMs === null ? null : duration(span.firstTokenMs)),
          ["Provider", span.provider],
          ["Stop reason", span.stopReason],
          copyable(
            "Usage",
            span.usage && JSON.stringify(span.usage),
            span.usage && usageText(span.usage),
          ),
          copyable("Cost", span.costUsd?.toString() ?? null, money(span.costUsd)),
        ),
        block("Error", span.error, "error"),
        block("Thinking", open?.thinking ?? span.thinking, "text"),
        block("Text", open?.partial ?? span.content, "text"),
      ];
    }
  }
}

/** @param {Usage} usage */
function usageText({ input, output, cacheRead, cacheWrite, thinking }) {
  const extras = Object.entries({ cached: cacheRead, "written to cache": cacheWrite, thinking })
    .filter(([, value]) => value)
    .map(([word, value]) => `${count(value)} ${word}`);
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
    ]),
    alert.state === "firing" && h("div.actions", null, alertActions(alert)),
    block("Evidence", alert.evidence),
  ];
}

/** @param {Scene} scene @param {number} at */
function openAt({ timeline }, at) {
  const open = timeline.items.filter((item) => isOpenAt(item, at));
  if (!open.length) return h("p.muted", null, "Nothing was open at this moment.");
  return links(
    open,
    (item) => hrefWith({ item: item.key }),
    (item) => [
      icon(item.shape),
      line(item.label, "who"),
      h("span.when", null, `for ${duration(at - item.start)}`),
      line(item.detail, "note"),
    ],
  );
}

/** @template T @param {T[]} items @param {(item: T) => string} href @param {(item: T) => Child} content */
function links(items, href, content) {
  const rest = items.length - MOST_LISTED;
  return h(
    "ul.link-list",
    null,
    items
      .slice(0, MOST_LISTED)
      .map((item) => h("li", null, h("a", { href: href(item) }, content(item)))),
    rest > 0 && h("li.muted", null, `and ${count(rest)} more`),
  );
}

/** @param {RunDetail} run */
function about(run) {
  /** @param {"source" | "sessionId" | "agent"} field */
  const similar = (field) =>
    h("a.clip", { href: withQuery("history", { [field]: run[field] }) }, run[field]);
  return [
    facts([
      copyable("Agent", run.agent, similar("agent")),
      copyable("Run id", run.runId),
      copyable("Session", run.sessionId, similar("sessionId")),
      copyable("Source", run.source, similar("source")),
      ["Model", run.model],
      ["Usage", usageText(run.usage)],
      ["Outcome", run.outcome],
      ["Parent", run.parentId && h("a", { href: runPath(run.parentId) }, "Open the parent run")],
    ]),
    Object.keys(run.labels).length > 0 && part("Labels", facts(Object.entries(run.labels))),
    subAgents(run.children),
    block("Latest answer", run.output, "text"),
  ];
}

/** @param {RunSummary[]} children */
function subAgents(children) {
  /** @param {RunSummary} child */
  const content = (child) => [
    statusIcon(child.status),
    line(child.agent, "who"),
    h("span.when", null, runTime(child, hub.now())),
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
