// One decision in full, as the Run and Decisions views both show it.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { percent, words } from "../../lib/format.js";
import { pretty } from "../../lib/json.js";
import { isAdmin } from "../../lib/page.js";
import { actionButton } from "../action-button.js";
import { block, facts, name, prose, time } from "../content.js";
import { openForm, radios } from "../overlay.js";
import { part } from "../side-panel.js";
import { status } from "../status.js";

export const OUTCOMES = ["success", "partial_success", "failure", "abandoned"];

/** @param {LoggedDecision} decision */
export function decisionDetail(decision) {
  const { alternatives, selectedTools, actualResult, outcome } = decision;
  /** @param {Maybe<string>} text @param {string} otherwise */
  const said = (text, otherwise) => (text ? prose(text) : h("p.muted", null, otherwise));
  return [
    prose(decision.task, "who"),
    facts([
      ["Outcome", status(outcome ?? "pending")],
      ["Type", words(decision.decisionType)],
      ["Confidence", percent(decision.confidence)],
      ["Decided", time(decision.atMs)],
      ["Chose", selectedTools.length > 0 && name(selectedTools.join(", "), "mono")],
    ]),
    part("Reasoning", prose(decision.reasoning)),
    alternatives.length > 0 &&
      part(
        "Alternatives",
        h(
          "ul.alternatives",
          null,
          alternatives.map(({ option, reason }) =>
            h("li", null, prose(option), prose(reason, "muted")),
          ),
        ),
      ),
    h(
      "div.versus",
      null,
      part("Expected", said(decision.expectedOutcome, "Not stated")),
      part(
        "Actual",
        said(
          actualResult == null ? null : pretty(actualResult),
          outcome ? "Not stated" : "Not known yet",
        ),
      ),
    ),
    decision.notes && part("Notes", prose(decision.notes)),
    h(
      "div.actions",
      null,
      actionButton(
        null,
        outcome ? "Change the outcome" : "Record the outcome",
        () => recordOutcome(decision),
        { allowed: isAdmin },
      ),
    ),
    block("Metadata", decision.metadata),
  ];
}

/** @param {LoggedDecision} decision */
function recordOutcome(decision) {
  const before = decision.actualResult == null ? "" : pretty(decision.actualResult);
  openForm(
    { title: "Record the outcome", action: "Record", done: "Outcome recorded" },
    [
      radios(
        "Outcome",
        "outcome",
        OUTCOMES.map((outcome) => [outcome, status(outcome)]),
        decision.outcome,
      ),
      h(
        "label.field",
        null,
        "What happened",
        h("textarea", { name: "actual", rows: 3, value: before }),
      ),
      h(
        "label.field",
        null,
        "Notes",
        h("textarea", { name: "notes", rows: 2, value: decision.notes ?? "" }),
      ),
    ],
    ({ outcome, actual, notes }) =>
      api(`api/decisions/${encodeURIComponent(decision.id)}/outcome`, "POST", {
        outcome,
        // A result that was sent as JSON stays JSON unless it is edited.
        actualResult: actual === before ? decision.actualResult : actual || null,
        notes: notes || null,
      }),
  );
}
