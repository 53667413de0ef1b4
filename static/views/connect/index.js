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
import { segments } from "../../components/controls.js";
import { status, statusIcon } from "../../components/status.js";
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { ago, compact, count, plural } from "../../lib/format.js";
import { isSecured, root, withQuery } from "../../lib/page.js";
import { navigate, param, setParams } from "../../lib/router.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";
import { snippets } from "./snippets.js";

const MOST_SOURCES = 100;

/** @param {number} value */
const problems = (value) =>
  h("span", value ? { class: "toned", "data-tone": "bad" } : { class: "muted" }, count(value));

/** @type {import("../../components/content.js").Column<SourceList["sources"][number]>[]} */
const COLUMNS = [
  [
    "Source and last event",
    (source) =>
      h(
        "a.source",
        { href: withQuery("history", { source: source.name }), "data-item": true },
        statusIcon(source.connected ? "connected" : "away"),
        name(source.name, "who"),
        line(
          source.lastEventAtMs === null
            ? "No event yet"
            : `${source.lastEventType}, ${ago(source.lastEventAtMs, hub.now())}`,
          "note",
        ),
      ),
  ],
  ["Events", (source) => compact(source.events), "number"],
  ["Refused", (source) => problems(source.refused), "number"],
  ["Dropped", (source) => problems(source.dropped), "number"],
  ["Ignored spans", (source) => compact(source.ignored), "number"],
];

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
  const remote = new Remote(900);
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
      h("div", null, data ? [sources(data), refused(data), unknown(data)] : pending(remote)),
    );
  }

  return { draw };
}

/** @param {SourceList} data */
function sources({ sources: all }) {
  const latest = all
    .toSorted((a, b) => (b.lastEventAtMs ?? 0) - (a.lastEventAtMs ?? 0))
    .slice(0, MOST_SOURCES);
  latest.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  return [
    sectionHead(
      ["Sources", tally(all.length)],
      all.some((source) => source.liveRuns) &&
        h("a.button.small", { href: "./" }, "Watch them live"),
    ),
    h(
      "div.panel",
      null,
      all.length
        ? table("Sources", COLUMNS, latest, (source) => ({ key: source.name }))
        : empty(
            "ring",
            "Waiting for the first event",
            "Run a snippet, and its source appears here.",
          ),
      all.length > MOST_SOURCES &&
        h("p.nothing", null, `These are the ${MOST_SOURCES} heard from last.`),
    ),
  ];
}

/** @param {SourceList} data */
function refused({ refused: all }) {
  const repeats = Map.groupBy(
    all.toSorted((a, b) => b.atMs - a.atMs),
    ({ source, reason }) => `${source} ${reason}`,
  );
  const items = [...repeats].map(([key, [{ source, reason, atMs }, ...earlier]]) =>
    h(
      "li",
      { key },
      h(
        "div.pair",
        null,
        status("refused"),
        name(source, "who"),
        earlier.length > 0 && h("span.tag", null, plural(earlier.length + 1, "time")),
        h("span.when", null, time(atMs)),
      ),
      prose(reason),
    ),
  );
  return listed("Refused events", items, "No event has been refused.");
}

/** @param {SourceList} data */
function unknown({ unknown: all }) {
  const items = all.map(({ type, count: times, source, lastAtMs, suggestion }) =>
    h(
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
        h("span.muted", null, `Sent by ${source}. It is kept in history, and changes nothing.`),
      ),
    ),
  );
  return listed("Unknown types", items, "Every event had a type that the hub knows.");
}

/** @param {string} title @param {import("../../lib/dom.js").VNode[]} items @param {string} otherwise */
const listed = (title, items, otherwise) => [
  sectionHead(title),
  h(
    "div.panel",
    null,
    items.length ? h("ul.stack", { "aria-label": title }, items) : h("p.nothing", null, otherwise),
  ),
];
