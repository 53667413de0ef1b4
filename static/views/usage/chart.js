// Cost by day, or tokens if nothing has a price. Each bar leads to its runs.

import { runCost } from "../../components/runs/figures.js";
import { h } from "../../lib/dom.js";
import { compact, cssPercent, dayAlone, money, plural } from "../../lib/format.js";
import { countedRuns, dateOf, midnight, startOf, timeZone } from "../history/filters.js";

const MIN_DAYS = 7;
const MAX_DAYS = 92;
const SCALE_MARKS = 7;

/** @param {UsageSums} sums */
export const tokensOf = ({ usage }) => usage.input + usage.output;

/** @param {UsageSums} sums @param {boolean} [short] */
export const costOf = ({ costUsd, unpricedCalls }, short) =>
  runCost({ totalCostUsd: costUsd, unpricedCalls }, short);

/** @param {UsageStats} byDay */
export function dailyChart({ groups, total }) {
  const byDate = new Map(groups.map((group) => [group.key ?? "", group]));
  const [first, last] = [0, -1].map((end) => startOf([...byDate.keys()].sort().at(end) ?? ""));
  /** @type {number[]} */
  const days = [];
  for (let day = last; days.length < MAX_DAYS && (day >= first || days.length < MIN_DAYS); ) {
    days.unshift(day);
    day = midnight(day, -1);
  }
  /** @param {UsageSums} sums */
  const size = (sums) => (total.costUsd ? (sums.costUsd ?? 0) : tokensOf(sums));
  const top = Math.max(0, ...days.flatMap((day) => byDate.get(dateOf(day)) ?? []).map(size));
  const step = Math.ceil(days.length / SCALE_MARKS);

  /** @param {number} day */
  function bar(day) {
    const group = byDate.get(dateOf(day));
    if (!group) return h("div.column", { key: day });
    const amount = total.costUsd ? money(group.costUsd) : `${compact(tokensOf(group))} tokens`;
    const isBound = total.costUsd ? group.unpricedCalls : group.callsWithoutUsage;
    const said = isBound ? (size(group) ? `at least ${amount}` : "unknown") : amount;
    const label = `${dayAlone.format(day)}: ${said}, ${plural(group.runs, "run")}`;
    const href = countedRuns({ day: group.key, sort: "cost" });
    return h(
      "a.column",
      { key: day, href, title: label, "aria-label": label },
      h("span", { "data-tone": "quiet", style: { height: cssPercent(size(group) / (top || 1)) } }),
    );
  }

  return h(
    "figure.panel.chart.daily",
    null,
    h(
      "figcaption",
      null,
      h("strong", null, total.costUsd ? "Cost by day" : "Tokens by day"),
      h("span.muted", null, `up to ${total.costUsd ? money(top) : compact(top)}`),
      days[0] > first &&
        h("span.muted", null, `The last ${MAX_DAYS} days; the table by day has all`),
      h("span.hint", null, `Days in ${timeZone}`),
    ),
    h("div.columns", null, days.map(bar)),
    h(
      "div.scale",
      { "aria-hidden": "true" },
      days.map((day, i) =>
        h("span", null, (days.length - 1 - i) % step === 0 && dayAlone.format(day)),
      ),
    ),
  );
}
