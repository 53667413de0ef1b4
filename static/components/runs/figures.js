// A run's figures, over its sub-agents too. One that leaves calls out says "at least", and one
// that is not known never shows as zero.

import { h } from "../../lib/dom.js";
import { compact, money, NOTHING, plural, sum } from "../../lib/format.js";

/** @param {string} value @param {string} why @param {boolean} short */
const atLeast = (value, why, short) =>
  h(
    "span",
    { title: `At least ${value}: ${why}` },
    short ? `≥${value}` : [h("small.bound", null, "at least "), value],
  );

/** @param {string} why @param {boolean} short */
const unknown = (why, short) => h("span.muted", { title: why }, short ? "?" : "Unknown");

/** @param {Pick<RunSummary, "totalCostUsd" | "unpricedCalls">} run @param {boolean} [short] for a narrow column */
export function runCost({ totalCostUsd: usd, unpricedCalls }, short = false) {
  if (!unpricedCalls) return money(usd);
  const why = `${plural(unpricedCalls, "model call")} had no price`;
  return usd ? atLeast(money(usd), why, short) : unknown(why, short);
}

/** With the tokens of open calls. @param {RunSummary & {llm?: LiveLlm[]}} run */
export const tokenCount = ({ totalUsage, llm = [] }) =>
  totalUsage.input + totalUsage.output + sum(llm.map((call) => call.tokens));

/** @param {RunSummary & {llm?: LiveLlm[]}} run @param {boolean} [short] for a narrow column */
export function runTokens(run, short = false) {
  const tokens = tokenCount(run);
  if (!run.callsWithoutUsage) return tokens ? compact(tokens) : NOTHING;
  const why = `${plural(run.callsWithoutUsage, "model call")} reported no usage`;
  return tokens ? atLeast(compact(tokens), why, short) : unknown(why, short);
}

/** The error that ended a run counts, even if no call reported it. @param {RunSummary} run */
export const runErrors = (run) => Math.max(run.errors, Number(run.status === "failed"));
