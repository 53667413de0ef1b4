// Live: does anything need me, what is each agent doing, and is that normal?

import { empty, pending, sectionHead, tally } from "../../components/content.js";
import { searchBox, segments } from "../../components/controls.js";
import { icon } from "../../components/icon.js";
import { VirtualList } from "../../components/virtual-list.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { withQuery } from "../../lib/page.js";
import { param, setParams } from "../../lib/router.js";
import { holdOf, SteadyOrder } from "../../lib/steady.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";
import { cardSize, runCard } from "./card.js";
import { needsPanel } from "./needs.js";
import { selectRows } from "./rows.js";
import { summary } from "./summary.js";
import { rowHeight, runRow, tableHead } from "./table.js";

/** @typedef {import("./rows.js").Row} Row */

const LEAST_CARD_WIDTH = 400;
// Two limits, so that a fleet near either does not flip between the layouts.
const TABLE_ABOVE = 16;
const CARDS_BELOW = 9;
// Cards grow at once, but shrink only when they have had room to spare for this long.
const SHRINK_AFTER_MS = 20_000;

/** @returns {import("../../app.js").View} */
export function liveView() {
  /** @type {Remote<Pulse>} */
  const pulse = new Remote(2000);
  const needs = needsPanel();
  const current = runList("Live runs");
  const ended = runList("Ended runs");
  let fitting = "cards";
  let selection = { key: "", rows: selectRows("", "", () => hub.now()) };

  function draw() {
    if (!hub.heardAtMs) return pending({ error: null });
    if (!hub.paused) hub.recallEnded();
    const now = hub.now();
    const key = param("show") + (param("q") && ` ${param("q")}`);
    const refiltered = key !== selection.key;
    if (refiltered)
      selection = { key, rows: selectRows(param("show"), param("q"), () => hub.now()) };
    const { counts, rows, roots, ended: past, omitted } = selection.rows(hub.shown);
    const hold = !refiltered && holdOf("Live runs");
    if (!hold && roots.length > TABLE_ABOVE) fitting = "table";
    if (!hold && roots.length < CARDS_BELOW && hub.shown.runs.size < 4 * TABLE_ABOVE)
      fitting = "cards";
    const layout = ["cards", "table"].includes(param("layout")) ? param("layout") : fitting;
    const live =
      layout === "cards" ? current.cards(roots, hold, now) : current.table(rows, hold, now, "Now");
    const gone = ended.table(past, !refiltered && holdOf("Ended runs"), now, "Result");

    return [
      h("h1.unseen", null, "Live"),
      summary(counts, pulse.read("api/pulse")),
      h(
        "div.live",
        null,
        needs(now),
        h(
          "section.runs",
          { "aria-label": "Runs" },
          sectionHead(["Runs", tally(rows.length)], searchBox("Filter runs"), layoutSwitch(layout)),
          live ?? (!(gone && key) && nothingLive(key !== "")),
          gone && [
            sectionHead(
              ["Ended lately", tally(past.length + (param("q") ? 0 : omitted))],
              h("a.quiet-link", { href: "history" }, "History"),
            ),
            gone,
          ],
          omitted > 0 &&
            h(
              "p.nothing",
              null,
              `${count(omitted)} earlier runs are not ${param("q") ? "searched" : "listed"} here. `,
              h(
                "a",
                {
                  href: withQuery("history", {
                    status: param("show") && "failed,lost",
                    q: param("q"),
                  }),
                },
                "Find them in History",
              ),
              ".",
            ),
        ),
      ),
    ];
  }

  return { draw, moving: () => true, escape: () => setParams({ show: null, q: null }) };
}

/** @param {string} label */
function runList(label) {
  /** @type {VirtualList<Row>} */
  const list = new VirtualList();
  /** @type {SteadyOrder<Row>} */
  const order = new SteadyOrder();
  let size = cardSize([], false);
  let neededAt = 0;
  const props = { "aria-label": label, "data-steady": label };
  /** @param {Row} row */
  const whenGone = (row) => ({
    ...row,
    run: hub.shown.find(row.key) ?? row.run,
    alerts: [],
    descendants: [],
  });
  return {
    /** @param {Row[]} rows @param {boolean} hold @param {number} now */
    cards(rows, hold, now) {
      const shown = order.arrange(rows, hold, whenGone);
      if (!shown.length) return null;
      const columns = Math.max(1, Math.floor(list.width / LEAST_CARD_WIDTH));
      const wanted = cardSize(shown, columns > 1 && shown.length <= 2 * columns);
      if (!hold && (wanted.height >= size.height || now - neededAt > SHRINK_AFTER_MS))
        [size, neededAt] = [wanted, now];
      else if (!hold && wanted.lines > size.lines) size = { ...size, lines: wanted.lines };
      list.place(shown, size.height, columns);
      return h(
        "div.cards",
        null,
        list.draw(props, (row) => runCard(row, size.lines, now)),
      );
    },
    /** @param {Row[]} rows @param {boolean} hold @param {number} now @param {string} activity */
    table(rows, hold, now, activity) {
      const shown = order.arrange(rows, hold, whenGone);
      if (!shown.length) return null;
      list.place(shown, rowHeight(list.width));
      return h(
        "div.panel.run-table",
        { key: label },
        tableHead(activity),
        list.draw(props, (row) => runRow(row, now)),
      );
    },
  };
}

/** @param {string} layout */
const layoutSwitch = (layout) =>
  segments(
    "Layout",
    [
      ["cards", [icon("cards"), h("span.wide-label", null, "Cards")]],
      ["table", [icon("rows"), h("span.wide-label", null, "Table")]],
    ],
    layout,
    (chosen) => setParams({ layout: chosen }),
  );

/** @param {boolean} filtered */
function nothingLive(filtered) {
  return h(
    "div.panel",
    null,
    filtered
      ? empty("search", "No run matches", h("a", { href: "./" }, "Show all runs"))
      : empty(
          "ring",
          "No agent is running",
          "Runs appear as they start. ",
          h("a", { href: "connect" }, "Connect an agent"),
          ".",
        ),
  );
}
