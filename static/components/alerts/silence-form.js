// The forms that make a silence. Each shows what it would cover before it is sent.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { clip, DAY, HOUR, listed, MINUTE, plural } from "../../lib/format.js";
import { matches } from "../../lib/patterns.js";
import { agentsOf, isAboutRate } from "../../store/attention.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";
import { line } from "../content.js";
import { options } from "../controls.js";
import { openForm, radios } from "../overlay.js";
import { ALERT_KINDS, kindName } from "../status.js";

/**
 * @typedef {Record<string, string>} Patterns by the field of an alert that each must match
 * @typedef {import("../overlay.js").Values} Values
 */

const DURATIONS = [
  [String(15 * MINUTE), "15 minutes"],
  [String(HOUR), "1 hour"],
  [String(8 * HOUR), "8 hours"],
  [String(DAY), "1 day"],
  [String(7 * DAY), "1 week"],
];

/** Offers only the silences that cover this alert. @param {Alert} alert */
export function silenceLike(alert) {
  const { kind, source, runId, toolName } = alert;
  const agent = agentsOf(alert).length === 1 && alert.agent;
  const these = `“${kindName(kind)}” alerts`;
  /** @type {[string, Patterns][]} */
  const scopes = [];
  // A lost source can take many runs and agents with it, and a silence must cover them all.
  if (kind === "source_lost") scopes.push([`${these} from ${source}`, { kind, source }]);
  else if (isAboutRate(alert))
    scopes.push(["This incident", { incidentId: alert.incidentId ?? "" }]);
  else if (runId) scopes.push([`${these} of this run`, { kind, source, runId }]);
  if (toolName) scopes.push([`${these} for ${toolName}, from any agent`, { kind, toolName }]);
  if (agent && !toolName) scopes.push([`${these} from ${agent}`, { kind, agent }]);
  scopes.push(
    agent ? [`Every alert from ${agent}`, { agent }] : [`Every alert from ${source}`, { source }],
  );
  chooseScope(scopes);
}

/** @param {Incident} incident */
export function silenceIncident({ id, title, kind, toolName }) {
  /** @type {[string, Patterns][]} */
  const scopes = [[`This incident: ${title}`, { incidentId: id }]];
  if (toolName)
    scopes.push([`“${kindName(kind)}” alerts for ${toolName}, from any agent`, { kind, toolName }]);
  chooseScope(scopes);
}

/** @param {[text: string, matchers: Patterns][]} scopes */
function chooseScope(scopes) {
  const choices = radios(
    "Silence",
    "scope",
    scopes.map(([text], i) => [String(i), line(text)]),
  );
  silenceForm(choices, ({ scope }) => scopes[Number(scope)][1]);
}

export function newSilence() {
  /** @type {Remote<AgentList>} */
  const agents = new Remote(Infinity);
  /** @type {Remote<ToolStats>} */
  const tools = new Remote(Infinity);
  /** @param {string} label @param {string} name */
  const pattern = (label, name) =>
    h("label.field", null, label, h("input", { name, placeholder: "Any; * stands for any text" }));
  const kinds = h(
    "select",
    { name: "kind", autofocus: true },
    options([["", "Any"], ...ALERT_KINDS]),
  );
  /** @param {Patterns} matchers */
  function names({ agent, toolName }) {
    const running = [...hub.latest.runs.values()].flatMap((run) => run.tools);
    const knownAgents = agents.read("api/agents")?.agents;
    const knownTools = tools.read("api/stats/tools")?.tools.map((tool) => tool.name);
    return h(
      "div.names-covered",
      null,
      knownAgents && namesCovered("agent", agent, knownAgents),
      knownTools &&
        namesCovered("tool", toolName, [...knownTools, ...running.map((tool) => tool.toolName)]),
    );
  }
  silenceForm(
    [h("label.field", null, "Kind", kinds), pattern("Agent", "agent"), pattern("Tool", "toolName")],
    ({ kind, agent, toolName }) => {
      const fields = Object.entries({
        kind: kind || "*",
        agent: agent.trim(),
        toolName: toolName.trim(),
      });
      return Object.fromEntries(fields.filter(([, value]) => value));
    },
    names,
  );
}

/** @param {string} noun @param {string | undefined} pattern @param {string[]} known */
function namesCovered(noun, pattern, known) {
  if (!pattern) return h("p", null, `It matches any ${noun}.`);
  const unique = [...new Set(known)];
  const covered = unique.filter((one) => matches(pattern, one));
  if (covered.length)
    return h("p", null, `It matches ${plural(covered.length, noun)}: ${listed(covered)}.`);
  const near = unique.find((one) => matches(pattern.toLowerCase(), one.toLowerCase()));
  const hint = near ? ` Case matters: there is “${clip(near, 60)}”.` : "";
  const text = `No known ${noun} matches “${clip(pattern, 60)}”.${hint}`;
  return h("p.toned", { "data-tone": "warn" }, text);
}

/** As `_covers` in hub/engine/alerts/store.py. @param {Patterns} matchers @param {Alert} alert */
function covers(matchers, alert) {
  const isAboutSeveral = Number(alert.evidence.runs) > 1;
  return Object.entries(matchers).every(([field, pattern]) => {
    if (field === "agent") return agentsOf(alert).every((agent) => matches(pattern, agent));
    const value = field === "runId" && isAboutSeveral ? "" : Reflect.get(alert, field);
    return matches(pattern, value ?? "");
  });
}

/**
 * @param {import("../../lib/dom.js").Child} fields @param {(values: Values) => Patterns} matchersOf
 * @param {(matchers: Patterns) => import("../../lib/dom.js").Child} [explain] more about what they cover
 */
function silenceForm(fields, matchersOf, explain) {
  /** @param {Values} values */
  const action = (values) =>
    Object.values(matchersOf(values)).every((pattern) => pattern === "*")
      ? "Silence everything"
      : "Silence";
  /** @param {Values} values */
  function preview(values) {
    const matchers = matchersOf(values);
    const { length } = [...hub.latest.alerts.values()].filter((alert) => covers(matchers, alert));
    return [
      h("p", null, `It covers ${length ? plural(length, "alert") : "no alert"} firing now.`),
      explain?.(matchers),
    ];
  }
  openForm(
    { title: "Silence alerts", action, done: "Silenced", preview },
    [
      fields,
      h(
        "label.field",
        null,
        "For",
        h("select", { name: "duration", value: HOUR }, options(DURATIONS)),
      ),
      h("label.field", null, "Comment", h("input", { name: "comment", placeholder: "Optional" })),
    ],
    (values) =>
      api("api/silences", "POST", {
        matchers: matchersOf(values),
        durationMs: Number(values.duration),
        comment: values.comment.trim(),
      }),
  );
}
