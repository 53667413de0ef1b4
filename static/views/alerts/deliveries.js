// Each webhook or chat target: what is failing first, then what it was sent last.

import { actionButton } from "../../components/action-button.js";
import { presentFailure } from "../../components/alerts/target-state.js";
import { line, name, prose, sectionHead } from "../../components/content.js";
import { attempt } from "../../components/overlay.js";
import { look, status, statusIcon } from "../../components/status.js";
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { ago, count, elapsed, plural, SECOND } from "../../lib/format.js";
import { isAdmin, runPath, withQuery } from "../../lib/page.js";
import { whoseAlert } from "../../store/attention.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";

const MAX_ROWS = 6;

export function deliveryList() {
  /** @type {Remote<DeliveryList>} */
  const remote = new Remote(2000);
  return () => {
    const data = remote.read("api/deliveries");
    return (
      data && [
        sectionHead("Deliveries"),
        h(
          "div.panel",
          { key: "deliveries" },
          data.targets.length
            ? h(
                "ul.stack",
                { "aria-label": "Deliveries" },
                data.targets.map((target) => targetItem(target, data)),
              )
            : h(
                "p.nothing",
                null,
                "Alerts go nowhere else yet. Start the hub with ",
                h("code", null, "--webhook URL"),
                " to deliver them.",
              ),
        ),
      ]
    );
  };
}

/** @param {Target} target @param {DeliveryList} data */
function targetItem(target, { deliveries, alerts }) {
  const { id, lastTest } = target;
  const failure = presentFailure(target);
  const own = deliveries
    .filter((one) => one.target === id)
    .sort((a, b) => Number(b.state === "retrying") - Number(a.state === "retrying"));
  /** @param {TrialList} answer */
  const tested = ({ results: [{ error }] }) =>
    error ? `The test failed: ${error}` : "The test alert arrived";
  const test = () => attempt(api(withQuery("api/alerts/test", { target: id }), "POST"), tested);
  const retry = () => attempt(api(`api/targets/${id}/retry`, "POST"), "Retrying now");
  return h(
    "li",
    { key: id },
    h(
      "div.pair",
      null,
      name(target.name, "who"),
      target.behind > 0 && h("span.tag", null, `${count(target.behind)} behind`),
      status(target.state),
    ),
    failure && h("p.prose.toned", { "data-tone": "warn" }, `Now: ${failure}`),
    h(
      "div.actions.target-actions",
      null,
      actionButton(id, "Send a test", test, { allowed: isAdmin }),
      target.state === "retrying" && actionButton(id, "Retry now", retry, { allowed: isAdmin }),
      lastTest &&
        prose(`Tested ${ago(lastTest.atMs, hub.now())}: ${lastTest.error ?? "it arrived"}`, "note"),
    ),
    h(
      "ul",
      null,
      own.slice(0, MAX_ROWS).map((one) =>
        row(
          one,
          alerts.find((alert) => alert.id === one.alertId),
        ),
      ),
    ),
  );
}

/** @param {Delivery} delivery @param {Alert} [alert] none once it has expired */
function row({ state, change, alertState, attempts, atMs, error, nextAttemptAtMs }, alert) {
  const now = hub.now();
  // What an earlier attempt met may no longer hold. The target's heading has the present reason.
  const reason = state === "failed" && error;
  const about = alert
    ? [look(alert.kind).word, whoseAlert(alert), alert.toolName ?? alert.model]
        .filter(Boolean)
        .join(", ")
    : "an alert that is no longer kept";
  const next =
    nextAttemptAtMs &&
    (nextAttemptAtMs - now < SECOND ? "next is due" : `next in ${elapsed(nextAttemptAtMs - now)}`);
  return h(
    "li.delivery",
    { key: change },
    statusIcon(state),
    h(
      "a.muted",
      { href: alert?.run && runPath(alert.run, `alert-${alert.id}`), title: alert?.message },
      line(`${alertState === "firing" ? "Fired" : "Resolved"}: ${about}`),
    ),
    h("span.when", null, ago(atMs, now)),
    (error || attempts > 1) &&
      prose([plural(attempts, "attempt"), next, reason].filter(Boolean).join(" · "), "note"),
  );
}
