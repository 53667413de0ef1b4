// The whole run in lanes, under a scrubber that picks a moment.

import { fieldValue } from "../../components/controls.js";
import { h } from "../../lib/dom.js";
import { cssPercent, offset } from "../../lib/format.js";

/** @typedef {import("./timeline.js").Timeline} Timeline @typedef {import("./timeline.js").Item} Item */

const WIDTH = 1000;
const HEIGHT = 36;
const LEAST_BAR = 2.5;
const LEAST_TROUBLE = 4;
const SCRUB_STEPS = 500;

export function overviewStrip() {
  /** @type {{timeline?: Timeline, end?: number, paths: [string, string][]}} */
  let settled = { paths: [] };

  /**
   * @param {import("./index.js").Scene} scene @param {Maybe<number[]>} zoom the times that the rows show
   * @param {(at: number) => void} scrub
   */
  return ({ timeline, end, head, at }, zoom, scrub) => {
    const { start } = timeline;
    /** @param {number} ms */
    const share = (ms) => (ms - start) / (end - start);
    if (settled.timeline !== timeline || settled.end !== end) {
      const closed = timeline.items.filter((item) => item.end !== null);
      settled = { timeline, end, paths: paths(closed, timeline.lanes, share, head) };
    }
    const all = [...settled.paths, ...paths(timeline.open, timeline.lanes, share, head)];
    return h(
      "div.overview",
      null,
      h(
        "svg",
        { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        all.map(([tone, d]) => h("path", { "data-tone": tone, d })),
      ),
      zoom &&
        h("span.overview-zoom", {
          style: { left: cssPercent(share(zoom[0])), right: cssPercent(1 - share(zoom[1])) },
        }),
      h("input", {
        type: "range",
        class: at === null && "resting",
        "aria-label": "Scrub through the run",
        "aria-valuetext": offset(at ?? head),
        min: start,
        max: end,
        step: Math.max(1, (end - start) / SCRUB_STEPS),
        value: at ?? head,
        oninput: (/** @type {Event} */ event) =>
          scrub(Math.min(Math.round(Number(fieldValue(event))), Math.floor(head))),
      }),
    );
  };
}

/**
 * One path for each tone, so that 5,000 calls cost a few elements.
 * @param {Item[]} items @param {number} lanes @param {(ms: number) => number} share @param {number} head
 * @returns {[string, string][]}
 */
function paths(items, lanes, share, head) {
  const pitch = Math.min(12, HEIGHT / lanes);
  const margin = (HEIGHT - pitch * lanes) / 2;
  /** Trouble is drawn last, on top. @type {Record<string, string>} */
  const byTone = { quiet: "", good: "", active: "", wait: "", warn: "", bad: "" };
  /** @type {Map<string, number>} */
  const drawnTo = new Map();
  for (const item of items) {
    if (!item.span || item.span.kind === "turn") continue;
    const x = share(item.start) * WIDTH;
    const width = Math.max(
      item.tone === "good" ? LEAST_BAR : LEAST_TROUBLE,
      share(item.end ?? head) * WIDTH - x - 1,
    );
    const track = `${item.tone} ${item.lane}`;
    if (x + width < (drawnTo.get(track) ?? 0) + LEAST_BAR) continue;
    drawnTo.set(track, x + width);
    const y = margin + item.lane * pitch + 1;
    byTone[item.tone] += `M${x.toFixed(1)} ${y}h${width.toFixed(1)}v${pitch - 2}H${x.toFixed(1)}Z`;
  }
  return Object.entries(byTone).filter(([, d]) => d);
}
