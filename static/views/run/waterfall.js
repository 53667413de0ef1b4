// One row for each turn, call, wait, decision and alert, against a time axis.

import { empty, line, name } from "../../components/content.js";
import { fieldValue } from "../../components/controls.js";
import { icon } from "../../components/icon.js";
import { toolElapsed } from "../../components/runs/tool-meter.js";
import { look } from "../../components/status.js";
import { VirtualList } from "../../components/virtual-list.js";
import { h } from "../../lib/dom.js";
import { clamp, cssPercent, duration, elapsed, offset, parseOffset } from "../../lib/format.js";
import { guardingPresses } from "../../lib/presses.js";
import { adjustParams, param, setParams } from "../../lib/router.js";
import { pointedList } from "../../lib/steady.js";
import { hub } from "../../store/hub.js";
import { overviewStrip } from "./overview.js";
import { isOpenAt, ordinal, roundStep, timeSoFar } from "./timeline.js";

/** @typedef {import("./timeline.js").Item} Item @typedef {import("./index.js").Scene} Scene */

const ROW_HEIGHT = 28;
// On one axis, a run of more rows than this has bars too thin to read.
const ZOOM_ABOVE = 80;

/** @param {Scene} scene */
export const isZoomed = ({ timeline }) =>
  (param("zoom") || (timeline.items.length > ZOOM_ABOVE ? "rows" : "run")) === "rows";

export function waterfall() {
  /** @type {VirtualList<Item>} */
  const list = new VirtualList();
  const overview = overviewStrip();
  let revealed = "";
  /** @type {Maybe<number>} */
  let revealedAt = null;
  let rows = 0;

  /** Keep the newest row in sight, for someone who is watching the end. @param {number} length */
  function follow(length) {
    const wasAtEnd = rows > 0 && list.visible[1] >= rows;
    if (length > rows && wasAtEnd && !pointedList())
      requestAnimationFrame(() => guardingPresses(() => list.reveal(length - 1, 0.85)));
    rows = length;
  }

  /** @param {Scene} scene */
  return (scene) => {
    const { timeline, selected } = scene;
    const { items } = timeline;
    if (!items.length) return h("div.panel", null, empty("ring", "This run has no calls"));
    list.place(items, ROW_HEIGHT);
    if (!selected && scene.at === null) follow(items.length);
    // Only a link from elsewhere selects a row that may be out of sight.
    if (selected && revealed !== selected.key && list.width) {
      revealed = selected.key;
      if (!document.activeElement?.matches(".span-row")) list.reveal(items.indexOf(selected));
    }
    if (scene.at !== null && scene.at !== revealedAt && list.width && !selected) {
      const { at } = scene;
      // A drag along a short run must not scroll the strip from under the pointer.
      if (items.length > ZOOM_ABOVE || !document.activeElement?.matches("[type=range]"))
        list.reveal(items.findLastIndex((item) => item.start <= at));
      revealedAt = at;
    }
    const zoom = isZoomed(scene) ? timesOf(items.slice(...list.visible), scene) : null;
    const [from, to] = zoom ?? [timeline.start, scene.end];
    /** @param {number} ms */
    const share = (ms) => clamp((ms - from) / (to - from), 0, 1);
    /** @param {number} at */
    const scrub = (at) => adjustParams({ at, item: null });
    const ticks = axisTicks(from, to, list.width < 640 ? 3 : 6);
    const gridlines = ticks.map(([ms]) => h("span", { style: { left: cssPercent(share(ms)) } }));
    const { at } = scene;
    return h(
      "div.panel.waterfall",
      null,
      h(
        "div.waterfall-head",
        null,
        h(
          "div.scrubber",
          null,
          h(
            "p",
            null,
            timeField(scene, scrub),
            h(
              "span.note",
              null,
              at === null ? "Type or drag to a moment" : `of ${offset(scene.head)}`,
            ),
          ),
          overview(scene, zoom, scrub),
        ),
        h(
          "div.span-row.axis",
          { "aria-hidden": "true" },
          h("span", null, "Step"),
          h("span.span-time", null, "Took"),
          h(
            "span.track",
            null,
            ticks.map(([ms, text]) => h("span", { style: { left: cssPercent(share(ms)) } }, text)),
          ),
        ),
      ),
      h(
        "div.waterfall-body",
        null,
        list.draw({ "aria-label": "Waterfall", "data-steady": "waterfall" }, (item) =>
          row(item, scene, share),
        ),
        h(
          "div.gridlines",
          null,
          gridlines,
          at !== null &&
            at >= from &&
            at <= to &&
            h("span.cursor", { style: { left: cssPercent(share(at)) } }),
        ),
      ),
      scene.live &&
        list.visible[1] < items.length &&
        h(
          "button.button.small.latest",
          { type: "button", onclick: () => list.reveal(items.length - 1, 0.85) },
          "Go to the latest",
        ),
    );
  };
}

/** @param {Scene} scene @param {(at: number) => void} scrub */
function timeField({ at, head }, scrub) {
  /** @param {Event} event */
  function onchange(event) {
    const field = /** @type {HTMLInputElement} */ (event.target);
    const typed = parseOffset(fieldValue(event));
    field.setCustomValidity(
      typed === null ? "Type a time such as 90, 12.5 s, 1:30 or 800 ms." : "",
    );
    if (typed === null) field.reportValidity();
    else scrub(typed);
  }
  return h("input.time-field", {
    "aria-label": "Go to a time in the run",
    placeholder: offset(head),
    value: at === null ? "" : offset(at, 1),
    onchange,
  });
}

/** The stretch of time that some rows cover. @param {Item[]} rows @param {Scene} scene */
function timesOf(rows, { timeline, head, end }) {
  const calls = rows.filter((item) => item.span?.kind !== "turn");
  if (!calls.length) return [timeline.start, end];
  const from = rows[0].start;
  return [from, Math.max(from + 1, ...calls.map((item) => item.end ?? head))];
}

/** @param {number} from @param {number} to @param {number} parts @returns {[number, string][]} */
function axisTicks(from, to, parts) {
  const step = roundStep(to - from, parts);
  const ticks = [];
  for (let ms = Math.ceil(Math.max(0, from) / step) * step; ms < to - step / 2; ms += step)
    ticks.push(ms);
  return ticks.map((ms) => [ms, ms ? offset(ms, step) : "0"]);
}

/** @param {Item} item @param {Scene} scene @param {(ms: number) => number} share */
function row(item, scene, share) {
  const { run, live, at, selected } = scene;
  const { span } = item;
  const open = live?.llm.find(({ n }) => n === span?.n);
  const streaming = open?.partial || open?.progress;
  const failed =
    span &&
    ["error", "interrupted", "lost", "denied", "abandoned", "cancelled", "never started"].includes(
      item.state,
    );
  const isTagged =
    item.command ||
    (span && ["denied", "abandoned", "cancelled", "never started"].includes(item.state)) ||
    (span?.kind === "wait" && span.resolution !== null && span.outcome !== null) ||
    (item.state === "waiting" && span?.kind !== "wait");
  const classes = [
    span?.kind ?? "mark",
    run.turns.length && span?.kind !== "turn" && "inner",
    at !== null && !isOpenAt(item, at) && "aside",
  ];
  return h(
    "button.span-row",
    {
      type: "button",
      class: classes.filter(Boolean).join(" "),
      "data-item": true,
      "data-tone": item.tone,
      "aria-pressed": String(item === selected),
      onclick: () => setParams({ item: item === selected ? null : item.key }),
    },
    h(
      "span.span-name",
      null,
      icon(failed ? look(item.state).shape : item.shape),
      ordinal(item),
      line(item.label, "span-label"),
      span?.branch && name(span.branch, "tag"),
      line(streaming ? streaming.slice(0, 200) : item.detail, "span-detail"),
      h("span", { class: isTagged ? "tag" : "unseen" }, look(item.state).word),
    ),
    h("span.span-time", null, span && took(span, scene)),
    h(
      "span.track",
      null,
      span
        ? bar(item, span, scene, share)
        : h("span.pin", { style: { left: cssPercent(share(item.start)) } }, icon(item.shape)),
    ),
  );
}

/** @param {AnySpan} span @param {Scene} scene */
function took(span, { run, live, head }) {
  if (span.endOffsetMs !== null) return duration(span.durationMs);
  // The same count as on the tool's meter, in its panel and on Live.
  const tool = live?.tools.find(({ n }) => n === span.n);
  return elapsed(tool ? toolElapsed(tool, hub.now()) : timeSoFar(span, run.waits, head));
}

/** @param {Item} item @param {AnySpan} span @param {Scene} scene @param {(ms: number) => number} share */
function bar({ start, end, state }, span, { head, run }, share) {
  const left = share(start);
  const width = share(end ?? head) - left;
  const firstToken =
    span.kind === "llm" && span.firstTokenMs !== null && width > 0
      ? (share(start + span.firstTokenMs) - left) / width
      : 0;
  // Waits do not count toward the threshold.
  const waited = run.waits.length
    ? (end ?? head) - start - (span.durationMs ?? timeSoFar(span, run.waits, head))
    : 0;
  const threshold =
    span.kind === "tool" && span.thresholdMs !== null && state !== "waiting"
      ? start + waited + span.thresholdMs
      : Infinity;
  const near = threshold <= (end ?? Infinity) && share(threshold) < 1;
  return [
    h("span.bar", {
      style: {
        left: cssPercent(left),
        width: cssPercent(width),
        "--first-token": cssPercent(firstToken),
      },
    }),
    near &&
      h("span.limit", { title: "Slow threshold", style: { left: cssPercent(share(threshold)) } }),
  ];
}
