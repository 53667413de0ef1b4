// What has resolved, from history.

import { withQuery } from "../lib/page.js";
import { Pages } from "./remote.js";

/**
 * One entry in a list of alerts.
 * @typedef {object} Entry
 * @property {string} key
 * @property {Alert} alert
 * @property {Incident} [incident] only if the entry stands for several of its alerts
 * @property {string} [prompt] of the alert's run, if that is no longer live
 */

/** @extends {Pages<Entry>} */
export class ResolvedAlerts extends Pages {
  constructor() {
    super("alerts", 2000);
  }

  /**
   * The last to resolve comes first. An incident is one entry, unless the filters look inside it.
   * @param {Record<string, Maybe<string | number>>} filters
   */
  matching(filters) {
    const query = { ...filters, sort: "resolved" };
    if (filters.incidentId || filters.agent || filters.q)
      return this.read(withQuery("api/alerts", query));
    return this.read(withQuery("api/incidents", { ...query, withAlerts: "true" }));
  }

  /** @param {Partial<IncidentList>} answer or a list of alerts */
  itemsOf({ alerts = [], incidents = [], prompts }) {
    return alerts.map((alert, i) => ({
      key: alert.id,
      alert,
      incident: incidents[i]?.alerts > 1 ? incidents[i] : undefined,
      prompt: prompts?.[alert.id],
    }));
  }
}
