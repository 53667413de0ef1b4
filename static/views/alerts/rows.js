// The rows of the two lists. A row is one alert, or several of one incident.

import { alertActions, whoAcknowledged } from "../../components/alerts/alert-actions.js";
import { agentNames, forWhom, howOften, incidentPath } from "../../components/alerts/incident.js";
import { alertSentence, failuresPath } from "../../components/alerts/need.js";
import { nextSteps } from "../../components/alerts/next-steps.js";
import { line, name, time } from "../../components/content.js";
import { giveUpButton } from "../../components/control/commands.js";
import { resolutionOf } from "../../components/control/resolution.js";
import { look, status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { ago, duration, NOTHING, words } from "../../lib/format.js";
import { runPath } from "../../lib/page.js";
import { param } from "../../lib/router.js";
import { isAboutRate, whoseAlert } from "../../store/attention.js";
import { hub } from "../../store/hub.js";

/**
 * @typedef {import("../../store/resolved.js").Entry} Entry
 * @typedef {import("../../components/content.js").Column<Entry>} Column
 */

/** @type {Record<string, string | undefined>} */
const ENDINGS = { ok: "Call finished", error: "Call failed", interrupted: "Call interrupted" };

/** What tells its run from the same agent's others. @param {Alert} alert @param {string} [prompt] */
const titleOf = (alert, prompt) =>
  (alert.title !== alert.agent && alert.title) || prompt || hub.shown.find(alert.run ?? "")?.prompt;

/** All that a firing alert's row may show, and what else people know it by. @param {Alert} alert */
export function searchedText(alert) {
  const incident = hub.shown.incidents.get(alert.incidentId ?? "");
  return [
    look(alert.kind).word,
    alert.severity,
    whoseAlert(alert),
    alert.agent,
    alert.source,
    alert.title,
    hub.shown.find(alert.run ?? "")?.prompt,
    alertSentence(alert, hub.now()),
    alert.message,
    alert.toolName,
    alert.model,
    alert.silenced ? "silenced" : "",
    alert.acknowledgedBy && `acknowledged by ${alert.acknowledgedBy}`,
    incident && incident.alerts > 1 ? incident.message : "",
  ].join(" ");
}

/** @param {Entry} entry */
function whose({ alert, incident, prompt }) {
  const note = incident ? agentNames(incident) : !isAboutRate(alert) && titleOf(alert, prompt);
  return [
    name(incident ? forWhom(incident) : whoseAlert(alert), "who"),
    note && name(note, "note"),
  ];
}

/** @param {Entry} entry */
function whatHappened({ alert, incident }) {
  const { severity, silenced, state, message } = incident ?? alert;
  const item = alert.kind === "input_needed" ? null : (alert.call ?? `alert-${alert.id}`);
  const own = isAboutRate(alert) ? failuresPath(alert) : alert.run && runPath(alert.run, item);
  const href = incident ? incidentPath(incident.id) : own;
  return [
    h(
      "a.sentence",
      { href, "data-item": href !== null, title: message },
      severity === "critical" && h("span.tag", null, "Critical"),
      silenced && state === "resolved" && h("span.tag", null, "Silenced"),
      incident && h("span.tag", null, howOften(incident)),
      h("bdi", null, incident?.title ?? alertSentence(alert, hub.now())),
    ),
    whoAcknowledged(incident ?? alert),
  ];
}

/** @param {Entry} entry */
function actions({ alert, incident }) {
  const run = incident || isAboutRate(alert) ? undefined : hub.shown.runs.get(alert.run ?? "");
  const tool = run?.tools.find((open) => open.n === alert.call);
  return h(
    "div.actions",
    null,
    run && tool && giveUpButton(run, tool, "bare"),
    alertActions(alert, { incident, gone: alert.state === "resolved", look: "bare" }),
  );
}

/** @param {Entry} entry */
function ending({ alert, incident }) {
  const { kind, resolution, resolvedAtMs } = incident ?? alert;
  const since = incident?.firstAtMs ?? alert.firedAtMs;
  return [
    kind === "input_needed"
      ? name(resolutionOf(alert))
      : line(ENDINGS[resolution ?? ""] ?? words(resolution ?? NOTHING)),
    h("span.note", null, `after ${duration((resolvedAtMs ?? since) - since)}`),
  ];
}

/** @param {Entry} entry */
const firingKind = ({ alert, incident }) =>
  status(incident ?? alert, (incident ?? alert).silenced ? "quiet" : undefined);

/** An incident's own page has its next steps once, above its alerts. @param {Entry} entry */
const withNextSteps = (entry) => [
  whatHappened(entry),
  !param("incidentId") && nextSteps(entry.alert, entry.incident),
];

/** @param {Entry} entry */
export const firedAt = ({ alert, incident }) => incident?.firstAtMs ?? alert.firedAtMs;

/** @type {Column[]} */
export const FIRING = [
  ["Kind", firingKind, "status-column"],
  ["Agent", whose, "name-column"],
  ["What happened", withNextSteps, "main-column"],
  ["Fired", (entry) => ago(firedAt(entry), hub.now()), "number wide"],
  ["Actions", actions, "actions-column"],
];

/** @type {Column[]} */
export const RESOLVED = [
  ["Kind", ({ alert, incident }) => status(incident ?? alert, "quiet"), "status-column"],
  ["Agent", whose, "name-column"],
  ["What happened", whatHappened, "main-column"],
  ["Ended", ending, "ending-column"],
  ["At", ({ alert }) => time(alert.resolvedAtMs ?? alert.firedAtMs), "time-column"],
];
