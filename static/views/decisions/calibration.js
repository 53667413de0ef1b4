// Confidence against success: an agent that knows itself lies on the diagonal.

import { h } from "../../lib/dom.js";
import { cssPercent, percent, plural, sum } from "../../lib/format.js";

const BANDS = 10;

/** @param {LoggedDecision[]} decisions */
export function calibration(decisions) {
  const judged = decisions.filter(
    (decision) => decision.outcome !== null && decision.confidence !== null,
  );
  const bands = [
    ...Map.groupBy(judged, ({ confidence }) =>
      Math.min(BANDS - 1, Math.floor((confidence ?? 0) * BANDS)),
    ).values(),
  ];
  const largest = Math.max(...bands.map((band) => band.length));
  const dots = bands.map((band) => {
    const confidence = sum(band.map((decision) => decision.confidence ?? 0)) / band.length;
    const success = band.filter((decision) => decision.outcome === "success").length / band.length;
    const text = `${percent(confidence)} confident, ${percent(success)} successful, over ${plural(band.length, "decision")}`;
    const size = `${Math.round(6 + 10 * Math.sqrt(band.length / largest))}px`;
    return h("span.dot", {
      role: "img",
      "aria-label": text,
      title: text,
      style: { left: cssPercent(confidence), bottom: cssPercent(success), width: size },
    });
  });
  return h(
    "figure.panel.chart",
    null,
    h(
      "figcaption",
      null,
      h("strong", null, "Success by confidence"),
      h("span.hint", null, "Under the line is overconfident"),
    ),
    h(
      "div.plot",
      null,
      h(
        "div.scale.upright",
        null,
        h("span", null, "100%"),
        h("span", null, "50%"),
        h("span", null, "0%"),
      ),
      h(
        "div.plot-area",
        null,
        h(
          "svg",
          { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
          h("path", { d: "M0 1 1 0" }),
        ),
        dots.length
          ? dots
          : h("p.muted", null, "No decision has both a confidence and an outcome yet"),
      ),
      h(
        "div.scale",
        null,
        h("span", null, "0% confident"),
        h("span", null, "50%"),
        h("span", null, "100%"),
      ),
    ),
  );
}
