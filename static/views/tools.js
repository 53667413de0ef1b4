// Tools: how often each runs, how well, how fast, and when it counts as slow.

import { empty, facts, name, pending, prose, table } from "../components/content.js";
import { filterMenu, searchBox } from "../components/controls.js";
import { executionList } from "../components/executions.js";
import { part, sidePanel } from "../components/side-panel.js";
import { h } from "../lib/dom.js";
import { count, cssPercent, duration, NOTHING, percent, plural } from "../lib/format.js";
import { withQuery } from "../lib/page.js";
import { hrefWith, param, setParams } from "../lib/router.js";
import { holdOf, SteadyOrder } from "../lib/steady.js";
import { Pages, Remote } from "../store/remote.js";

/** @typedef {ToolStat & {key: string, thresholds: Threshold[]}} Tool */

const MOST_ROWS = 200;
const MOST_THRESHOLDS = 20;
const POOR_SUCCESS = 0.9;

/** @type {Map<string, [text: string, rank: (tool: Tool) => number]>} */
const ORDERS = new Map([
  ["", ["Most used", (tool) => -tool.count]],
  ["slow", ["Slowest", (tool) => -(tool.p95Ms ?? 0)]],
  ["failing", ["Least successful", (tool) => tool.successRate ?? 1]],
]);

/** @returns {import("../app.js").View} */
export function toolsView() {
  /** @type {Remote<{tools: ToolStat[], totalExecutions: number}>} */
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
    if (!all.tools.length)
      return h("div.panel", null, empty("tool", "No tool has finished a call yet"));
    const tools = all.tools.map((tool) => ({
      ...tool,
      key: tool.name,
      thresholds: byTool.get(tool.name) ?? [],
    }));
    const rank = ORDERS.get(param("sort"))?.[1] ?? (() => 0);
    const found = tools
      .filter((tool) => tool.name.toLowerCase().includes(param("q").trim().toLowerCase()))
      .sort((a, b) => rank(a) - rank(b));
    const shown = order.arrange(found.slice(0, MOST_ROWS), holdOf("Tools"));
    const chosen = tools.find((tool) => tool.name === param("tool")) ?? shown.at(0);
    const calls =
      chosen && recent.read(withQuery("api/tool-executions", { toolName: chosen.name, limit: 6 }));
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
          `${plural(all.totalExecutions, "call")} of ${plural(tools.length, "tool")}`,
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
        chosen && detail(chosen, calls?.filter((call) => call.toolName === chosen.name) ?? []),
      ),
    ];
  }

  return { draw, escape: () => setParams({ tool: null }) };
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
          { href: hrefWith({ tool: tool.name }), "data-item": true },
          name(tool.name),
        ),
    ],
    ["Calls", (tool) => count(tool.count), "number"],
    ["Success", successRate, "number"],
    [
      `Duration, ${duration(scale[0] / 2)} to ${duration(scale.at(-1) ?? null)}`,
      (tool) => durationBars(tool, scale),
      "bars-column minor",
    ],
    ["Median", (tool) => duration(tool.p50Ms), "number minor"],
    ["95th", (tool) => duration(tool.p95Ms), "number"],
    ["Slow after", thresholdRange, "short-column end minor"],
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

/** @param {ToolStat} tool */
function successRate({ successRate: rate }) {
  return h(
    "span",
    (rate ?? 1) < POOR_SUCCESS ? { class: "toned", "data-tone": "bad" } : null,
    percent(rate),
  );
}

/** @param {Tool} tool */
function thresholdRange({ thresholds }) {
  const values = thresholds.flatMap(({ thresholdMs }) => thresholdMs ?? []).sort((a, b) => a - b);
  const ends = new Set([...values.slice(0, 1), ...values.slice(-1)].map(duration));
  return [...ends].join(" – ") || NOTHING;
}

/** @param {Tool} tool @param {Execution[]} calls */
function detail(tool, calls) {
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
        ["Calls", count(tool.count)],
        ["Success", successRate(tool)],
        ["Median", duration(tool.p50Ms)],
        ["95th", duration(tool.p95Ms)],
      ],
      "figures",
    ),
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
    tool.thresholds.length > 0 &&
      part(
        "Slow after",
        h(
          "ul.reasons",
          null,
          tool.thresholds.slice(0, MOST_THRESHOLDS).map(explained),
          rest > 0 && h("li.muted", null, `and ${count(rest)} more`),
        ),
      ),
    calls.length > 0 &&
      part(
        "Latest calls",
        executionList(calls, (call) => call.agent ?? call.toolName),
      ),
  ]);
}
