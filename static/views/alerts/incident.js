// The summary above one incident's alerts.

import { alertActions } from "../../components/alerts/alert-actions.js";
import { nextSteps } from "../../components/alerts/next-steps.js";
import { facts, pending, time } from "../../components/content.js";
import { look, status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { count, listed, words } from "../../lib/format.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";

const MAX_AGENTS = 30;

export function incidentSummary() {
  /** @type {Remote<Incident>} */
  const stored = new Remote(5000);
  /** @param {string} id */
  return (id) => {
    const incident =
      hub.shown.incidents.get(id) ?? stored.read(`api/incidents/${encodeURIComponent(id)}`);
    return incident?.id === id ? summary(incident) : h("div.panel.incident", null, pending(stored));
  };
}

/** @param {Incident} incident */
function summary(incident) {
  const { state, runs, resolvedAtMs, resolution, agents, moreAgents } = incident;
  const alert = hub.shown.alerts.get(incident.alertId);
  const tone = state === "firing" ? look(incident.kind, incident.severity).tone : "quiet";
  return h(
    "section.panel.incident",
    { "aria-label": "Incident", "data-tone": tone },
    h(
      "div.pair",
      null,
      status(state === "firing" ? incident : "resolved"),
      h("span.spacer", null),
      alert && h("div.actions", null, alertActions(alert, { incident })),
    ),
    h("h2.incident-title", null, h("bdi", null, incident.title)),
    facts([
      ["Since", time(incident.firstAtMs)],
      ["Latest alert", time(incident.lastAtMs)],
      ["Ended", resolvedAtMs !== null && [time(resolvedAtMs), ` · ${words(resolution ?? "")}`]],
      ["Runs", runs > 0 && count(runs)],
      ["Provider", incident.provider],
      ["Agents", listed(agents.toSorted(), MAX_AGENTS) + (moreAgents ? ", and others" : "")],
      ["Acknowledged by", incident.acknowledgedBy],
    ]),
    alert && nextSteps(alert, incident),
  );
}
