// History: search, filter and sort past runs.

import { empty, line, name, pending, table, time } from "../../components/content.js";
import { filterMenu, moreButton } from "../../components/controls.js";
import { icon } from "../../components/icon.js";
import { runCost, runTokens } from "../../components/runs/figures.js";
import { indexBehind, matchLinks, matchPath } from "../../components/runs/matches.js";
import { runTime } from "../../components/runs/run-time.js";
import { status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { cause } from "../../lib/errors.js";
import { count, duration, MINUTE, moment } from "../../lib/format.js";
import { navigate, param } from "../../lib/router.js";
import { agentName } from "../../store/folders.js";
import { hub } from "../../store/hub.js";
import { Pages, Remote } from "../../store/remote.js";
import { filterBar, filteredRoute, filteredView, isFiltered } from "./filters.js";
import { histogram } from "./histogram.js";

const REFRESH_MS = 5000;
const SORTS = [
  ["", "Newest first"],
  ["oldest", "Oldest first"],
  ["cost", "Dearest first"],
  ["duration", "Longest first"],
];

/** @returns {import("../../components/content.js").Column<ListedRun>[]} */
function columns() {
  /** @type {(import("../../components/content.js").Column<ListedRun> | false)[]} */
  const all = [
    ["Status", (run) => status(run.status), "status-column"],
    [
      "Agent",
      (run) =>
        h(
          "a.row-link",
          { href: matchPath(run), "data-item": true },
          run.parentId && icon("child"),
          name(agentName(run)),
        ),
      "name-column",
    ],
    ["Prompt", promptAndMatches, "main-column"],
    // Matches need its room.
    !param("q") && [
      "Result",
      (run) =>
        line(run.error ? cause(run.error) : (run.outcome ?? run.output ?? run.endReason), "muted"),
      "extra",
    ],
    ["Calls", (run) => count(run.llmCalls + run.toolCalls), "number minor"],
    ["Tokens", (run) => runTokens(run, true), "number minor"],
    ["Cost", (run) => runCost(run, true), `${"number"} cost-a-run`],
    // The order goes by the time at work, which leaves out waits for a person.
    param("sort") === "duration"
      ? ["At work", (run) => duration(run.durationMs), "number"]
      : ["Time", (run) => runTime(run, hub.now()), "number minor"],
    ["Started", (run) => time(run.startedAtMs), "time-column"],
  ];
  return all.filter((column) => column !== false);
}

/** @param {ListedRun} run */
function promptAndMatches(run) {
  const prompt = line(run.prompt ?? run.name ?? run.runId);
  return run.matches?.length ? h("div.found", null, prompt, matchLinks(run)) : prompt;
}

/** @extends {Pages<ListedRun>} */
class Runs extends Pages {
  isIndexBehind = false;

  /** @param {RunList} answer */
  itemsOf(answer) {
    this.isIndexBehind = Boolean(answer.indexBehind);
    return answer.runs;
  }
}

/** @returns {import("../../app.js").View} */
export function historyView() {
  const runs = new Runs("runs", REFRESH_MS);
  /** @type {Remote<RunHistogram>} */
  const counts = new Remote(Infinity);
  /** The list that the histogram was last read for. @type {Maybe<RunSummary[]>} */
  let counted = null;
  // It is read whenever the list is, so that their counts agree.
  counts.isDue = () => {
    const isBehind = counted !== runs.data;
    counted = runs.data;
    return isBehind;
  };
  /** @type {Remote<Health>} */
  const health = new Remote(10 * MINUTE);
  const chart = histogram();
  const filters = filterBar();

  function draw() {
    const found = runs.read(filteredRoute("api/runs", { sort: param("sort") }));
    const joinedAtMs = health.read("healthz")?.historySinceMs;
    const usage = h("a.to-usage", { href: filteredView("usage") }, "What they cost");
    return [
      h("h1.unseen", null, "History"),
      filters.draw(found ?? [], filterMenu("sort", "Order", SORTS)),
      joinedAtMs != null &&
        h(
          "p.notice",
          { "data-tone": "quiet" },
          icon("info"),
          `This cluster lacks part of the history from before ${moment(joinedAtMs, hub.now())}.`,
        ),
      // The hub refuses to count while its index is behind.
      runs.isIndexBehind
        ? indexBehind()
        : chart(counts.read(filteredRoute("api/runs/histogram")), usage),
      h("div.panel", null, found ? results(found) : pending(runs)),
      moreButton(runs),
    ];
  }

  return { draw, escape: () => navigate("history") };
}

/** @param {ListedRun[]} runs */
const results = (runs) =>
  runs.length ? table("Runs", columns(), runs, (run) => ({ key: run.id })) : noRuns("history");

/** @param {string} path of the view with no filter */
export const noRuns = (path) =>
  isFiltered()
    ? empty("search", "No run matches", h("a", { href: path }, "Clear the filters"))
    : empty(
        "ring",
        "No runs yet",
        h("a", { href: "connect" }, "Connect an agent"),
        ", and its runs are kept here.",
      );
