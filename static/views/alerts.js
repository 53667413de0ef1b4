// Alerts: those firing and past, silences, and how each delivery went.

import { ALERT_KINDS, adminButton, alertActions, newSilence } from "../components/alert-actions.js";
import {
  empty,
  line,
  name,
  pending,
  prose,
  sectionHead,
  table,
  tally,
  time,
} from "../components/content.js";
import { filterMenu, moreButton } from "../components/controls.js";
import { attempt } from "../components/overlay.js";
import { look, status } from "../components/status.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, count, duration, elapsed, NOTHING, plural, words } from "../lib/format.js";
import { redraw } from "../lib/frame.js";
import { runPath, withQuery } from "../lib/page.js";
import { navigate, param } from "../lib/router.js";
import { holdOf, SteadyOrder } from "../lib/steady.js";
import { hub } from "../store/hub.js";
import { Pages, Remote } from "../store/remote.js";

const FIRING_PAGE = 50;
const MOST_DELIVERIES = 8;

/** @type {import("../components/content.js").Column<Alert>[]} */
const SHARED = [
  ["Agent", (alert) => name(alert.agent ?? alert.source, "who"), "name-column"],
  [
    "What happened",
    (alert) =>
      h(
        "a.sentence",
        {
          href: alert.run && runPath(alert.run, alert.call),
          "data-item": alert.run !== null,
          title: alert.message,
        },
        alert.severity === "critical" && h("span.tag", null, "Critical"),
        h("bdi", null, alert.message),
      ),
    "main-column",
  ],
];

/** @type {import("../components/content.js").Column<Alert>[]} */
const FIRING = [
  ["Kind", (alert) => status(alert, alert.silenced ? "quiet" : undefined), "status-column"],
  ...SHARED,
  ["For", (alert) => elapsed(hub.now() - alert.firedAtMs), "number"],
  [
    "Actions",
    (alert) => h("div.actions", null, alertActions(alert, alert.state === "resolved")),
    "actions-column",
  ],
];

/** @type {import("../components/content.js").Column<Alert>[]} */
const PAST = [
  ["Kind", (alert) => status(alert, "quiet"), "status-column"],
  ...SHARED,
  [
    "Ended",
    (alert) =>
      line(
        alert.resolution === "ok" ? "Call finished" : words(alert.resolution ?? NOTHING),
        "muted",
      ),
    "short-column extra",
  ],
  [
    "Lasted",
    (alert) => duration(alert.resolvedAtMs && alert.resolvedAtMs - alert.firedAtMs),
    "number minor",
  ],
  ["Fired", (alert) => time(alert.firedAtMs), "time-column"],
];

/** @returns {import("../app.js").View} */
export function alertsView() {
  /** @type {Pages<Alert>} */
  const past = new Pages("alerts", 3000);
  /** @type {Remote<{silences: Silence[]}>} */
  const silences = new Remote(3000);
  /** @type {Remote<{targets: Target[], deliveries: Delivery[]}>} */
  const deliveries = new Remote(3000);
  /** Deliveries ignore the filters, so their alerts may be in neither table. @type {Remote<{alerts: Alert[]}>} */
  const recent = new Remote(3000);
  /** @type {SteadyOrder<Alert & {key: string}>} */
  const order = new SteadyOrder();
  let most = FIRING_PAGE;

  function draw() {
    const filters = { kind: param("kind"), severity: param("severity") };
    const firing = [...hub.shown.alerts.values()].filter(
      (alert) =>
        [alert.kind, ""].includes(filters.kind) && [alert.severity, ""].includes(filters.severity),
    );
    const newest = firing
      .slice(-most)
      .reverse()
      .map((alert) => ({ ...alert, key: alert.id }));
    const shown = order
      .arrange(newest, holdOf("Firing alerts", "Resolved alerts"), (alert) => ({
        ...alert,
        state: "resolved",
      }))
      .slice(0, most);
    const resolved = past.read(
      withQuery("api/alerts", { ...filters, state: "resolved", limit: 30 }),
    );
    /** @param {Alert} alert */
    const rowProps = (alert) => ({ key: alert.id });
    const inForce = silences.read("api/silences");
    const sent = deliveries.read("api/deliveries");
    const named = sent?.deliveries.length ? recent.read("api/alerts")?.alerts : null;
    const more = () => {
      most += FIRING_PAGE;
      redraw();
    };
    return [
      h("h1.unseen", null, "Alerts"),
      h(
        "div.split",
        null,
        h(
          "div",
          null,
          sectionHead(
            ["Firing", tally(firing.length)],
            filterMenu("kind", "Kind", [["", "Any kind"], ...ALERT_KINDS]),
            filterMenu("severity", "Severity", [
              ["", "Any severity"],
              ...["critical", "warning", "info"].map((one) => [one, words(one)]),
            ]),
          ),
          h(
            "div.panel",
            null,
            shown.length
              ? table("Firing alerts", FIRING, shown, rowProps)
              : h("p.nothing", null, "No alert is firing."),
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
                : empty("bell", "No alert has resolved yet"),
          ),
          moreButton(past),
        ),
        h(
          "div",
          null,
          inForce && silenceList(inForce.silences),
          sent &&
            deliveryList(sent, [...hub.shown.resolved, ...(named ?? []), ...(resolved ?? [])]),
        ),
      ),
    ];
  }

  return { draw, escape: () => navigate("alerts") };
}

/** @param {Silence[]} silences */
function silenceList(silences) {
  /** @param {Silence} silence */
  const item = ({ id, matchers, comment, endsAtMs }) =>
    h(
      "li",
      { key: id, "data-passes-focus": true },
      h(
        "div.pair",
        null,
        h("div.matchers", null, Object.entries(matchers).map(matcherTag)),
        adminButton("End", () =>
          attempt(api(`api/silences/${encodeURIComponent(id)}`, "DELETE"), "Silence ended"),
        ),
      ),
      prose(`${elapsed(endsAtMs - hub.now())} left${comment && ` · ${comment}`}`, "note"),
    );
  return [
    sectionHead(["Silences", tally(silences.length)], adminButton("New silence", newSilence)),
    h(
      "div.panel",
      null,
      silences.length
        ? h("ul.stack", { "aria-label": "Silences" }, silences.map(item))
        : h("p.nothing", null, "No silence is in force."),
    ),
  ];
}

/** @param {[string, string]} matcher */
function matcherTag([field, pattern]) {
  if (field === "kind") return name(pattern === "*" ? "Any kind" : look(pattern).word, "tag");
  return name(`${field.replace(/Id$|Name$/, "")}: ${pattern}`, "tag");
}

/** @param {{targets: Target[], deliveries: Delivery[]}} data @param {Alert[]} known */
function deliveryList(data, known) {
  /** @param {string} id */
  function alertName(id) {
    const alert = hub.shown.alerts.get(id) ?? known.find((one) => one.id === id);
    return alert ? `${look(alert.kind).word}, ${alert.agent ?? alert.source}` : id;
  }
  const now = hub.now();
  /** @param {Delivery} delivery */
  const attemptLine = ({ state, alertId, alertState, attempts, atMs, error, nextAttemptAtMs }) =>
    h(
      "li.delivery",
      null,
      status(state),
      line(`${alertState === "firing" ? "Fired" : "Resolved"}: ${alertName(alertId)}`, "muted"),
      h("span.when", null, ago(atMs, now)),
      (error || attempts > 1) &&
        prose(
          [
            plural(attempts, "attempt"),
            nextAttemptAtMs && `next in ${elapsed(nextAttemptAtMs - now)}`,
            error,
          ]
            .filter(Boolean)
            .join(" · "),
          "note",
        ),
    );
  /** @param {Target} target */
  const item = (target) =>
    h(
      "li",
      { key: target.id },
      h(
        "div.pair",
        null,
        name(target.name, "who"),
        target.behind > 0 && h("span.tag", null, `${count(target.behind)} behind`),
        status(target.state),
      ),
      h(
        "ul",
        null,
        data.deliveries
          .filter((one) => one.target === target.id)
          .slice(0, MOST_DELIVERIES)
          .map(attemptLine),
      ),
    );
  return [
    sectionHead("Deliveries"),
    h(
      "div.panel",
      null,
      data.targets.length
        ? h("ul.stack", { "aria-label": "Deliveries" }, data.targets.map(item))
        : h(
            "p.nothing",
            null,
            "Alerts go nowhere else yet. Start the hub with ",
            h("code", null, "--webhook URL"),
            " to deliver them.",
          ),
    ),
  ];
}
