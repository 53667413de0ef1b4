// What a person can do about an alert's cause: block it, change its threshold, or see its like.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { clip } from "../../lib/format.js";
import { mayOperate, withQuery } from "../../lib/page.js";
import { param } from "../../lib/router.js";
import { isWait } from "../../store/attention.js";
import { hub } from "../../store/hub.js";
import { openBlockForm } from "../control/block-form.js";
import { incidentPath } from "./incident.js";
import { opening } from "./rule-form.js";
import { hasThreshold, openRuleFor } from "./thresholds.js";

/**
 * Each step only opens a form or a list, so none needs the press guard.
 * @param {Alert} alert @param {Incident} [incident] if the alert stands for several of this one's
 */
export function nextSteps(alert, incident) {
  if (isWait(alert)) return null;
  const isOwnPage = incident && incident.id === param("incidentId");
  return h(
    "div.next-steps",
    null,
    mayOperate && blockStep(alert),
    mayOperate &&
      hasThreshold(alert) &&
      step("Change threshold", () => openRuleFor(alert, hub.now())),
    !isOwnPage && others(alert, incident),
  );
}

/** @param {string} label @param {() => unknown} onclick */
const step = (label, onclick) => h("button", { type: "button", onclick }, label);

/** A block cannot help with what has been lost, or with a failure that blames no call. @param {Alert} alert */
function blockStep(alert) {
  const { kind, toolName, model, agent } = alert;
  /** @param {string} subject @param {Record<string, string>} matchers */
  const block = (subject, matchers) =>
    step(`Block ${clip(subject, 40)}`, () => openBlockForm(matchers));
  if (kind === "source_lost" || kind === "run_quiet") return null;
  if (kind === "spend_exceeded")
    return step("Block this spending", () => opening(() => blockSpender(alert)));
  if (kind === "budget_exceeded") return agent && block(agent, { agent });
  return toolName ? block(toolName, { toolName }) : model && block(model, { model });
}

/** The limit says whose spending it sums: an agent's, a label's or a whole group's. @param {Alert} alert */
async function blockSpender({ agent, run, evidence }) {
  /** @type {RuleList} */
  const { rules } = await api("api/rules");
  const limit = rules.find(({ id }) => id === evidence.ruleId)?.rule;
  const [by, agents] = [String(limit?.by ?? "agent"), String(limit?.agent ?? "*")];
  /** @type {Record<string, string>} */
  const matchers = {};
  if (by === "agent") matchers.agent = agent ?? "";
  else if (agents !== "*") matchers.agent = agents;
  if (by.startsWith("label:")) {
    /** @type {RunDetail} */
    const { labels } = await api(`api/runs/${encodeURIComponent(run ?? "")}?brief=true`);
    matchers[by] = labels[by.slice("label:".length)];
  }
  openBlockForm(matchers);
}

/** @param {Alert} alert @param {Incident} [shown] */
function others(alert, shown) {
  const incident = shown ?? hub.shown.incidents.get(alert.incidentId ?? "");
  if (incident && incident.alerts > 1)
    return h("a", { href: incidentPath(incident.id) }, shown ? "See its alerts" : "Others like it");
  const { kind, toolName, model, agent, source } = alert;
  const subject = kind === "source_lost" ? source : (toolName ?? model);
  // The hub takes a search of up to 200 characters.
  const like = subject ? { kind, q: subject.slice(0, 200) } : { kind, agent };
  return h("a", { href: withQuery("alerts", like) }, "Others like it");
}
