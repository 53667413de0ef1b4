// Decisions: what agents chose, why, and how it turned out.

import { empty, facts, line, name, pending, table, time } from "../../components/content.js";
import { filterChip, filterMenu, moreButton } from "../../components/controls.js";
import { decisionDetail, OUTCOMES } from "../../components/runs/decision.js";
import { executionList } from "../../components/runs/executions.js";
import { part, sidePanel } from "../../components/side-panel.js";
import { look, status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { count, cssPercent, NOTHING, percent, words } from "../../lib/format.js";
import { runPath, withQuery } from "../../lib/page.js";
import { hrefWith, param, setParams } from "../../lib/router.js";
import { Pages, Remote } from "../../store/remote.js";
import { calibration } from "./calibration.js";

const STATES = [...OUTCOMES, "pending"];
const PLOTTED = 500;

/** @type {import("../../components/content.js").Column<LoggedDecision>[]} */
const COLUMNS = [
  ["Outcome", (one) => status(one.outcome ?? "pending"), "status-column"],
  [
    "Task",
    (one) =>
      h("a.row-link", { href: hrefWith({ decision: one.id }), "data-item": true }, line(one.task)),
    "main-column",
  ],
  ["Agent", (one) => name(one.agent ?? one.sessionId ?? NOTHING, "muted"), "short-column minor"],
  ["Type", (one) => line(words(one.decisionType), "muted"), "short-column extra"],
  ["Confidence", (one) => percent(one.confidence), "number wide minor"],
  ["Decided", (one) => time(one.atMs), "time-column"],
];

/** @returns {import("../../app.js").View} */
export function decisionsView() {
  /** @type {Pages<LoggedDecision>} */
  const list = new Pages("decisions", 5000);
  /** @type {Remote<DecisionStats>} */
  const stats = new Remote(5000);
  /** @type {Remote<{decisions: LoggedDecision[]}>} */
  const sample = new Remote(30_000);
  /** @type {Remote<LoggedDecision>} */
  const one = new Remote(5000);
  /** @type {Pages<Execution>} */
  const linked = new Pages("executions", 5000);
  /** The Type menu lists every type, whichever is chosen. @type {Remote<DecisionStats>} */
  const everything = new Remote(30_000);
  /** Shown until another is chosen, so that newcomers do not replace what is being read. */
  let first = { path: "", id: "" };

  /** @param {string} id */
  function detail(id) {
    const loaded = one.read(`api/decisions/${encodeURIComponent(id)}`);
    const decision = loaded?.id === id ? loaded : list.data?.find((other) => other.id === id);
    const callsPath = withQuery("api/tool-executions", { decisionId: id, limit: 20 });
    const calls = linked.read(callsPath) ?? [];
    return sidePanel(id, "Decision", param("decision") ? "decision" : null, [
      decision ? decisionDetail(decision) : pending(one),
      linked.path === callsPath &&
        calls.length > 0 &&
        part("Finished tool calls that followed", [
          executionList(calls, (call) => call.toolName),
          moreButton(linked),
        ]),
      h(
        "div.actions",
        null,
        decision?.run &&
          h(
            "a.button.small",
            { href: runPath(decision.run, `decision-${id}`) },
            "See it in its run",
          ),
        decision?.sessionId &&
          h(
            "a.button.small",
            { href: hrefWith({ sessionId: decision.sessionId }) },
            "Only this session",
          ),
      ),
    ]);
  }

  function draw() {
    const scope = { sessionId: param("sessionId"), decisionType: param("type") };
    const totals = stats.read(withQuery("api/stats/decisions", scope));
    const types = scope.decisionType ? everything.read("api/stats/decisions") : totals;
    const found = list.read(
      withQuery("api/decisions", { ...scope, outcome: param("outcome"), limit: 50 }),
    );
    const plotted = sample.read(withQuery("api/decisions", { ...scope, limit: PLOTTED }));
    if (!totals) return pending(stats);
    if (!totals.total && !scope.sessionId && !scope.decisionType) {
      return h(
        "div.panel",
        null,
        empty(
          "decision",
          "No decisions yet",
          "When an agent logs what it chose and why, you can compare that here with how it turned out.",
        ),
      );
    }
    if (first.path !== list.path || !first.id)
      first = { path: list.path, id: found?.[0]?.id ?? "" };
    const chosen = param("decision") || first.id;
    return [
      h("h1.unseen", null, "Decisions"),
      h(
        "div.split",
        null,
        h(
          "div",
          null,
          h("div.halves", null, outcomes(totals), calibration(plotted?.decisions ?? [])),
          toolbar(types ?? totals),
          h(
            "div.panel",
            null,
            !found && pending(list),
            found?.length === 0 && empty("search", "No decision matches"),
            found?.length
              ? table("Decisions", COLUMNS, found, ({ id }) => ({
                  key: id,
                  class: id === chosen && "chosen",
                }))
              : null,
          ),
          moreButton(list),
        ),
        chosen && detail(chosen),
      ),
    ];
  }

  return { draw, escape: () => setParams({ decision: null }) };
}

/** @param {DecisionStats} totals */
function outcomes({ total, byOutcome, successRate, averageConfidence }) {
  /** @param {string} state */
  const share = (state) =>
    h(
      "li",
      { "data-tone": look(state).tone },
      status(state),
      h(
        "span.share",
        null,
        h("span", { style: { width: cssPercent((byOutcome[state] ?? 0) / (total || 1)) } }),
      ),
      count(byOutcome[state] ?? 0),
    );
  return h(
    "div.panel.chart",
    null,
    facts(
      [
        ["Decisions", count(total)],
        ["Successful", percent(successRate)],
        ["Mean confidence", percent(averageConfidence)],
      ],
      "figures",
    ),
    h("ul.shares", null, STATES.map(share)),
  );
}

/** @param {DecisionStats} totals */
function toolbar({ byType }) {
  return h(
    "div.toolbar",
    null,
    filterMenu("outcome", "Outcome", [
      ["", "Any outcome"],
      ...STATES.map((state) => [state, look(state).word]),
    ]),
    filterMenu("type", "Type", [
      ["", "Any type"],
      ...Object.keys(byType)
        .sort()
        .map((type) => [type, words(type)]),
    ]),
    param("sessionId") && filterChip(`Session: ${param("sessionId")}`, "sessionId"),
  );
}
