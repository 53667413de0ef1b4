// Alerts: those firing and past, silences, and how each delivery went.

import { alertActions } from "../../components/alert-actions.js";
import {
  empty,
  line,
  name,
  pending,
  sectionHead,
  table,
  tally,
  time,
} from "../../components/content.js";
import { filterMenu, moreButton, searchBox } from "../../components/controls.js";
import { alertSentence } from "../../components/need.js";
import { resolutionOf } from "../../components/resolution.js";
import { ALERT_KINDS, status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { ago, DAY, duration, HOUR, MINUTE, NOTHING, words } from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";
import { runPath, withQuery } from "../../lib/page.js";
import { navigate, param } from "../../lib/router.js";
import { holdOf, SteadyOrder } from "../../lib/steady.js";
import { agentsOf } from "../../store/attention.js";
import { agentNameOf } from "../../store/folders.js";
import { hub } from "../../store/hub.js";
import { Pages, Remote } from "../../store/remote.js";
import { deliveryList } from "./deliveries.js";
import { silenceList } from "./silences.js";

const FIRING_PAGE = 50;
const RANGES = new Map([
  ["15m", { ms: 15 * MINUTE, text: "Last 15 minutes" }],
  ["1h", { ms: HOUR, text: "Last hour" }],
  ["24h", { ms: DAY, text: "Last 24 hours" }],
  ["7d", { ms: 7 * DAY, text: "Last 7 days" }],
]);
/** @type {Record<string, string | undefined>} */
const ENDINGS = { ok: "Call finished", error: "Call failed", interrupted: "Call interrupted" };

/** The prompts of past alerts' runs. @type {WeakMap<Alert, string | undefined>} */
const prompts = new WeakMap();

/** @extends {Pages<Alert>} */
class PastAlerts extends Pages {
  /** @param {AlertList} answer */
  itemsOf(answer) {
    for (const alert of answer.alerts) prompts.set(alert, answer.prompts?.[alert.id]);
    return answer.alerts;
  }
}

/** @param {Alert} alert */
const promptOf = (alert) => prompts.get(alert) ?? hub.shown.find(alert.run ?? "")?.prompt;

/** What tells its run from the same agent's others. @param {Alert} alert */
const titleOf = (alert) => (alert.title !== alert.agent && alert.title) || promptOf(alert);

/** @type {import("../../components/content.js").Column<Alert>[]} */
const SHARED = [
  [
    "Agent",
    (alert) => [
      name(agentNameOf(alert.run, agentsOf(alert).join(", ")), "who"),
      titleOf(alert) && name(titleOf(alert) ?? "", "note"),
    ],
    "name-column",
  ],
  [
    "What happened",
    (alert) =>
      h(
        "a.sentence",
        {
          href:
            alert.run &&
            runPath(
              alert.run,
              alert.kind === "input_needed" ? null : (alert.call ?? `alert-${alert.id}`),
            ),
          "data-item": alert.run !== null,
          title: alert.message,
        },
        alert.severity === "critical" && h("span.tag", null, "Critical"),
        alert.silenced && alert.state === "resolved" && h("span.tag", null, "Silenced"),
        h("bdi", null, alertSentence(alert, hub.now())),
      ),
    "main-column",
  ],
];

/** @type {import("../../components/content.js").Column<Alert>[]} */
const FIRING = [
  ["Kind", (alert) => status(alert, alert.silenced ? "quiet" : undefined), "status-column"],
  ...SHARED,
  ["Fired", (alert) => ago(alert.firedAtMs, hub.now()), "number wide"],
  [
    "Actions",
    (alert) =>
      h("div.actions", null, alertActions(alert, alert.state === "resolved", undefined, "bare")),
    "actions-column",
  ],
];

/** @type {import("../../components/content.js").Column<Alert>[]} */
const PAST = [
  ["Kind", (alert) => status(alert, "quiet"), "status-column"],
  ...SHARED,
  [
    "Ended",
    ({ kind, resolution, resolvedBy, resolvedAtMs, firedAtMs }) => [
      kind === "input_needed"
        ? name(resolutionOf({ resolution, resolvedBy }))
        : line(ENDINGS[resolution ?? ""] ?? words(resolution ?? NOTHING)),
      h("span.note", null, `after ${duration((resolvedAtMs ?? firedAtMs) - firedAtMs)}`),
    ],
    "ending-column",
  ],
  ["At", (alert) => time(alert.resolvedAtMs ?? alert.firedAtMs), "time-column"],
];

/** The same test as the hub makes of past alerts. @param {Alert} alert */
function passesFilters(alert) {
  /** @param {"kind" | "severity"} field */
  const among = (field) =>
    !param(field) ||
    param(field)
      .split(",")
      .some((one) => one.trim() === alert[field]);
  const text = [
    alert.message,
    alert.title,
    promptOf(alert),
    alert.agent,
    alert.source,
    alert.toolName,
  ]
    .join(" ")
    .toLowerCase();
  return (
    among("kind") &&
    among("severity") &&
    (!param("agent") || agentsOf(alert).includes(param("agent"))) &&
    param("q")
      .toLowerCase()
      .split(/\s+/)
      .every((word) => text.includes(word))
  );
}

/** @returns {import("../../app.js").View} */
export function alertsView() {
  const past = new PastAlerts("alerts", 2000);
  /** @type {Remote<AgentList>} */
  const names = new Remote(30_000);
  const silences = silenceList();
  const deliveries = deliveryList();
  /** @type {SteadyOrder<Alert & {key: string}>} */
  const order = new SteadyOrder();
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
      ["kind", "severity", "agent", "q"].map((one) => [one, param(one)]),
    );
    const filtered = Object.values(filters).some(Boolean);
    const firing = [...hub.shown.alerts.values()]
      .filter(passesFilters)
      .sort(
        (a, b) => b.firedAtMs - a.firedAtMs || b.id.localeCompare(a.id, "en", { numeric: true }),
      );
    const newest = firing.slice(0, most).map((alert) => ({ ...alert, key: alert.id }));
    const shown = order
      .arrange(newest, holdOf("Firing alerts"), (alert) => ({
        ...alert,
        ...(hub.shown.alerts.get(alert.id) ?? { state: "resolved" }),
      }))
      .slice(0, most);
    const resolved = past.read(
      withQuery("api/alerts", { ...filters, since: range.since, sort: "resolved", limit: 30 }),
    );
    /** @param {Alert} alert */
    const rowProps = (alert) => ({ key: alert.id });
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
                ? table("Resolved alerts", PAST, resolved, rowProps)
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
        h("div", null, silences(), deliveries()),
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
