// Run: everything that one run did, growing while it is live.

import { empty, pending } from "../../components/content.js";
import { segments } from "../../components/controls.js";
import { sourceSwitch } from "../../components/runs/markdown.js";
import { h } from "../../lib/dom.js";
import { clamp } from "../../lib/format.js";
import { lastList, navigate, numberParam, param, setParams } from "../../lib/router.js";
import { hub } from "../../store/hub.js";
import { isLive } from "../../store/mirror.js";
import { RunRecord } from "../../store/run-record.js";
import { finder } from "./find.js";
import { heading } from "./heading.js";
import { inspector } from "./inspector.js";
import { buildTimeline, reached, roundStep } from "./timeline.js";
import { eventLog, transcript } from "./transcript.js";
import { isZoomed, waterfall } from "./waterfall.js";

/**
 * What the parts of this view draw from. Times count from the run's start.
 * @typedef {object} Scene
 * @property {RunDetail} run
 * @property {LiveRun | undefined} live
 * @property {import("./timeline.js").Timeline} timeline
 * @property {number} head how far the run has got
 * @property {number} end where the axis ends
 * @property {Maybe<number>} at the scrubbed moment
 * @property {import("./timeline.js").Item | undefined} selected
 */

/** @param {string} id @returns {import("../../app.js").View} */
export function runView(id) {
  const record = new RunRecord(id);
  const top = heading();
  const find = finder();
  const tabs = new Map([
    ["", waterfall()],
    ["transcript", transcript()],
    ["events", eventLog()],
  ]);
  /** @type {Maybe<Pick<Scene, "run" | "timeline">>} */
  let built = null;

  /** @param {RunDetail} run @returns {Scene} */
  function sceneOf(run) {
    if (built?.run !== run) built = { run, timeline: buildTimeline(run) };
    const { timeline } = built;
    const head = reached(run, timeline, hub.now());
    // A live axis grows in steps, so that bars lengthen instead of sliding.
    const step = roundStep(Math.max(head, 5000), 3);
    const at = numberParam("at");
    return {
      ...built,
      live: hub.shown.runs.get(run.id),
      head,
      end: isLive(run) ? Math.ceil((head * 1.05) / step) * step : head,
      at: at === null ? null : clamp(at, timeline.start, head),
      // A list knows that a run has errors, but not which calls they are.
      selected: param("item") === "error" ? timeline.errors[0] : timeline.byKey.get(param("item")),
    };
  }

  function draw() {
    const run = record.current();
    if (record.error?.status === 404) {
      return empty(
        "search",
        "There is no such run",
        "It may have expired, or been deleted. ",
        h("a", { href: "history" }, "Search the history"),
        ".",
      );
    }
    if (!run) return pending(record);
    const scene = sceneOf(run);
    const tab = tabs.has(param("tab")) ? param("tab") : "";
    const { box, stepper, notice } = find(run);
    return [
      top(scene),
      h(
        "div.split",
        null,
        h("div", null, toolbar(scene, tab, box), notice, tabs.get(tab)?.(scene)),
        inspector(scene, stepper),
      ),
    ];
  }

  function goBack() {
    if (param("item")) setParams({ item: null });
    else if (param("at")) setParams({ at: null });
    else navigate(cameFrom(record.data));
  }

  return {
    draw,
    escape: goBack,
    hear: (frame) => record.hear(frame),
    title: () => record.data?.agent.slice(0, 80) ?? "Run",
    moving: () => record.data !== null && isLive(record.data),
  };
}

/** The list that was open before this run. @param {Maybe<RunDetail>} run */
const cameFrom = (run) => lastList()?.href ?? (run && !isLive(run) ? "history" : "./");

/** @param {Scene} scene @param {string} tab @param {import("../../lib/dom.js").Child} findBox */
function toolbar(scene, tab, findBox) {
  return h(
    "div.toolbar",
    null,
    segments(
      "Show as",
      [
        ["", "Waterfall"],
        ["transcript", "Transcript"],
        ["events", "Events"],
      ],
      tab,
      (chosen) => setParams({ tab: chosen }),
    ),
    tab === "" &&
      scene.timeline.items.length > 20 &&
      segments(
        "Time axis",
        [
          ["run", "Whole run"],
          ["rows", "Rows in sight"],
        ],
        isZoomed(scene) ? "rows" : "run",
        (zoom) => setParams({ zoom }),
      ),
    sourceSwitch(),
    findBox,
  );
}
