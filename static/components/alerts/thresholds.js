// Opens the rule form from an alert or a tool, filled in so that one more press sets a threshold.

import { api } from "../../lib/api.js";
import { HOUR, MINUTE, SECOND } from "../../lib/format.js";
import { toast } from "../overlay.js";
import { opening, openRuleForm, withDashes } from "./rule-form.js";

/** @typedef {import("./rule-form.js").Table} Table */
/** @typedef {[key: string, value: unknown]} Setting */

const SCOPE_KEYS = ["kind", "agent", "tool", "model"];
/** By the key of a budget's evidence. */
const BUDGETS = Object.entries({
  costUsd: "cost-usd",
  tokens: "tokens",
  calls: "calls",
  llmCalls: "llm-calls",
  toolCalls: "tool-calls",
});

/** Rounded up to a whole unit, as the settings file writes it. @param {number} ms */
function written(ms) {
  if (ms >= 2 * HOUR) return `${Math.ceil(ms / HOUR)}h`;
  if (ms >= 2 * MINUTE) return `${Math.ceil(ms / MINUTE)}m`;
  return ms >= SECOND ? `${Math.ceil(ms / SECOND)}s` : `${Math.max(1, Math.ceil(ms))}ms`;
}

/** @param {unknown} amount */
const twice = (amount) => Number((2 * Number(amount)).toPrecision(2));

/**
 * For each kind, the key that raised an alert, and a value that leaves room above what it saw.
 * `ms` is how long its call or wait has lasted.
 * @type {Record<string, ((evidence: Record<string, unknown>, ms: number) => Setting) | undefined>}
 */
const ROOMIER = {
  tool_slow: (_, ms) => ["after", written(2 * ms)],
  tool_unusual: (_, ms) => ["after", written(2 * ms)],
  input_needed: (_, ms) => ["after", written(2 * ms)],
  llm_stalled: ({ tokens }, ms) => [tokens ? "after" : "first-token-after", written(2 * ms)],
  tool_loop: ({ repeats }) => ["repeats", twice(repeats)],
  spend_exceeded: ({ costUsd }) => ["cost-usd", twice(costUsd)],
  error_rate: ({ rate }) => ["rate", Math.min(1, Number((Number(rate) + 0.1).toFixed(2)))],
  budget_exceeded(evidence) {
    const [measure, key] = BUDGETS.find(([one]) => one in evidence) ?? [];
    if (measure && key) return [key, twice(evidence[measure])];
    return ["duration", written(2 * Number(evidence.durationMs))];
  },
};

/** A deleted run's alert has lost what it saw. @param {Alert} alert */
export const hasThreshold = (alert) =>
  Object.hasOwn(ROOMIER, alert.kind) && Object.keys(alert.evidence ?? {}).length > 0;

/** @param {Alert} alert @param {number} nowMs */
export function openRuleFor(alert, nowMs = alert.firedAtMs) {
  const { kind, agent, toolName, evidence = {} } = alert;
  const lasted = (alert.thresholdMs ?? 0) + (alert.resolvedAtMs ?? nowMs) - alert.firedAtMs;
  const threshold = ROOMIER[kind]?.(evidence, lasted);
  if (!threshold) return;
  if (kind === "spend_exceeded") return opening(() => changeLimit(evidence.ruleId, threshold));
  /** @type {Table} */
  let scope = { kind, agent };
  if (kind.startsWith("tool_")) scope = { kind, agent, tool: toolName };
  if (kind === "error_rate")
    scope = toolName ? { kind, tool: toolName } : { kind, model: alert.model };
  return opening(() => setThreshold(scope, threshold));
}

/** @param {string} tool @param {Maybe<number>} presentMs */
export const openRuleForTool = (tool, presentMs) =>
  opening(() =>
    setThreshold({ kind: "tool_slow", tool }, ["after", written(presentMs ?? 2 * MINUTE)]),
  );

/** @returns {Promise<ListedRule[]>} */
const listRules = async () => (await api("api/rules")).rules;

/** Changes the added rule that is about just this, if there is one. @param {Table} scope @param {Setting} threshold */
async function setThreshold(scope, [key, value]) {
  const same = (await listRules()).findLast(
    ({ origin, rule }) =>
      origin === "api" && SCOPE_KEYS.every((one) => (rule[one] ?? null) === (scope[one] ?? null)),
  );
  // Without `override`, calls that bring their own threshold would ignore the rule.
  const fresh = scope.kind === "tool_slow" ? { ...scope, override: true } : scope;
  const table = { ...fresh, ...withDashes(same?.rule ?? {}), [key]: value };
  await openRuleForm(table, { id: same?.id, focus: key });
}

/** Each spending limit stands alone, so no other rule can raise one. @param {unknown} id @param {Setting} threshold */
async function changeLimit(id, [key, value]) {
  const limit = (await listRules()).find((one) => one.id === id);
  if (!limit) toast("That limit is no longer among the rules.");
  else if (limit.origin === "file") toast("That limit is in the settings file. Change it there.");
  else
    await openRuleForm({ ...withDashes(limit.rule), [key]: value }, { id: limit.id, focus: key });
}
