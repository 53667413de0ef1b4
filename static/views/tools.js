// Tools: how often each runs, how well, how fast, and when it counts as slow.

import { actionButton } from "../components/action-button.js";
import { openRuleForTool } from "../components/alerts/thresholds.js";
import { empty, facts, name, pending, prose, table } from "../components/content.js";
import { blockButton } from "../components/control/block-form.js";
import { filterMenu, moreButton, searchBox, segments } from "../components/controls.js";
import { icon } from "../components/icon.js";
import { executionList } from "../components/runs/executions.js";
import { part, sidePanel } from "../components/side-panel.js";
import { h } from "../lib/dom.js";
import { count, cssPercent, duration, NOTHING, percent, plural, sum } from "../lib/format.js";
import { withQuery } from "../lib/page.js";
import { hrefWith, param, setParams } from "../lib/router.js";
import { holdOf, SteadyOrder } from "../lib/steady.js";
import { Pages, Remote } from "../store/remote.js";

/** @typedef {ToolStat & {key: string, thresholds: Threshold[], interrupted?: InterruptedCalls}} Tool */

const MOST_ROWS = 200;
const MOST_THRESHOLDS = 20;
const POOR_SUCCESS = 0.9;

/** @type {Map<string, [text: string, rank: (tool: Tool) => number]>} */
const ORDERS = new Map([
  ["", ["Most used", (tool) => -allCalls(tool)]],
  ["slow", ["Slowest", (tool) => -(tool.p95Ms ?? tool.interrupted?.longestMs ?? 0)]],
  [
    "failing",
    [
      "Least successful",
      (tool) => 1 - (failures(tool) + (tool.interrupted?.count ?? 0)) / allCalls(tool),
    ],
  ],
]);
/** The hub's filter for each choice of calls. @type {Map<string, Record<string, string>>} */
const CALLS = new Map([
  ["", {}],
  ["failed", /** @type {Record<string, string>} */ ({ success: "false" })],
  ["interrupted", { interrupted: "true" }],
]);
const NO_CALLS = {
  count: 0,
  successRate: null,
  averageDurationMs: null,
  p50Ms: null,
  p95Ms: null,
  histogram: [],
};

/** @param {ToolStat} tool */
const failures = (tool) => Math.round(tool.count * (1 - (tool.successRate ?? 1)));

/** @param {Tool} tool */
const allCalls = (tool) => tool.count + (tool.interrupted?.count ?? 0);

/** @returns {import("../app.js").View} */
export function toolsView() {
  /** @type {Remote<ToolStats>} */
  const stats = new Remote(5000);
  /** @type {Remote<{thresholds: Threshold[]}>} */
  const thresholds = new Remote(5000);
  /** @type {Pages<Execution>} */
  const recent = new Pages("executions", 5000);
  /** @type {SteadyOrder<Tool>} */
  const order = new SteadyOrder();

  function draw() {
    const all = stats.read("api/stats/tools");
    const byTool = Map.groupBy(
      thresholds.read("api/thresholds")?.thresholds ?? [],
      (one) => one.toolName,
    );
    if (!all) return pending(stats);
    const cutShort = all.interrupted ?? [];
    const interrupted = new Map(cutShort.map((calls) => [calls.name, calls]));
    const finishing = new Set(all.tools.map((tool) => tool.name));
    const never = cutShort.filter(({ name }) => !finishing.has(name));
    if (!all.tools.length && !never.length)
      return h("div.panel", null, empty("tool", "No tool has finished a call yet"));
    const tools = [...all.tools, ...never.map(({ name }) => ({ name, ...NO_CALLS }))].map(
      (tool) => ({
        ...tool,
        interrupted: interrupted.get(tool.name),
        key: tool.name,
        thresholds: byTool.get(tool.name) ?? [],
      }),
    );
    const rank = ORDERS.get(param("sort"))?.[1] ?? (() => 0);
    const found = tools
      .filter((tool) => tool.name.toLowerCase().includes(param("q").trim().toLowerCase()))
      // In any order, a tool that has never finished a call needs looking at first.
      .sort((a, b) => Math.sign(a.count) - Math.sign(b.count) || rank(a) - rank(b));
    const shown = order.arrange(found.slice(0, MOST_ROWS), holdOf("Tools"));
    const chosen = tools.find((tool) => tool.name === param("tool")) ?? shown.at(0);
    return [
      h("h1.unseen", null, "Tools"),
      h(
        "div.toolbar",
        null,
        searchBox("Filter tools"),
        filterMenu(
          "sort",
          "Order",
          [...ORDERS].map(([key, [text]]) => [key, text]),
        ),
        h(
          "span.hint",
          null,
          `${plural(sum(tools.map(allCalls)), "call")} of ${plural(tools.length, "tool")}`,
          found.length > MOST_ROWS && `; the first ${MOST_ROWS} are listed`,
        ),
      ),
      h(
        "div.split",
        null,
        h(
          "div.panel",
          null,
          shown.length
            ? table("Tools", columns(tools), shown, (tool) => ({
                key: tool.key,
                class: tool.key === chosen?.key && "chosen",
              }))
            : empty("search", "No tool matches"),
        ),
        chosen && detail(chosen, recent),
      ),
    ];
  }

  return { draw, escape: () => setParams({ tool: null, calls: null }) };
}

/** @param {Tool[]} tools @returns {import("../components/content.js").Column<Tool>[]} */
function columns(tools) {
  // One scale for every row, so that a slower tool lies further right.
  const scale = bucketEdges(tools);
  return [
    [
      "Tool",
      (tool) =>
        h(
          "a.row-link.mono",
          { href: hrefWith({ tool: tool.name, calls: null }), "data-item": true },
          name(tool.name),
        ),
    ],
    ["Calls", (tool) => count(allCalls(tool)), "number"],
    ["Failed", (tool) => troubleLink(tool, "failed"), "number minor"],
    ["Interrupted", (tool) => troubleLink(tool, "interrupted"), "number wide minor"],
    ["Success", successRate, "number"],
    [
      scale.length ? `${duration(scale[0] / 2)} to ${duration(scale.at(-1) ?? null)}` : "Duration",
      (tool) => durationBars(tool, scale),
      "bars-column minor",
    ],
    ["Median", (tool) => duration(tool.p50Ms), "number extra"],
    ["95th", (tool) => duration(tool.p95Ms), "number"],
    ["Slow after", thresholdRange, "threshold-column end minor"],
  ];
}

/** Each bucket is twice the last. @param {ToolStat[]} tools */
function bucketEdges(tools) {
  const used = tools.flatMap((tool) =>
    tool.histogram.filter((bucket) => bucket.count).map((bucket) => bucket.belowMs),
  );
  const edges = [];
  const last = used.reduce((a, b) => Math.max(a, b), 0);
  for (let edge = used.reduce((a, b) => Math.min(a, b), Infinity); edge <= last; edge *= 2)
    edges.push(edge);
  return edges;
}

/** @param {ToolStat} tool @param {number[]} edges */
function durationBars({ histogram }, edges) {
  const counts = new Map(histogram.map((bucket) => [bucket.belowMs, bucket.count]));
  const top = Math.max(...counts.values());
  return h(
    "div.columns",
    { role: "img", "aria-label": "Calls by duration" },
    edges.map((edge) => {
      const calls = counts.get(edge) ?? 0;
      return h(
        "div.column",
        { title: `${plural(calls, "call")} under ${duration(edge)}` },
        calls > 0 &&
          h("span", { "data-tone": "quiet", style: { height: cssPercent(calls / top) } }),
      );
    }),
  );
}

/** @param {Tool} tool @param {"failed" | "interrupted"} calls */
function troubleLink(tool, calls) {
  const many = calls === "failed" ? failures(tool) : (tool.interrupted?.count ?? 0);
  if (!many) return h("span.muted", null, NOTHING);
  const label = `${count(many)} ${calls}`;
  const tone = calls === "failed" ? "bad" : "warn";
  return h(
    "a.figure-link",
    { href: hrefWith({ tool: tool.name, calls }), "data-tone": tone, "aria-label": label },
    count(many),
  );
}

/** Of all calls: one that hung until its run ended did not succeed. @param {Tool} tool */
function successRate(tool) {
  const rate = (tool.count - failures(tool)) / allCalls(tool);
  return h(
    "span",
    rate < POOR_SUCCESS ? { class: "toned", "data-tone": "bad" } : null,
    percent(rate),
  );
}

/** @param {Tool} tool */
const highestThreshold = ({ thresholds }) =>
  Math.max(0, ...thresholds.map(({ thresholdMs }) => thresholdMs ?? 0)) || null;

/** @param {Tool} tool */
function thresholdRange({ thresholds }) {
  const values = thresholds.flatMap(({ thresholdMs }) => thresholdMs ?? []).sort((a, b) => a - b);
  const ends = new Set([...values.slice(0, 1), ...values.slice(-1)].map(duration));
  return [...ends].join(" – ") || NOTHING;
}

/** @param {Tool} tool @param {Pages<Execution>} pages */
function callList(tool, pages) {
  const shown = CALLS.has(param("calls")) ? param("calls") : tool.count ? "" : "interrupted";
  const path = withQuery("api/tool-executions", {
    toolName: tool.name,
    ...CALLS.get(shown),
    limit: 10,
  });
  const calls = pages.read(path);
  return [
    segments(
      "Calls",
      [
        ["", "Latest"],
        ["failed", `Failed ${count(failures(tool))}`],
        ["interrupted", `Interrupted ${count(tool.interrupted?.count ?? 0)}`],
      ],
      shown,
      (calls) => setParams({ tool: tool.name, calls }),
    ),
    !calls || pages.path !== path
      ? pending(pages)
      : calls.length
        ? [
            executionList(
              calls,
              (call) => call.agent ?? call.toolName,
              shown === "interrupted" ? shown : undefined,
            ),
            moreButton(pages),
          ]
        : h("p.muted", null, "There are none."),
  ];
}

/** @param {Tool} tool @param {Pages<Execution>} pages */
function detail(tool, pages) {
  const edges = bucketEdges([tool]);
  const every = [edges[0] / 2, ...edges];
  const scale = every.length > 7 ? [every[0], every[every.length - 1]] : every;
  const rest = tool.thresholds.length - MOST_THRESHOLDS;
  /** @param {Threshold} threshold */
  const explained = ({ agent, thresholdMs, reason }) =>
    h(
      "li",
      { key: agent },
      h(
        "div.pair",
        null,
        name(agent, "who"),
        h("strong", null, thresholdMs === null ? "Never" : duration(thresholdMs)),
      ),
      prose(reason, "note"),
    );
  return sidePanel(tool.name, name(tool.name), param("tool") ? "tool" : null, [
    facts(
      [
        ["Calls", count(allCalls(tool))],
        ["Success", successRate(tool)],
        ["Median", duration(tool.p50Ms)],
        ["95th", duration(tool.p95Ms)],
      ],
      "figures",
    ),
    h("div.actions", null, blockButton("Block this tool", { toolName: tool.name })),
    tool.interrupted &&
      h(
        "p.caution",
        { "data-tone": "warn" },
        icon("warning"),
        `${count(tool.interrupted.count)} of ${plural(allCalls(tool), "call")} never finished, the longest after ${duration(tool.interrupted.longestMs)}. The durations here leave those out.`,
      ),
    tool.count > 0 &&
      !param("calls") &&
      part(
        "Duration",
        h(
          "div.tall",
          null,
          durationBars(tool, edges),
          h(
            "div.scale",
            null,
            scale.map((ms) => h("span", null, duration(ms))),
          ),
        ),
      ),
    !param("calls") &&
      part("Slow after", [
        h(
          "ul.reasons",
          null,
          tool.thresholds.slice(0, MOST_THRESHOLDS).map(explained),
          rest > 0 && h("li.muted", null, `and ${count(rest)} more`),
        ),
        actionButton(null, "Set threshold", () =>
          openRuleForTool(tool.name, highestThreshold(tool)),
        ),
      ]),
    callList(tool, pages),
  ]);
}
