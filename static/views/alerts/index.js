// Alerts: the incidents that are firing and past, silences, and how each delivery went.

import { empty, pending, sectionHead, table, tally } from "../../components/content.js";
import { filterChip, filterMenu, moreButton, searchBox } from "../../components/controls.js";
import { ALERT_KINDS } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { DAY, HOUR, MINUTE, words } from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";
import { navigate, param } from "../../lib/router.js";
import { holdOf, SteadyOrder } from "../../lib/steady.js";
import { agentsOf } from "../../store/attention.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";
import { ResolvedAlerts } from "../../store/resolved.js";
import { deliveryList } from "./deliveries.js";
import { incidentSummary } from "./incident.js";
import { FIRING, firedAt, RESOLVED, searchedText } from "./rows.js";
import { ruleList } from "./rules.js";
import { silenceList } from "./silences.js";

/** @typedef {import("../../store/resolved.js").Entry} Entry */

const FIRING_PAGE = 50;
const RANGES = new Map([
  ["15m", { ms: 15 * MINUTE, text: "Last 15 minutes" }],
  ["1h", { ms: HOUR, text: "Last hour" }],
  ["24h", { ms: DAY, text: "Last 24 hours" }],
  ["7d", { ms: 7 * DAY, text: "Last 7 days" }],
]);

/** The same test as the hub makes of past alerts. @param {Alert} alert */
function passesFilters(alert) {
  /** @param {"kind" | "severity"} field */
  const among = (field) =>
    !param(field) ||
    param(field)
      .split(",")
      .some((one) => one.trim() === alert[field]);
  const terms = param("q").toLowerCase().split(/\s+/).filter(Boolean);
  const text = terms.length ? searchedText(alert).toLowerCase() : "";
  return (
    among("kind") &&
    among("severity") &&
    (!param("incidentId") || param("incidentId") === alert.incidentId) &&
    (!param("agent") || agentsOf(alert).includes(param("agent"))) &&
    terms.every((term) => text.includes(term))
  );
}

/** An incident is one entry, except on its own page. Those of several alerts lead, then the newest. @returns {Entry[]} */
function firingEntries() {
  const { alerts, incidents } = hub.shown;
  const groups = Map.groupBy([...alerts.values()].filter(passesFilters), (alert) =>
    param("incidentId") ? alert.id : (alert.incidentId ?? alert.id),
  );
  const entries = [...groups].map(([key, members]) => {
    const incident = members.length > 1 ? incidents.get(key) : undefined;
    const alert = members.find(({ kind }) => kind === incident?.kind) ?? members[0];
    return { key, alert, incident };
  });
  return entries.sort(
    (a, b) =>
      Number(!a.incident) - Number(!b.incident) ||
      firedAt(b) - firedAt(a) ||
      b.key.localeCompare(a.key, "en", { numeric: true }),
  );
}

/** An entry that keeps its place under the pointer, though it has left the list. @param {Entry} entry @returns {Entry} */
function asItIsNow({ key, alert, incident }) {
  const current = incident && hub.shown.incidents.get(key);
  const firing = hub.shown.alerts.get(current?.alertId ?? alert.id);
  return { key, alert: firing ?? { ...alert, state: "resolved" }, incident: current ?? incident };
}

/** @returns {import("../../app.js").View} */
export function alertsView() {
  const past = new ResolvedAlerts();
  const summary = incidentSummary();
  /** @type {Remote<AgentList>} */
  const names = new Remote(30_000);
  const silences = silenceList();
  const rules = ruleList();
  const deliveries = deliveryList();
  /** @type {SteadyOrder<Entry>} */
  const order = new SteadyOrder();
  let listedFor = location.search;
  let most = FIRING_PAGE;
  const more = () => {
    most += FIRING_PAGE;
    redraw();
  };
  /** A range starts when it is chosen: one that slid would reload the list for ever. */
  let range = { key: "", since: /** @type {Maybe<number>} */ (null) };

  function draw() {
    if (!hub.heardAtMs && hub.link !== "lost") return pending({ error: null });
    if (!hub.paused) hub.recallEnded();
    if (range.key !== param("last")) {
      const chosen = RANGES.get(param("last"));
      range = { key: param("last"), since: chosen ? Math.round(hub.now() - chosen.ms) : null };
    }
    const filters = Object.fromEntries(
      ["kind", "severity", "agent", "q", "incidentId"].map((one) => [one, param(one)]),
    );
    const filtered = Object.entries(filters).some(([key, value]) => value && key !== "incidentId");
    const firing = firingEntries();
    // New filters ask for another list, so no row of the old one stays under the pointer.
    const held = holdOf("Firing alerts") && location.search === listedFor;
    listedFor = location.search;
    const shown = order.arrange(firing.slice(0, most), held, asItIsNow).slice(0, most);
    const resolved = past.matching({ ...filters, since: range.since, limit: 30 });
    /** @param {Entry} entry */
    const rowProps = ({ key }) => ({ key });
    const clear = h("a", { href: "alerts" }, "Clear the filters");
    return [
      h("h1.unseen", null, "Alerts"),
      toolbar(names.read("api/agents")?.agents ?? []),
      h(
        "div.split.narrow-side",
        null,
        h(
          "div",
          null,
          filters.incidentId && summary(filters.incidentId),
          sectionHead(["Firing", tally(firing.length)]),
          h(
            "div.panel",
            null,
            shown.length
              ? table("Firing alerts", FIRING, shown, rowProps)
              : h(
                  "p.nothing",
                  null,
                  filtered ? ["No firing alert matches. ", clear] : "No alert is firing.",
                ),
          ),
          moreButton({ hasMore: firing.length > most, more }, "firing"),
          sectionHead("Resolved"),
          h(
            "div.panel",
            null,
            !resolved
              ? pending(past)
              : resolved.length
                ? table("Resolved alerts", RESOLVED, resolved, rowProps)
                : filtered || range.since
                  ? empty(
                      "search",
                      "No resolved alert matches",
                      h("a", { href: "alerts" }, "Clear the filters"),
                    )
                  : empty("bell", "No alert has resolved yet"),
          ),
          moreButton(past),
        ),
        h("div", null, silences(), rules(), deliveries()),
      ),
    ];
  }

  return { draw, escape: () => navigate("alerts") };
}

/** @param {string[]} agents */
const toolbar = (agents) =>
  h(
    "div.toolbar",
    null,
    searchBox("Search alerts"),
    param("incidentId") && filterChip("One incident", "incidentId"),
    filterMenu("agent", "Agent", [["", "Any agent"], ...agents.map((agent) => [agent, agent])]),
    filterMenu("kind", "Kind", [["", "Any kind"], ...ALERT_KINDS]),
    filterMenu("severity", "Severity", [
      ["", "Any severity"],
      ...["critical", "warning", "info"].map((one) => [one, words(one)]),
    ]),
    filterMenu("last", "Time range", [
      ["", "Any time"],
      ...[...RANGES].map(([key, { text }]) => [key, text]),
    ]),
  );
