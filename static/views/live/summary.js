// The counts that filter the runs, and the last two minutes' activity.

import { sparkline } from "../../components/sparkline.js";
import { look, status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { compact, count, MINUTE, money, NOTHING, sum } from "../../lib/format.js";
import { param, setParams } from "../../lib/router.js";

/** @param {Record<string, number>} counts @param {Maybe<Pulse>} pulse */
export function summary(counts, pulse) {
  return h(
    "div.summary",
    null,
    h(
      "div.counts",
      { role: "group", "aria-label": "Filter the runs" },
      Object.entries(counts).map(countButton),
    ),
    h(
      "div.pulse",
      null,
      rate(pulse, "tokens", "Tokens out", compact),
      rate(pulse, "toolCalls", "Tool calls", compact),
      rate(pulse, "errors", "Errors", compact),
      rate(pulse, "costUsd", "Cost", money),
    ),
  );
}

/** @param {[string, number]} entry */
function countButton([filter, value]) {
  const chosen = param("show") === filter;
  return h(
    "button.count",
    {
      type: "button",
      "data-tone": look(filter).tone,
      "aria-pressed": String(chosen),
      title:
        filter === "failed" &&
        "Failed or lost in the last five minutes, or with an alert that still fires",
      onclick: () => setParams({ show: chosen ? null : filter }),
    },
    status(filter, value ? undefined : "quiet"),
    h("span.figure", { class: !value && "muted" }, count(value)),
  );
}

/**
 * @param {Maybe<Pulse>} pulse @param {Exclude<keyof Pulse, "atMs" | "stepMs">} series
 * @param {string} label @param {(value: number) => string} format
 */
function rate(pulse, series, label, format) {
  const steps = pulse?.[series] ?? [];
  const lastMinute = pulse && sum(steps.slice(-Math.round(MINUTE / pulse.stepMs)));
  return h(
    "div.rate",
    { title: `${label} in the last minute. The bars cover two.` },
    h("span.label", null, label),
    h(
      "span.figure",
      { class: !lastMinute && "muted" },
      lastMinute == null ? NOTHING : format(lastMinute),
      h("small", null, "/min"),
    ),
    sparkline(steps, series === "errors" ? "bad" : "quiet"),
  );
}
