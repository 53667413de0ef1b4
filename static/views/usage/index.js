// Usage: what runs cost, and how agents, models, sessions, days and labels compare.

import { actionButton } from "../../components/action-button.js";
import { facts, name, pending, table } from "../../components/content.js";
import { fieldValue, options, segments } from "../../components/controls.js";
import { icon } from "../../components/icon.js";
import { attempt } from "../../components/overlay.js";
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import {
  ago,
  compact,
  count,
  cssPercent,
  duration,
  NOTHING,
  percent,
  plural,
} from "../../lib/format.js";
import { withQuery } from "../../lib/page.js";
import { hrefWith, navigate, param, setParams } from "../../lib/router.js";
import { pointedList } from "../../lib/steady.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";
import { countedRuns, filterBar, filteredRoute } from "../history/filters.js";
import { noRuns } from "../history/index.js";
import { costOf, dailyChart, tokensOf } from "./chart.js";
import { comparisonPanel } from "./comparison.js";

const REFRESH_MS = 10_000;
const MAX_GROUPS = 200;
const LABEL = "label:";
/** @type {[string, string][]} */
const GROUPINGS = [
  ["agent", "Agent"],
  ["model", "Model"],
  ["sessionId", "Session"],
  ["day", "Day"],
];

/** @typedef {{by: string, grouped: UsageStats, daily: UsageStats}} Report */

/** The table and the chart load together, so that they agree. @extends {Remote<Report>} */
class Reports extends Remote {
  /** Rows must not change places under the pointer. @param {number} ageMs */
  isDue(ageMs) {
    return super.isDue(ageMs) && !pointedList();
  }

  /** @param {string} path */
  async fetch(path) {
    const [route, text] = path.split("?");
    const query = new URLSearchParams(text);
    const by = query.get("by") ?? "";
    query.set("by", "day");
    query.set("limit", "100000");
    const daily = api(`${route}?${query}`);
    const answers = await Promise.all([by === "day" ? daily : api(path), daily]);
    return { by, grouped: answers[0], daily: answers[1] };
  }
}

/** @returns {import("../../app.js").View} */
export function usageView() {
  const reports = new Reports(REFRESH_MS);
  /** @type {Remote<ExportStatus>} */
  const exporting = new Remote(REFRESH_MS);
  const filters = filterBar();
  const comparison = comparisonPanel();

  function draw() {
    const by = param("by") || "agent";
    const report = reports.read(filteredRoute("api/stats/usage", { by, limit: MAX_GROUPS }));
    const download = h(
      "a.button.csv",
      { href: filteredRoute("api/stats/usage.csv", { by }), download: "usage.csv" },
      icon("download"),
      "CSV",
    );
    const hasRuns = report !== null && report.daily.groups.length > 0;
    return [
      h("h1.unseen", null, "Usage"),
      filters.draw(),
      hasRuns && [totals(report.daily.total), dailyChart(report.daily)],
      h("div.toolbar", { key: "grouping" }, grouping(by, filters.labelNames()), download),
      h(
        "div.panel.usage",
        null,
        hasRuns ? groupTable(report) : report ? noRuns("usage") : pending(reports),
      ),
      report?.grouped.truncated &&
        h(
          "p.nothing",
          null,
          `These are the dearest ${MAX_GROUPS}. The totals and the CSV cover all.`,
        ),
      hasRuns && report.by.startsWith(LABEL) && comparison(report.by, report.grouped.groups),
      exportState(exporting.read("api/otlp-export")),
    ];
  }

  return { draw, escape: () => navigate("usage") };
}

/** @param {string} by @param {string[]} labels */
function grouping(by, labels) {
  const value = by.startsWith(LABEL) ? by : "";
  const keys = new Set([...labels.map((label) => LABEL + label), value].filter(Boolean));
  const choose = (/** @type {string} */ chosen) => setParams({ by: chosen, a: null, b: null });
  const onchange = (/** @type {Event} */ event) => choose(fieldValue(event));
  return [
    segments("Group by", GROUPINGS, by, choose),
    keys.size > 0 &&
      h(
        "select",
        { "aria-label": "Compare by a label", value, onchange },
        options([
          ["", "Compare by a label"],
          ...[...keys].map((key) => [key, `By ${key.slice(LABEL.length)}`]),
        ]),
      ),
  ];
}

/** @param {UsageSums} sums @param {number} tokens @param {string} [bound] */
function tokenFigure({ callsWithoutUsage, llmCalls }, tokens, bound = "≥") {
  if (!callsWithoutUsage) return llmCalls ? compact(tokens) : NOTHING;
  const title = `${plural(callsWithoutUsage, "model call")} reported no usage`;
  return h("span", { title }, tokens ? [h("small.bound", null, bound), compact(tokens)] : "?");
}

/** @param {UsageSums} total */
function totals(total) {
  const { usage, unpricedCalls } = total;
  /** @param {string} href @param {import("../../lib/dom.js").Child} figure */
  const link = (href, figure) => h("a.figure-link", { href }, figure);
  const byModel = hrefWith({ by: "model" });
  return facts(
    [
      ["Cost", link(countedRuns({ sort: "cost" }), costOf(total))],
      ["Model calls", link(byModel, count(total.llmCalls))],
      ["Tokens in", tokenFigure(total, usage.input, "at least ")],
      ["Of those, cached", usage.cacheRead > 0 && percent(usage.cacheRead / usage.input)],
      ["Tokens out", tokenFigure(total, usage.output, "at least ")],
      ["Audio tokens in", usage.inputAudio && compact(usage.inputAudio)],
      ["Audio tokens out", usage.outputAudio && compact(usage.outputAudio)],
      ["Web searches", usage.webSearches && count(usage.webSearches)],
      ["Calls with no price", unpricedCalls > 0 && link(byModel, count(unpricedCalls))],
    ],
    "figures usage-totals",
  );
}

/** @param {Report} report */
function groupTable({ by, grouped: { groups, total } }) {
  const label = by.startsWith(LABEL) ? by.slice(LABEL.length) : null;
  const heading = label ?? GROUPINGS.find(([key]) => key === by)?.[1] ?? by;
  /** @param {UsageGroup} group @param {Record<string, string>} [more] */
  const runsOf = ({ key }, more) => {
    const own = label === null ? { [by]: key } : { label: `${label}:${key}` };
    return countedRuns({ ...(key === null ? { without: by } : own), ...more });
  };
  /** @param {UsageGroup} group */
  const title = (group) => {
    const isSession = by === "sessionId" && group.key !== null;
    const href = isSession ? withQuery("session", { id: group.key }) : runsOf(group);
    const text =
      group.key === null
        ? name(`No ${label ?? heading.toLowerCase()}`, "muted")
        : name(group.key || '""');
    return [h("a.row-link", { href, "data-item": true }, text), otherRuns(group)];
  };
  /** What the columns leave out. It goes under the name, which no screen hides. @param {UsageGroup} group */
  const otherRuns = (group) => {
    const href = runsOf(group, { status: "interrupted" });
    const interrupted =
      group.interrupted > 0 &&
      h("a.toned", { href, "data-tone": "warn" }, `${count(group.interrupted)} interrupted`);
    const subRuns = group.subRuns > 0 && h("span", null, plural(group.subRuns, "sub-agent run"));
    return (interrupted || subRuns) && h("span.note.other-runs", null, interrupted, subRuns);
  };
  /** @param {UsageGroup} group */
  const share = (group) => {
    const part = total.costUsd
      ? (group.costUsd ?? 0) / total.costUsd
      : tokensOf(group) / (tokensOf(total) || 1);
    const bar = h("span", { "data-tone": "quiet", style: { width: cssPercent(part) } });
    return h(
      "div.share",
      { title: `${percent(part)} of the ${total.costUsd ? "known cost" : "tokens"}` },
      bar,
    );
  };
  /** @param {UsageGroup} group */
  const failures = (group) =>
    group.failed
      ? h(
          "a.failures",
          {
            href: runsOf(group, { status: "failed" }),
            title: `${count(group.failed)} of ${plural(group.ended, "ended run")}`,
          },
          percent(group.failed / group.ended),
        )
      : percent(group.ended > group.interrupted ? 0 : null);
  /** @param {UsageGroup} group @param {string} sort @param {import("../../lib/dom.js").Child} figure */
  const sorted = (group, sort, figure) => h("a", { href: runsOf(group, { sort }) }, figure);
  /** @type {import("../../components/content.js").Column<UsageGroup>[]} */
  const columns = [
    [heading, title],
    ["Share", share, "bars-column extra"],
    ["Cost", (group) => sorted(group, "cost", costOf(group)), "number cost-column"],
    [
      "Per run",
      (group) => costOf({ ...group, costUsd: group.costUsd && group.costUsd / group.runs }, true),
      "number cost-a-run minor",
    ],
    ["Runs", (group) => h("a", { href: runsOf(group) }, count(group.runs)), "number narrow"],
    ["Failed", failures, "number narrow"],
    ["Median", (group) => sorted(group, "duration", duration(group.p50Ms)), "number minor"],
    ["p95", (group) => sorted(group, "duration", duration(group.p95Ms)), "number minor"],
    ["Model calls", (group) => count(group.llmCalls), "number wide extra"],
    ["Tokens", (group) => tokenFigure(group, tokensOf(group)), "number minor"],
  ];
  const rows =
    by === "day" ? groups.toSorted((a, b) => (b.key ?? "").localeCompare(a.key ?? "")) : groups;
  return table("Usage", columns, rows, (group) => ({ key: JSON.stringify(group.key) }));
}

/** @param {Maybe<ExportStatus>} status */
function exportState(status) {
  if (!status || status.state === "off") return null;
  const { collector, error, behind, exportedRuns, rejectedSpans, lastExportAtMs } = status;
  const sentences = [
    error
      ? `Runs are not reaching ${collector}: ${error}. Retrying.`
      : `Runs go on to ${collector}.`,
    `${plural(exportedRuns, "run")} sent${lastExportAtMs ? `, the latest ${ago(lastExportAtMs, hub.now())}` : ""}.`,
    behind > 0 && `${count(behind)} waiting.`,
    rejectedSpans > 0 && `It has refused ${plural(rejectedSpans, "span")}.`,
    status.givenUpRuns > 0 &&
      `It may lack ${plural(status.givenUpRuns, "run")}, whole or in part: ${status.givenUpReason}.`,
  ];
  const resend = () => attempt(api("api/otlp-export/resend", "POST"), "Sending them again");
  const isOk = status.state === "ok";
  return h(
    "p.notice.export-state",
    { "data-tone": isOk ? "quiet" : "warn" },
    icon(isOk ? "info" : "warning"),
    sentences.filter(Boolean).join(" "),
    status.givenUpRuns > 0 && actionButton("otlp-export", "Send again", resend),
  );
}
