// Errors: what has failed most, since when, and for whom. Each cause opens an example.

import { empty, name, pending, table, time } from "../components/content.js";
import { icon } from "../components/icon.js";
import { sparkline } from "../components/sparkline.js";
import { h } from "../lib/dom.js";
import { count, dayAndTime, listed, plural } from "../lib/format.js";
import { runPath, withQuery } from "../lib/page.js";
import { navigate } from "../lib/router.js";
import { pointedList } from "../lib/steady.js";
import { Remote } from "../store/remote.js";
import { filterBar, filteredRoute, isFiltered } from "./history/filters.js";

const REFRESH_MS = 5000;
const SHOWN_NAMES = 3;

/** @extends {Remote<ErrorStats>} */
class Causes extends Remote {
  /** Rows must not change places under the pointer. @param {number} ageMs */
  isDue(ageMs) {
    return super.isDue(ageMs) && !pointedList();
  }
}

/** @returns {import("../app.js").View} */
export function errorsView() {
  const causes = new Causes(REFRESH_MS);
  const filters = filterBar();

  function draw() {
    const stats = causes.read(filteredRoute("api/stats/errors"));
    return [
      h("h1.unseen", null, "Errors"),
      filters.draw(),
      stats !== null && stats.total > 0 && summary(stats),
      h("div.panel.causes", null, stats ? causeTable(stats) : pending(causes)),
    ];
  }

  return { draw, escape: () => navigate("errors") };
}

/** @param {ErrorStats} stats */
function summary({ groups, total, truncated, sinceMs, untilMs }) {
  const [from, to] = [sinceMs, untilMs].map((at) => dayAndTime.format(at));
  const causes = plural(groups.length, "cause");
  return h(
    "p.causes-summary",
    null,
    h("strong", null, plural(total, "failure")),
    ` from ${from} to ${to}. ${truncated ? `These are the commonest ${causes}` : causes}.`,
  );
}

/** @param {ErrorStats} stats */
function causeTable({ groups }) {
  if (!groups.length) {
    return isFiltered()
      ? empty("search", "No failure matches", h("a", { href: "errors" }, "Clear the filters"))
      : empty("check", "Nothing has failed");
  }
  /** @type {import("../components/content.js").Column<ErrorGroup>[]} */
  const columns = [
    ["Failing", subject, "name-column"],
    ["Error", cause, "main-column"],
    ["Count", runsLink, "number"],
    ["Trend", trend, "trend-column"],
    ["First seen", (group) => sighting("First", group.firstEverAtMs), "time-column sighting"],
    ["Last seen", (group) => sighting("Last", group.lastAtMs), "time-column sighting"],
  ];
  return table("Errors", columns, groups, ({ fingerprint, toolName, model }) => ({
    key: JSON.stringify([fingerprint, toolName, model]),
  }));
}

/** @param {ErrorGroup} group */
function subject({ toolName, model }) {
  if (toolName !== null) return h("span.row-link", null, icon("tool"), name(toolName, "mono"));
  if (model !== null) return h("span.row-link", null, icon("llm"), name(model));
  return h("span.row-link", null, icon("failed"), name("The run itself"));
}

/** @param {ErrorGroup} group */
function cause({ message, example, agents, agentCount, versions, versionCount }) {
  const href = runPath(example.run, example.n ?? "error");
  const version = versionCount > 0 && ` · version ${names(versions, versionCount)}`;
  return [
    h("a.sentence", { href, title: message, "data-item": true }, h("bdi", null, message)),
    h("span.note", null, h("bdi", null, names(agents, agentCount)), version),
  ];
}

/** @param {string[]} commonest @param {number} total */
function names(commonest, total) {
  const more = total > SHOWN_NAMES ? ` and ${count(total - SHOWN_NAMES)} more` : "";
  return listed(commonest.slice(0, SHOWN_NAMES)) + more;
}

/** History's ranges go by a run's start, and would hide a long run's failure. @param {ErrorGroup} group */
function runsLink(group) {
  const href = withQuery("history", {
    error: group.fingerprint,
    tool: group.toolName,
    model: group.model,
  });
  const title = `In ${plural(group.runs, "run")}. List every run that has had this error`;
  return h("a.figure-link", { href, title }, count(group.count));
}

/** @param {ErrorGroup} group */
function trend({ trend: steps }) {
  const label = `Failures over time: ${steps.join(", ")}`;
  return h("div", { role: "img", "aria-label": label }, sparkline(steps, "bad"));
}

/** A narrow table has no headings. @param {string} word @param {number} atMs */
const sighting = (word, atMs) => [h("span.stacked-only", null, `${word} `), time(atMs)];
