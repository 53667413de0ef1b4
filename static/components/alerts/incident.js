// An incident of several alerts, in the same words wherever it shows.

import { count, listed, moment, plural } from "../../lib/format.js";
import { withQuery } from "../../lib/page.js";

/** The page that lists its alerts. @param {string} id */
export const incidentPath = (id) => withQuery("alerts", { incidentId: id });

/** Short enough for a heading. @param {Incident} incident */
export function forWhom({ agents, moreAgents }) {
  if (moreAgents) return `Over ${plural(agents.length, "agent")}`;
  return agents.length > 2 ? plural(agents.length, "agent") : listed(agents.toSorted());
}

/** The names that `forWhom` only counts. @param {Incident} incident @param {number} [most] */
export function agentNames({ agents, moreAgents }, most) {
  if (agents.length <= 2) return null;
  return listed(agents.toSorted(), most) + (moreAgents ? ", and others" : "");
}

/** An alert about a rate counts calls, and so no run. @param {Incident} incident */
export const howOften = ({ runs, alerts }) =>
  runs > 1 ? plural(runs, "run") : plural(alerts, "alert");

/** Such as "Since 12:03:11; 180 of 200 alerts still fire". @param {Incident} incident @param {number} now */
export function extent({ firstAtMs, alerts, firing }, now) {
  const left = firing < alerts ? `; ${count(firing)} of ${plural(alerts, "alert")} still fire` : "";
  return `Since ${moment(firstAtMs, now)}${left}`;
}
