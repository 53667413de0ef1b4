// The last few things to resolve, under "Needs you".

import { forWhom, howOften, incidentPath } from "../../components/alerts/incident.js";
import { alertSentence } from "../../components/alerts/need.js";
import { line, name, sectionHead } from "../../components/content.js";
import { resolutionOf } from "../../components/control/resolution.js";
import { statusIcon } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { ago } from "../../lib/format.js";
import { alertKinds, runPath } from "../../lib/page.js";
import { whoseAlert } from "../../store/attention.js";
import { ResolvedAlerts } from "../../store/resolved.js";

const FILTERS = { kind: alertKinds.filter((kind) => kind !== "your_turn").join(), limit: 5 };

export function resolvedList() {
  const resolved = new ResolvedAlerts();
  /** @param {number} now */
  return (now) => {
    const items = resolved.matching(FILTERS)?.map((entry) => item(entry, now)) ?? [];
    return (
      items.length > 0 && h("div.resolved", null, sectionHead("Resolved"), h("ul", null, items))
    );
  };
}

/** @param {import("../../store/resolved.js").Entry} entry @param {number} now */
function item({ key, alert, incident }, now) {
  const isAsk = alert.kind === "input_needed";
  const own = alert.run ? runPath(alert.run, alert.call) : "alerts";
  return h(
    "li",
    { key },
    h(
      "a",
      { href: incident ? incidentPath(incident.id) : own },
      statusIcon((isAsk && alert.resolution) || "resolved"),
      name(incident ? `${forWhom(incident)}, ${howOften(incident)}` : whoseAlert(alert), "who"),
      h("span.when", null, ago(alert.resolvedAtMs ?? now, now)),
      isAsk && line(resolutionOf(alert), "muted"),
      line(incident?.title ?? alertSentence(alert, now), "muted"),
    ),
  );
}
