// Connect: how to send events here, who does, and why any were turned away.

import {
  block,
  empty,
  line,
  name,
  pending,
  prose,
  sectionHead,
  table,
  tally,
  time,
} from "../../components/content.js";
import { filterChip, moreButton, segments } from "../../components/controls.js";
import { status, statusIcon } from "../../components/status.js";
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { ago, compact, count, plural, sum } from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";
import { isSecured, root, runPath, withQuery } from "../../lib/page.js";
import { hrefWith, navigate, param, setParams } from "../../lib/router.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";
import { activityLine, lastWord } from "../live/activity.js";
import { snippets } from "./snippets.js";

const PAGE = 8;

/** @type {import("../../components/content.js").Column<SourceStatus>[]} */
const COLUMNS = [
  [
    "Source and last event",
    (source) =>
      h(
        "a.source",
        { href: sourceLink(source), "data-item": true },
        statusIcon(source.connected ? "connected" : "away"),
        name(source.name, "who"),
        line(
          source.lastEventAtMs === null
            ? "No event yet"
            : `${source.lastEventType}, ${ago(source.lastEventAtMs, hub.now())}`,
          "note",
        ),
        source.ignored > 0 &&
          line(`${plural(source.ignored, "span")} ignored, as not about agents`, "note"),
      ),
  ],
  ["Events", (source) => compact(source.events), "number"],
  [
    "Refused",
    ({ name: source, refused }) =>
      refused
        ? h(
            "a.figure-link",
            {
              href: hrefWith({ source }),
              "data-tone": "bad",
              "aria-label": `${count(refused)} refused`,
            },
            count(refused),
          )
        : h("span.muted", null, 0),
    "number",
  ],
  [
    "Dropped",
    ({ dropped }) =>
      h(
        "span",
        dropped
          ? {
              class: "toned",
              "data-tone": "bad",
              title: "Its own buffer was full, so these never left it",
            }
          : { class: "muted" },
        count(dropped),
      ),
    "number",
  ],
];

/** A source with no event that was taken has no history. @param {SourceStatus} source */
const sourceLink = ({ name: source, events }) =>
  events ? withQuery("history", { source }) : hrefWith({ source });

/** A hub that has never had an event has nothing to show on Live. */
export async function openIfHubIsEmpty() {
  if (location.href !== root.href) return;
  const answers = await Promise.all([api("api/runs?limit=1"), api("api/sources")]).catch(
    () => null,
  );
  const isEmpty = answers && !answers[0].runs.length && !answers[1].sources.length;
  if (isEmpty && !hub.demo && location.href === root.href) navigate("connect", { replace: true });
}

/** @returns {import("../../app.js").View} */
export function connectView() {
  /** @type {Remote<SourceList>} */
  const remote = new Remote(900, { pauses: false });
  /** @type {Remote<RunList>} */
  const latest = new Remote(500, { pauses: false });
  const pagers = { sources: pager(), refused: pager(), unknown: pager() };
  const guides = snippets(root.href.replace(/\/$/, ""), isSecured);

  function draw() {
    const data = remote.read("api/sources");
    const guide = guides.find(({ id }) => id === param("with")) ?? guides[0];
    return h(
      "div.connect",
      null,
      h(
        "div.panel.guide",
        null,
        h("h1", null, "Connect an agent"),
        h(
          "p.muted",
          null,
          "Each snippet holds this hub's address.",
          isSecured && [" Set ", h("code", null, "HUB_TOKEN"), " to the hub's ingest token first."],
        ),
        segments(
          "Runtime",
          guides.map(({ id, title }) => [id, title]),
          guide.id,
          (id) => setParams({ with: id }),
        ),
        guide.steps.map(([label, code]) => block(label, code)),
      ),
      h(
        "div",
        null,
        latestRuns(latest.read("api/runs?limit=3")?.runs ?? []),
        data
          ? [
              refused(data, pagers.refused),
              unknown(data, pagers.unknown),
              sources(data, pagers.sources),
            ]
          : pending(remote),
      ),
    );
  }

  return {
    draw,
    ignoresPause: true,
    moving: () => true,
    escape: () => setParams({ source: null }),
  };
}

/** Shows the first items of a list, and more on request. */
function pager() {
  let shown = PAGE;
  const more = () => {
    shown += 5 * PAGE;
    redraw();
  };
  /** @template T @param {T[]} items @param {string} key */
  return (items, key) => ({
    page: items.slice(0, shown),
    button: moreButton({ hasMore: items.length > shown, more }, key),
  });
}

/** @typedef {ReturnType<typeof pager>} Pager */

/** What a snippet has just started, as it streams, and the way to it. @param {RunSummary[]} runs */
function latestRuns(runs) {
  /** @param {RunSummary} stored */
  const item = (stored) => {
    const live = hub.latest.runs.get(stored.id);
    const run = live ?? stored;
    return h(
      "li",
      { key: run.id },
      h(
        "a.latest-run",
        { href: runPath(run.id), "data-item": true },
        h(
          "span.pair",
          null,
          status(run.status),
          name(run.agent, "who"),
          h("span.quiet-link", null, "Open the run"),
        ),
        h(
          "span.cell-activity",
          null,
          live
            ? activityLine(live, hub.now())
            : line(lastWord(run) ?? run.prompt ?? run.runId, "muted"),
        ),
      ),
    );
  };
  return (
    runs.length > 0 && [
      sectionHead("Latest runs", h("a.quiet-link", { href: "./" }, "Watch them all")),
      h(
        "div.panel",
        { key: "runs" },
        h("ul.stack", { "aria-label": "Latest runs", "data-steady": "latest" }, runs.map(item)),
      ),
    ]
  );
}

/** @param {SourceList} data @param {Pager} paged */
function sources({ sources: all }, paged) {
  const latest = all.toSorted((a, b) => (b.lastEventAtMs ?? 0) - (a.lastEventAtMs ?? 0));
  const { page, button } = paged(latest, "sources");
  // By name, or busy sources would trade places with every event.
  page.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  return [
    sectionHead(
      ["Sources", tally(all.length)],
      button && h("span.hint", null, `The ${page.length} heard from last`),
    ),
    h(
      "div.panel",
      { key: "sources" },
      all.length
        ? table("Sources", COLUMNS, page, (source) => ({ key: source.name }))
        : empty(
            "ring",
            "Waiting for the first event",
            "Run a snippet, and its source appears here.",
          ),
    ),
    button,
  ];
}

/** @param {SourceList} data @param {Pager} paged */
function refused({ refused: all, sources: known }, paged) {
  const chosen = param("source");
  const own = all.filter(({ source }) => !chosen || source === chosen);
  const counted = sum(
    known.filter((source) => !chosen || source.name === chosen).map((source) => source.refused),
  );
  const listed = sum(own.map((refusal) => (refusal.accepted ? 0 : refusal.count)));
  const misspelt = sum(own.map((refusal) => (refusal.accepted ? refusal.count : 0)));
  if (!own.length && !counted && !chosen) return null;
  const { page, button } = paged(own, "refused");
  return [
    sectionHead(
      [
        misspelt ? "Refused or misspelt events" : "Refused events",
        tally(Math.max(counted, listed) + misspelt),
      ],
      chosen && filterChip(`Source: ${chosen}`, "source"),
    ),
    h(
      "div.panel",
      { key: "refused" },
      h("ul.stack", { "aria-label": "Refused events" }, page.map(refusalItem)),
      counted > listed &&
        h("p.nothing", null, `The reasons for ${count(counted - listed)} more are no longer kept.`),
      !counted && !own.length && h("p.nothing", null, "None of its events has been refused."),
    ),
    button,
  ];
}

/** @param {RefusedEvent} refusal */
function refusalItem(refusal) {
  const { source, reason, count: times, atMs, type, runId, agent, excerpt, accepted } = refusal;
  const about = [type && `Type ${type}`, runId && `run ${runId}`, agent && `agent ${agent}`]
    .filter(Boolean)
    .join(", ");
  return h(
    "li",
    { key: `${source} ${type} ${reason}` },
    h(
      "div.pair",
      null,
      accepted
        ? h("span.toned", { "data-tone": "warn" }, "Taken without this field")
        : status("refused"),
      name(source, "who"),
      times > 1 && h("span.tag", null, plural(times, "time")),
      h("span.when", null, time(atMs)),
    ),
    prose(reason),
    about && prose(about, "note"),
    excerpt &&
      h(
        "details",
        null,
        h("summary.quiet-link", null, times > 1 ? "The latest event" : "The event"),
        block("Event", excerpt),
      ),
  );
}

/** @param {SourceList} data @param {Pager} paged */
function unknown({ unknown: all }, paged) {
  /** @param {UnknownType} unknown */
  const item = ({ type, count: times, source, sources: senders, lastAtMs, suggestion }) => {
    const each = Object.entries(senders).map(([sender, n]) => `${sender} (${count(n)})`);
    return h(
      "li",
      { key: type },
      h(
        "div.pair",
        null,
        name(type, "who mono"),
        h("span.tag", null, plural(times, "time")),
        h("span.when", null, time(lastAtMs)),
      ),
      h(
        "p.prose",
        null,
        suggestion && ["Did you mean ", h("code", null, suggestion), "? "],
        h(
          "span.muted",
          null,
          `Sent by ${each.length > 1 ? each.join(", ") : source}. It is kept in history, and changes nothing.`,
        ),
      ),
    );
  };
  const { page, button } = paged(all, "unknown");
  return (
    all.length > 0 && [
      sectionHead(["Unknown types", tally(all.length)]),
      h(
        "div.panel",
        { key: "unknown" },
        h("ul.stack", { "aria-label": "Unknown types" }, page.map(item)),
      ),
      button,
    ]
  );
}
