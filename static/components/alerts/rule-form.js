// The form that adds or changes a rule. The hub says which keys each kind has, and checks them.

import { ApiError, api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, percent, plural, words } from "../../lib/format.js";
import { runPath } from "../../lib/page.js";
import { RuleReplay } from "../../store/rule-replay.js";
import { fieldValue, options } from "../controls.js";
import { openForm, toast } from "../overlay.js";
import { look } from "../status.js";

/** @typedef {Record<string, unknown>} Table a rule, as the settings file has it */
/** @typedef {import("../overlay.js").Values} Values */

const RUNS_SHOWN = 3;
// Every kind has these, and they matter less than its own.
const COMMON_KEYS = ["severity", "action", "enabled"];
/** @type {Record<string, string | undefined>} */
const LABELS = {
  "cost-usd": "Cost in USD",
  "llm-calls": "Model calls",
  by: "Added up by",
  override: "Overrides agents' own",
};

/** A table may spell its keys with `_`. @param {Table} table @returns {Table} */
export const withDashes = (table) =>
  Object.fromEntries(Object.entries(table).map(([key, one]) => [key.replaceAll("_", "-"), one]));

/** Runs what opens a form, and says so if the hub cannot be asked. @param {() => Promise<void>} open */
export async function opening(open) {
  try {
    await open();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    toast(error.message);
  }
}

let isOpen = false;

/**
 * @param {Table} table what it starts with
 * @param {{id?: string, focus?: string}} [more] the rule that it changes, and the key to start at
 */
export async function openRuleForm(table, { id, focus = "kind" } = {}) {
  /** @type {RuleKindList} */
  const { kinds } = await api("api/rules/kinds");
  // A second press may have come while the hub answered the first.
  if (isOpen) return;
  isOpen = true;
  const given = withDashes(table);
  /** @param {unknown} name */
  const named = (name) => kinds.find((one) => one.kind === name) ?? kinds[0];
  let kind = named(given.kind);
  const replay = new RuleReplay();

  const kindMenu = () =>
    h(
      "select",
      {
        name: "kind",
        value: kind.kind,
        autofocus: focus === "kind",
        oninput: (/** @type {Event} */ event) => {
          kind = named(fieldValue(event));
        },
      },
      options(kinds.map((one) => [one.kind, `${look(one.kind).word} (${one.kind})`])),
    );

  function fields() {
    const place = (/** @type {RuleKey} */ key) => COMMON_KEYS.indexOf(key.name);
    const keys = kind.keys.toSorted((a, b) => place(a) - place(b));
    return h(
      "div.rule-fields",
      null,
      h("label.field.whole", null, "Kind", kindMenu()),
      keys.map((key) => {
        // Whom a rule is about carries over to another kind. Its limits do not.
        const carries = key.takes === "pattern";
        const value = carries || kind.kind === given.kind ? String(given[key.name] ?? "") : "";
        return h(
          "label.field",
          { key: carries ? key.name : `${kind.kind} ${key.name}` },
          LABELS[key.name] ?? words(key.name.replaceAll("-", " ")),
          field(key, value, key.name === focus),
        );
      }),
    );
  }

  /** @param {Values} values */
  function preview(values) {
    if (!kind.replayable) {
      replay.forget();
      return h("div.rule-replay", null, h("p.muted", null, "History cannot replay this kind."));
    }
    replay.follow(tableOf(kind, values), id);
    return h("div.rule-replay", null, replayState(replay, look(kind.kind).word));
  }

  const title = id ? "Change the rule" : "New rule";
  const dialog = openForm(
    { title, action: "Save", done: "The rule is in force", preview },
    fields,
    (values) =>
      api(id ? rulePath(id) : "api/rules", id ? "PUT" : "POST", { rule: tableOf(kind, values) }),
  );
  /** @type {Maybe<HTMLInputElement>} */ (dialog.querySelector("input[autofocus]"))?.select();
  dialog.addEventListener("close", () => {
    isOpen = false;
    replay.stop();
  });
}

/** @param {string} id */
export const rulePath = (id) => `api/rules/${encodeURIComponent(id)}`;

/** An empty field leaves its key out. @param {RuleKey} key @param {string} value @param {boolean} autofocus */
function field({ name, takes, choices, default: usual }, value, autofocus) {
  if (takes !== "switch" && takes !== "choice") {
    const example = { pattern: "Any; * is any text", duration: "Such as 20m" };
    const placeholder = usual ?? example[/** @type {"pattern"} */ (takes)] ?? "No limit";
    const typing = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };
    return h("input", { name, value, placeholder, autofocus, ...typing });
  }
  /** @param {string} choice */
  const word = (choice) => ({ true: "Yes", false: "No" })[choice] ?? words(choice);
  const offered = new Set(takes === "switch" ? ["true", "false"] : choices);
  if (value) offered.add(value);
  const unset = usual ? `Default (${word(usual).toLowerCase()})` : "None";
  return h(
    "select",
    { name, value },
    options([["", unset], ...[...offered].map((choice) => [choice, word(choice)])]),
  );
}

/** @param {RuleKind} kind @param {Values} values @returns {Table} */
function tableOf({ kind, keys }, values) {
  /** @type {Table} */
  const table = { kind };
  for (const { name, takes } of keys) {
    const text = values[name]?.trim();
    if (!text) continue;
    if (takes === "switch" && ["true", "false"].includes(text)) table[name] = text === "true";
    else if (takes === "number" && /^\d{1,15}(\.\d+)?$/.test(text)) table[name] = Number(text);
    else table[name] = text;
  }
  return table;
}

/** @param {RuleReplay} replay @param {string} word */
function replayState(replay, word) {
  const { progress, result, problem } = replay;
  /** @param {string} text @param {() => void} onclick */
  const button = (text, onclick) => h("button.button.small", { type: "button", onclick }, text);
  if (result) return outcome(result, word);
  if (problem) return h("p.toned", { "data-tone": "bad" }, problem);
  if (progress === null)
    return h(
      "div.pair",
      null,
      h("p.muted", null, "It has not been tried on last week."),
      button("Try it", () => replay.start()),
    );
  return [
    h(
      "div.pair",
      null,
      h(
        "p.muted",
        null,
        "Trying it on last week… ",
        h("span", { "aria-hidden": "true" }, percent(progress)),
      ),
      button("Stop", () => replay.stop()),
    ),
    h("progress", { value: progress, "aria-label": "Trying it on last week" }),
  ];
}

/** @param {ReplayResult} result @param {string} word */
function outcome({ fired, runs, reallyFired, runsInPeriod }, word) {
  if (!runsInPeriod) return h("p.muted", null, "History has no run of last week to try it on.");
  // In another tab, so that the form stays.
  const links = runs
    .slice(0, RUNS_SHOWN)
    .map((id) => [" ", h("a.mono", { href: runPath(id), target: "_blank" }, id)]);
  return [
    h(
      "p",
      null,
      `With this rule, last week's ${plural(runsInPeriod, "run")} would have raised `,
      h("strong", null, plural(fired, `“${word}” alert`)),
      `. They raised ${count(reallyFired)}.`,
    ),
    runs.length > 0 && h("p.note", null, "Latest:", links),
  ];
}
