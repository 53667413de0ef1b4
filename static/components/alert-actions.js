import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { DAY, HOUR, MINUTE } from "../lib/format.js";
import { alertKinds } from "../lib/page.js";
import { agentsOf } from "../store/attention.js";
import { hub } from "../store/hub.js";
import { actionButton } from "./action-button.js";
import { line } from "./content.js";
import { options } from "./controls.js";
import { icon } from "./icon.js";
import { attempt, openForm, radios } from "./overlay.js";
import { look } from "./status.js";

export const ALERT_KINDS = alertKinds.map((kind) => [kind, look(kind).word]);

const DURATIONS = [
  [String(15 * MINUTE), "15 minutes"],
  [String(HOUR), "1 hour"],
  [String(8 * HOUR), "8 hours"],
  [String(DAY), "1 day"],
  [String(7 * DAY), "1 week"],
];

/** @param {Alert} alert @param {boolean} [gone] @param {Alert[]} [group] all the alerts that it stands for @param {string} [look] */
export function alertActions(alert, gone = false, group = [alert], look = "small") {
  const unseen = group.filter((one) => one.acknowledgedAtMs == null);
  const seen = unseen.length === 0;
  // Acknowledging a "Your turn" also resolves it.
  const [verb, done] =
    alert.kind === "your_turn" ? ["Dismiss", "Dismissed"] : ["Acknowledge", "Acknowledged"];
  async function acknowledgeAll() {
    let marked = false;
    for (const { id } of unseen) {
      /** @type {Alert} */
      const now = await api(`api/alerts/${encodeURIComponent(id)}/acknowledge`, "POST");
      hub.showWhilePaused(now);
      marked ||= now.acknowledgedAtMs != null;
    }
    return marked ? done : "It had already resolved.";
  }
  // A paused view may show an alert that has since resolved.
  const over = gone || !group.some(({ id }) => hub.latest.alerts.has(id));
  const subject = alert.run ?? alert.id;
  /** @param {import("./icon.js").IconName} shape @param {string} word */
  const face = (shape, word) => [icon(shape), h("span.button-word", null, word)];
  return [
    actionButton(
      subject,
      face("seen", seen ? done : verb),
      () => attempt(acknowledgeAll(), String),
      {
        spent: seen || over,
        shows: [alert.id],
        look,
        label: seen ? done : verb,
      },
    ),
    actionButton(
      subject,
      face("mute", alert.silenced ? "Silenced" : "Silence"),
      () => silenceLike(group.length > 1 ? { ...alert, runId: null } : alert),
      {
        spent: alert.silenced || over,
        shows: [alert.id],
        look,
        label: alert.silenced ? "Silenced" : "Silence",
      },
    ),
  ];
}

/** Offers only the silences that cover this alert. @param {Alert} alert */
function silenceLike(alert) {
  const { kind, source, runId, toolName } = alert;
  const agent = agentsOf(alert).length === 1 && alert.agent;
  const these = `“${look(kind).word}” alerts`;
  /** @type {[string, Record<string, string>][]} */
  const scopes = [];
  // A lost source can take many runs and agents with it, and a silence must cover them all.
  if (kind === "source_lost") scopes.push([`${these} from ${source}`, { kind, source }]);
  else if (runId) scopes.push([`${these} of this run`, { kind, source, runId }]);
  if (toolName) scopes.push([`${these} for ${toolName}, from any agent`, { kind, toolName }]);
  if (agent && !toolName) scopes.push([`${these} from ${agent}`, { kind, agent }]);
  scopes.push(
    agent ? [`Every alert from ${agent}`, { agent }] : [`Every alert from ${source}`, { source }],
  );
  const choices = radios(
    "Silence",
    "scope",
    scopes.map(([text], i) => [String(i), line(text)]),
  );
  silenceForm(choices, ({ scope }) => scopes[Number(scope)][1]);
}

export function newSilence() {
  /** @param {string} label @param {string} name */
  const pattern = (label, name) =>
    h("label.field", null, label, h("input", { name, placeholder: "Any; * stands for any text" }));
  const kinds = h(
    "select",
    { name: "kind", autofocus: true },
    options([["", "Any"], ...ALERT_KINDS]),
  );
  silenceForm(
    [h("label.field", null, "Kind", kinds), pattern("Agent", "agent"), pattern("Tool", "toolName")],
    ({ kind, agent, toolName }) => ({
      kind: kind || "*",
      agent: agent.trim() || undefined,
      toolName: toolName.trim() || undefined,
    }),
  );
}

/** @param {import("../lib/dom.js").Child} fields @param {(values: Record<string, string>) => object} matchers */
function silenceForm(fields, matchers) {
  /** @param {Record<string, string>} values */
  const action = (values) =>
    Object.values(matchers(values)).every((pattern) => !pattern || pattern === "*")
      ? "Silence everything"
      : "Silence";
  openForm(
    { title: "Silence alerts", action, done: "Silenced" },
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
        matchers: matchers(values),
        durationMs: Number(values.duration),
        comment: values.comment.trim(),
      }),
  );
}
