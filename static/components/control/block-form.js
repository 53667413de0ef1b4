// The form that sets a block. It shows what the block would cover before it is sent.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { clip, count, DAY, HOUR, listed, MINUTE, moment, plural } from "../../lib/format.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";
import { actionButton } from "../action-button.js";
import { options } from "../controls.js";
import { icon } from "../icon.js";
import { openForm, radios } from "../overlay.js";

/**
 * @typedef {Record<string, Maybe<string> | undefined>} Prefill matchers; empty ones are left out
 * @typedef {import("../overlay.js").Values} Values
 */

const LABEL = "label:";
const NAMED = [
  ["toolName", "Tool"],
  ["model", "Model"],
  ["agent", "Agent"],
  ["source", "Source"],
];
const DURATIONS = [
  ["", "Until it is ended"],
  [String(15 * MINUTE), "15 minutes"],
  [String(HOUR), "1 hour"],
  [String(8 * HOUR), "8 hours"],
  [String(DAY), "1 day"],
];

/** Its path is the body to post. @extends {Remote<Coverage>} */
class Preview extends Remote {
  /** @override @param {string} body */
  fetch(body) {
    return api("api/blocks/preview", "POST", JSON.parse(body));
  }
}

/** @param {string} word @param {Prefill} matchers */
export const blockButton = (word, matchers) =>
  actionButton(null, [icon("stopped"), word], () => openBlockForm(matchers));

/** @param {Prefill} [matchers] @param {{effect?: "deny" | "ask", comment?: string}} [rest] */
export function openBlockForm(matchers = {}, { effect = "deny", comment = "" } = {}) {
  const remote = new Preview(5000, { pauses: false });
  const labels = Object.entries(matchers)
    .filter(([key, value]) => key.startsWith(LABEL) && value)
    .map(([key, value]) => `${key.slice(LABEL.length)}=${value}`);
  /** @param {string} label @param {string} name @param {Maybe<string> | undefined} value @param {string} placeholder */
  const field = (label, name, value, placeholder) =>
    h("label.field", null, label, h("input", { name, value: value ?? "", placeholder }));
  let badLabel = false;
  /** @param {Values} values */
  function preview(values) {
    badLabel = labelsOf(values).some((label) => !/^[^=]+=./.test(label));
    if (badLabel) return h("div.coverage");
    const body = JSON.stringify({ matchers: matchersOf(values), effect: values.effect });
    const coverage = remote.read(body);
    if (remote.path !== body) return h("div.coverage.muted", null, "Looking at what it covers…");
    return h("div.coverage", null, coverage ? describe(coverage) : remote.error?.message);
  }
  const dialog = openForm(
    {
      title: "Block calls",
      action,
      done: "The block is in force",
      preview,
      obstacle: () => badLabel && "Write a label as name=value, such as customer=acme.",
    },
    [
      h(
        "div.block-fields",
        null,
        NAMED.map(([key, label]) => field(label, key, matchers[key], "Any")),
        (labels.length ? labels : [""]).map((label, i) =>
          field("Label", LABEL + i, label, "name=value"),
        ),
        h("label.field", null, "For", h("select", { name: "duration" }, options(DURATIONS))),
      ),
      h("p.note", null, "* is any text. With no tool or model, it covers all calls."),
      radios(
        "Each call",
        "effect",
        [
          ["deny", "Is denied"],
          ["ask", "Needs approval"],
        ],
        effect,
      ),
      field("Comment", "comment", comment, "Optional. The agent is told this"),
    ],
    (values) =>
      api("api/blocks", "POST", {
        matchers: matchersOf(values),
        effect: values.effect,
        durationMs: Number(values.duration) || null,
        comment: values.comment.trim(),
      }),
  );
  dialog.classList.add("block-form");
}

/** @param {Values} values */
const labelsOf = (values) =>
  Object.entries(values)
    .filter(([key, value]) => key.startsWith(LABEL) && value.trim())
    .map(([, value]) => value.trim());

/** @param {Values} values @returns {Record<string, string>} */
function matchersOf(values) {
  const named = NAMED.map(([key]) => [key, values[key].trim()]).filter(([, value]) => value);
  const labels = labelsOf(values).map((label) => {
    const [name, ...value] = label.split("=");
    return [LABEL + name.trim(), value.join("=").trim()];
  });
  return Object.fromEntries([...named, ...labels]);
}

/** @param {Record<string, string>} matchers */
export const coversEverything = (matchers) =>
  "toolName" in matchers === "model" in matchers &&
  Object.entries(matchers).every(([key, value]) => value === "*" && !key.startsWith(LABEL));

/** @param {Values} values */
function action(values) {
  const isAll = coversEverything(matchersOf(values));
  if (values.effect === "ask") return isAll ? "Hold everything" : "Require approval";
  return isAll ? "Block everything" : "Block";
}

/** @param {Coverage} coverage */
function describe(coverage) {
  const { liveRuns, agents, openCalls, sinceMs, recentCalls, recent } = coverage;
  const since = moment(sinceMs, hub.now());
  const names = recent.map(({ name }) => clip(name || "an unnamed model", 40));
  const whose = agents.length ? `, of ${listed(agents.map((agent) => clip(agent, 40)))}` : "";
  return [
    recentCalls
      ? h(
          "p",
          null,
          `It would have covered ${plural(recentCalls, "call")} since ${since}: ${listed(names)}.`,
        )
      : h("p.toned", { "data-tone": "warn" }, `No finished call since ${since} matches it.`),
    h(
      "p",
      null,
      `It applies to ${liveRuns ? plural(liveRuns, "live run") : "no live run"}${whose}.`,
      openCalls > 0 && ` It does not stop the ${plural(openCalls, "call")} already begun.`,
    ),
    h("p", null, `${plural(coverage.enforcing, "source")} can enforce it.`),
    coverage.notEnforcing > 0 &&
      h(
        "p.toned",
        { "data-tone": "warn" },
        `${count(coverage.notEnforcing)} cannot: ${sourceNames(coverage)}.`,
      ),
  ];
}

/** The first few of the sources that do not enforce a block. @param {Enforcement} enforcement */
export function sourceNames({ notEnforcedBy, notEnforcing }) {
  const shown = notEnforcedBy.slice(0, 3).map((source) => clip(source, 40));
  const rest = notEnforcing - shown.length;
  return shown.join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}
