// Two groups side by side, for each top-level run, with what the difference can be trusted for.

import { name, pending, sectionHead, table } from "../../components/content.js";
import { fieldValue, options } from "../../components/controls.js";
import { runCost } from "../../components/runs/figures.js";
import { h } from "../../lib/dom.js";
import { count, duration, money, NOTHING, percent } from "../../lib/format.js";
import { param, setParams } from "../../lib/router.js";
import { Remote } from "../../store/remote.js";
import { filteredRoute } from "../history/filters.js";

/** @typedef {import("../../lib/dom.js").Child} Child */

const REFRESH_MS = 10_000;
const inVersionOrder = new Intl.Collator("en", { numeric: true }).compare;

/** @type {Record<Measure["name"], [title: string, shown: (value: Maybe<number>) => string]>} */
const MEASURES = {
  costUsd: ["Cost", money],
  durationMs: ["Duration", duration],
  failed: ["Failed", percent],
  interrupted: ["Interrupted", percent],
  toolCalls: ["Tool calls", (mean) => mean?.toFixed(1) ?? NOTHING],
};

export function comparisonPanel() {
  /** @type {Remote<Comparison>} */
  const remote = new Remote(REFRESH_MS);

  /** @param {string} by a label's grouping @param {UsageGroup[]} groups */
  return (by, groups) => {
    const keys = groups.toSorted((x, y) => y.runs - x.runs).flatMap(({ key }) => key || []);
    const busiest = keys.slice(0, 2).sort(inVersionOrder);
    const [a, b] = [param("a") || busiest[0], param("b") || busiest[1]];
    if (!a || !b) return null;
    const choices = [...new Set([...keys, a, b])].sort(inVersionOrder).map((key) => [key, key]);
    /** Both go in the address, or the other could change by itself. @param {"a" | "b"} side @param {string} label */
    const menu = (side, label) =>
      h(
        "select",
        {
          "aria-label": label,
          value: { a, b }[side],
          onchange: (/** @type {Event} */ event) => setParams({ a, b, [side]: fieldValue(event) }),
        },
        options(choices),
      );
    const found = remote.read(filteredRoute("api/stats/compare", { by, a, b }));
    return h(
      "section.comparison",
      { key: "comparison", "aria-label": "Comparison" },
      sectionHead("Compare", menu("a", "First value"), "with", menu("b", "Second value")),
      h("div.panel", null, found ? sideBySide(found) : pending(remote)),
      h(
        "p.note",
        null,
        "Means for each top-level run that has ended, with its sub-agents. Each range is a 99% confidence interval for the second less the first.",
      ),
    );
  };
}

/** @param {Comparison} comparison */
function sideBySide({ a, b, measures }) {
  /** @param {Side} side */
  const runs = (side) => [
    count(side.runs),
    side.unended > 0 && h("span.note", null, `${count(side.unended)} not ended`),
  ];
  /** @param {Measure} measure @param {Maybe<number>} value @param {Side} side */
  const figure = (measure, value, { unpricedCalls }) =>
    measure.name === "costUsd"
      ? runCost({ totalCostUsd: value, unpricedCalls }, true)
      : MEASURES[measure.name][1](value);
  /** @type {[title: string, a: Child, b: Child, difference: Child][]} */
  const rows = [["Runs", runs(a), runs(b), null]];
  for (const each of measures) {
    const [title] = MEASURES[each.name];
    rows.push([title, figure(each, each.a, a), figure(each, each.b, b), difference(each)]);
  }
  return table(
    "Side by side",
    [
      ["Per run", (row) => row[0], "measure-column"],
      [name(a.key), (row) => row[1], "side-column"],
      [name(b.key), (row) => row[2], "side-column"],
      ["Difference", (row) => row[3], "verdict-column"],
    ],
    rows,
    ([title]) => ({ key: title }),
  );
}

/** @param {Measure} measure */
function difference({ name: measure, verdict, low, high, minRuns }) {
  if (verdict === "too_few")
    return [h("span", null, "Too few runs to tell"), h("span.note", null, `Each needs ${minRuns}`)];
  if (verdict === "unknown")
    return [h("span", null, "Unknown"), h("span.note", null, "Prices are missing")];
  const [, shown] = MEASURES[measure];
  const range =
    low == null || high == null
      ? `By at least ${shown(Math.abs(low ?? high ?? 0))}`
      : [low, high].map((end) => `${end < 0 ? "−" : "+"}${shown(Math.abs(end))}`).join(" to ");
  const isHigher = verdict === "higher";
  // More tool calls are neither good nor bad.
  const tone = measure === "toolCalls" ? null : isHigher ? "bad" : "good";
  return [
    verdict === "unclear"
      ? h("span", null, "No clear difference")
      : h("strong", { class: tone && "toned", "data-tone": tone }, isHigher ? "Higher" : "Lower"),
    h("span.note", null, range),
  ];
}
