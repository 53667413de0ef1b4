// Session: a whole conversation in order, growing while it is live.

import { empty, facts, line, name, pending, prose, time } from "../components/content.js";
import { askBox, asksOf } from "../components/control/ask.js";
import { runState } from "../components/control/commands.js";
import { icon } from "../components/icon.js";
import { runCost, runTokens } from "../components/runs/figures.js";
import { sourceSwitch } from "../components/runs/markdown.js";
import { runTime } from "../components/runs/run-time.js";
import { trajectoryLink } from "../components/runs/trajectory-link.js";
import { look, status } from "../components/status.js";
import { h } from "../lib/dom.js";
import { cause } from "../lib/errors.js";
import { count, sum } from "../lib/format.js";
import { runPath, withQuery } from "../lib/page.js";
import { hrefWith, navigate, param } from "../lib/router.js";
import { agentName } from "../store/folders.js";
import { hub } from "../store/hub.js";
import { isLive } from "../store/mirror.js";
import { Pages } from "../store/remote.js";
import { RunRecord } from "../store/run-record.js";
import { buildTimeline } from "./run/timeline.js";
import { transcript } from "./run/transcript.js";

const PAGE = 25;
const REFRESH_MS = 10_000;
const BEHIND_MS = 300;

/** Every run of a session, read again when the live feed tells of a change. @extends {Pages<RunSummary>} */
class SessionRuns extends Pages {
  isBehind = false;

  /** @param {number} ageMs */
  isDue(ageMs) {
    return ageMs > (this.isBehind ? BEHIND_MS : REFRESH_MS);
  }

  /** @param {string} path */
  async fetch(path) {
    this.isBehind = false;
    const runs = await super.fetch(path);
    if (this.hasMore) this.more();
    return runs;
  }
}

/** An ended run is read again only if the list shows that it has changed. */
class Part extends RunRecord {
  /** @type {Maybe<RunSummary>} */
  listed = null;
  transcript = transcript();
  /** @type {Maybe<{run: RunDetail, timeline: import("./run/timeline.js").Timeline}>} */
  built = null;

  /** @param {number} ageMs */
  isDue(ageMs) {
    /** @param {Maybe<RunSummary>} run */
    const figures = (run) =>
      run && [run.status, run.llmCalls, run.toolCalls, run.errors, run.output].join();
    if (this.data && !isLive(this.data))
      return ageMs > 1000 && figures(this.data) !== figures(this.listed);
    return super.isDue(ageMs);
  }
}

/** @returns {import("../app.js").View} */
export function sessionView() {
  const list = new SessionRuns("runs", REFRESH_MS);
  /** @type {Map<string, Part>} */
  let parts = new Map();

  function draw() {
    const path = withQuery("api/runs", { sessionId: param("id"), sort: "oldest", limit: 1000 });
    const listed = param("id") ? list.read(path) : [];
    if (!listed || (param("id") && list.path !== path)) return pending(list);
    if (!listed.length)
      return empty(
        "search",
        "There is no such session",
        "Its runs may have expired, or been deleted.",
      );
    const ids = new Set(listed.map((run) => run.id));
    // A sub-agent counts in its parent's totals, and is listed under it.
    const runs = listed.filter((run) => !ids.has(run.parentId ?? ""));
    const place = (/** @type {string} */ key) => runs.findIndex((run) => run.id === param(key));
    const from = Math.max(0, place("from"));
    const to = param("to") === "end" ? runs.length : Math.max(place("to") + 1, from + PAGE);
    const shown = runs.slice(from, to);
    parts = new Map(shown.map(({ id }) => [id, parts.get(id) ?? new Part(id)]));
    /** @param {string} text @param {number} first @param {Maybe<string>} last */
    const goTo = (text, first, last) =>
      h(
        "a.button",
        { key: text, href: hrefWith({ from: runs[Math.max(0, first)].id, to: last }) },
        text,
      );
    const later = runs.length - to;
    const latest = later > 0 && goTo("Go to the latest", runs.length - PAGE, "end");
    return [
      heading(
        runs.map((run) => hub.shown.runs.get(run.id) ?? run),
        listed,
      ),
      (from > 0 || latest) &&
        h(
          "div.actions.session-paging",
          { key: "before" },
          from > 0 &&
            goTo(
              `Show earlier, of ${count(from)}`,
              from - PAGE,
              later > 0 ? runs[to - 1].id : "end",
            ),
          latest,
        ),
      h(
        "div.session",
        null,
        shown.map((run, i) => section(run, from + i + 1, /** @type {Part} */ (parts.get(run.id)))),
      ),
      later > 0 &&
        h(
          "div.actions.session-paging",
          { key: "after" },
          goTo(
            `Show more, of ${count(later)}`,
            from,
            later > PAGE ? runs[to + PAGE - 1].id : "end",
          ),
        ),
    ];
  }

  /** @param {Frame} frame */
  function hear(frame) {
    for (const part of parts.values()) part.hear(frame);
    if (frame.type !== "delta") return;
    const isListed = (/** @type {string} */ id) => list.data?.some((run) => run.id === id);
    list.isBehind ||=
      frame.runs.some(
        (patch) => patch.sessionId === param("id") || (patch.status && isListed(patch.id)),
      ) || Boolean(frame.deleted?.some(isListed));
  }

  return {
    draw,
    hear,
    escape: () => navigate(withQuery("history", { sessionId: param("id") })),
    title: () => "Session",
    moving: () => list.isBehind || Boolean(list.data?.some(isLive)),
  };
}

/** @param {RunSummary[]} runs @param {RunSummary[]} withSubAgents */
function heading(runs, withSubAgents) {
  /** @param {(run: RunSummary) => number} figure */
  const total = (figure) => sum(runs.map(figure));
  const costs = runs.flatMap((run) => run.totalCostUsd ?? []);
  const whole = {
    ...runs[0],
    llm: [],
    llmCalls: total((run) => run.llmCalls),
    totalCostUsd: costs.length ? sum(costs) : null,
    totalUsage: {
      ...runs[0].totalUsage,
      input: total((run) => run.totalUsage.input),
      output: total((run) => run.totalUsage.output),
    },
    unpricedCalls: total((run) => run.unpricedCalls),
    callsWithoutUsage: total((run) => run.callsWithoutUsage),
  };
  const sessionId = param("id");
  const failed = withSubAgents.filter((run) => run.status === "failed").length;
  /** @param {string} path @param {object} query @param {import("../lib/dom.js").Child} figure */
  const link = (path, query, figure) =>
    h("a.figure-link", { href: withQuery(path, { sessionId, ...query }) }, figure);
  return h(
    "div.run-heading",
    null,
    h("div.run-title", null, h("h1", null, "Session"), name(sessionId, "muted")),
    h("div.actions", null, sourceSwitch(), trajectoryLink(runs[0])),
    facts(
      [
        ["Started", time(runs[0].startedAtMs)],
        ["Runs", link("history", {}, count(runs.length))],
        [
          "Sub-agents",
          withSubAgents.length > runs.length &&
            link("history", {}, count(withSubAgents.length - runs.length)),
        ],
        ["Failed", failed ? link("history", { status: "failed" }, count(failed)) : "0"],
        ["Tokens", runTokens(whole)],
        ["Cost", link("history", { sort: "cost" }, runCost(whole))],
      ],
      "figures",
    ),
  );
}

/** @param {RunSummary} listed @param {number} number @param {Part} part */
function section(listed, number, part) {
  part.listed = listed;
  const run = part.current();
  const live = hub.shown.runs.get(listed.id);
  const now = live ?? listed;
  if (run && part.built?.run !== run) part.built = { run, timeline: buildTimeline(run) };
  const reason = now.error ?? (now.status === "completed" ? null : (now.outcome ?? now.endReason));
  return h(
    "section.panel.session-run",
    { key: listed.id, "aria-label": `Run ${number}` },
    h(
      "a.session-run-head",
      { href: runPath(listed.id), "data-item": true },
      h("span.muted", null, number),
      name(agentName(listed), "who"),
      status(live ? runState(live) : listed.status),
      h("span.when.spacer", null, runCost(now)),
      h("span.when", null, runTime(now, hub.now())),
      h("span.when", null, time(listed.startedAtMs)),
    ),
    part.built ? part.transcript({ ...part.built, live }) : pending(part),
    live &&
      asksOf(live).map((asked) =>
        h(
          "div.notice.asking",
          { key: asked.key, "data-tone": look("waiting").tone },
          askBox(asked),
        ),
      ),
    reason && h("div.session-note", null, prose(cause(reason), "muted")),
    run?.children.map((child) =>
      h(
        "a.session-note",
        { key: child.id, href: runPath(child.id) },
        icon("child"),
        name(child.agent, "who"),
        status(child.status),
        line(child.prompt, "muted"),
      ),
    ),
  );
}
