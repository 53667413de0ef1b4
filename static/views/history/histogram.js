// Runs over time. Clicking a bar, or dragging over several, picks that time range.

import { h } from "../../lib/dom.js";
import {
  clamp,
  count,
  cssPercent,
  DAY,
  dayAlone,
  dayAndTime,
  MINUTE,
  moment,
  plural,
  sum,
} from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";
import { hrefWith, setParams } from "../../lib/router.js";
import { hub } from "../../store/hub.js";

export function histogram() {
  /** The bars at the two ends of a drag. @type {Maybe<number[]>} */
  let drag = null;

  /** @param {Maybe<RunHistogram>} data @param {import("../../lib/dom.js").Child} link */
  return (data, link) => {
    const { buckets, bucketMs } = data ?? { buckets: [], bucketMs: 0 };
    const top = Math.max(1, ...buckets.map((bucket) => bucket.runs));
    const [low, high] = drag?.toSorted((a, b) => a - b) ?? [-1, -1];
    /** @param {number} atMs */
    const when = (atMs) =>
      bucketMs < MINUTE
        ? moment(atMs, hub.now())
        : (bucketMs < DAY ? dayAndTime : dayAlone).format(atMs);
    /** @param {PointerEvent} event */
    const barAt = (event) => {
      const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
      return clamp(
        Math.floor(((event.clientX - box.left) / box.width) * buckets.length),
        0,
        buckets.length - 1,
      );
    };
    /** @param {Maybe<number[]>} ends */
    const dragTo = (ends) => {
      drag = ends;
      redraw();
    };
    const dragging = buckets.length > 0 && {
      onpointerdown(/** @type {PointerEvent} */ event) {
        if (event.button !== 0) return;
        /** @type {Element} */ (event.currentTarget).setPointerCapture(event.pointerId);
        dragTo([barAt(event), barAt(event)]);
      },
      onpointermove: (/** @type {PointerEvent} */ event) => drag && dragTo([drag[0], barAt(event)]),
      onpointercancel: () => dragTo(null),
      onpointerup() {
        const [first, last] = (drag ?? [])
          .toSorted((a, b) => a - b)
          .map((i) => buckets[Math.min(i, buckets.length - 1)]);
        if (first) setParams({ since: first.startMs, until: last.endMs - 1, last: null });
        dragTo(null);
      },
    };
    const total = sum(buckets.map((bucket) => bucket.runs));
    const failed = sum(buckets.map((bucket) => bucket.failed));
    const end = buckets.at(-1)?.endMs;
    return h(
      "figure.panel.chart",
      null,
      h(
        "figcaption",
        null,
        h("strong", null, data ? plural(total, "run") : "Runs"),
        failed > 0 &&
          h(
            "span.key",
            { "data-tone": "bad" },
            h("a", { href: hrefWith({ status: "failed" }) }, `${count(failed)} failed`),
          ),
        total > 0 && link,
        h("span.hint", null, "Drag to pick a range"),
      ),
      h(
        "div.columns.pickable",
        { role: "img", "aria-label": "Runs over time", ...dragging },
        buckets.map((bucket, i) =>
          h(
            "div.column",
            {
              class: i >= low && i <= high && "picked",
              title: `${when(bucket.startMs)}: ${plural(bucket.runs, "run")}, ${count(bucket.failed)} failed`,
            },
            bucket.failed > 0 &&
              h("span", { "data-tone": "bad", style: { height: cssPercent(bucket.failed / top) } }),
            bucket.runs > bucket.failed &&
              h("span", {
                "data-tone": "quiet",
                style: { height: cssPercent((bucket.runs - bucket.failed) / top) },
              }),
          ),
        ),
      ),
      h(
        "div.scale",
        null,
        end != null &&
          [0, 0.25, 0.5, 0.75, 1].map((share) =>
            h("span", null, when(buckets[Math.round(share * buckets.length)]?.startMs ?? end)),
          ),
      ),
    );
  };
}
