// The top of the Run view: who it is, what it needs of a person or why it stopped, and its figures.

import { alertActions, whoAcknowledged } from "../../components/alerts/alert-actions.js";
import { explain } from "../../components/alerts/need.js";
import { nextSteps } from "../../components/alerts/next-steps.js";
import { block, facts, line, name, time } from "../../components/content.js";
import { askBox, asksOf, outcome } from "../../components/control/ask.js";
import {
  endButton,
  giveUpButton,
  isAway,
  restingButton,
  runButtons,
  runState,
} from "../../components/control/commands.js";
import { runCost, runErrors, runTokens } from "../../components/runs/figures.js";
import { runTime } from "../../components/runs/run-time.js";
import { sessionLinks } from "../../components/runs/session-links.js";
import { trajectoryLink } from "../../components/runs/trajectory-link.js";
import { look, status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { cause } from "../../lib/errors.js";
import { ago, clip, count, MINUTE, money } from "../../lib/format.js";
import { runPath } from "../../lib/page.js";
import { hrefWith } from "../../lib/router.js";
import { holdOf, SteadyOrder } from "../../lib/steady.js";
import { askOf } from "../../store/asks.js";
import { attention } from "../../store/attention.js";
import { agentName } from "../../store/folders.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";

/** @typedef {import("./index.js").Scene} Scene @typedef {import("../../lib/dom.js").Child} Child */

const MAX_NOTICES = 5;
const MAX_ASKS = 20;
const SENTENCE_CHARS = 300;

export function heading() {
  /** @type {Remote<RunEnding>} */
  const ending = new Remote(10 * MINUTE);
  /** @type {SteadyOrder<import("../../components/control/ask.js").Asked>} */
  const order = new SteadyOrder();

  /** @param {RunDetail} run */
  function wholeCause(run) {
    if (!run.error && (run.status === "completed" || !run.outcome)) return null;
    const whole = ending.read(`api/runs/${encodeURIComponent(run.id)}/ending`);
    return run.error ? (whole?.error ?? run.error) : (whole?.outcome ?? run.outcome);
  }

  /** @param {Scene} scene */
  return (scene) => {
    const { run, live, timeline } = scene;
    const turn = run.turns.findLast((one) => one.userPrompt);
    return h(
      "div.run-heading",
      null,
      h(
        "div.run-title",
        null,
        h("h1", null, name(agentName(run))),
        status(live ? runState(live) : run.status),
        run.name && run.name !== run.agent && run.name !== run.prompt && line(run.name, "muted"),
      ),
      h(
        "div.actions.run-controls",
        null,
        live ? runButtons(live, "") : restingButton(run),
        sessionLinks(run),
        (run.status === "lost" || (live && isAway(live))) && endButton([run], ""),
        trajectoryLink(run),
      ),
      run.prompt &&
        h(
          "a.run-prompt",
          { href: turn && hrefWith({ item: turn.n }), title: "Show the whole prompt" },
          h("bdi", null, run.prompt),
        ),
      h(
        "div.notices",
        { "data-steady": "notices" },
        asks(live, order),
        needs(scene),
        stopped(run, wholeCause(run)),
      ),
      figures(scene, timeline.errors),
    );
  };
}

/** @param {Scene} scene @param {import("./timeline.js").Item[]} failed */
function figures({ run, live, selected }, failed) {
  const errors = runErrors(run);
  // Each click goes on to the next failed call.
  const next = failed[(selected ? failed.indexOf(selected) + 1 : 0) % failed.length];
  const withOthers = run.children.length > 0;
  const current = { ...run, llm: live?.llm };
  return facts(
    [
      ["Started", time(run.startedAtMs)],
      ["Time", runTime(run, hub.now())],
      ["Model calls", count(run.llmCalls)],
      ["Tool calls", count(run.toolCalls)],
      [
        "Errors",
        errors
          ? h(
              "a.figure-link",
              {
                href: next && hrefWith({ item: next.key }),
                "data-tone": "bad",
                title: "Go to the failed call",
              },
              count(errors),
            )
          : "0",
      ],
      [withOthers ? "Tokens, with sub-agents" : "Tokens", runTokens(current)],
      [withOthers ? "Cost, with sub-agents" : "Cost", runCost(run)],
      ["Its own cost", withOthers && run.costUsd !== null && money(run.costUsd)],
    ],
    "figures",
  );
}

/** @param {string} key @param {string | Alert} state @param {...Child} content */
function notice(key, state, ...content) {
  const { tone } = typeof state === "string" ? look(state) : look(state.kind, state.severity);
  return h("div.notice", { key, "data-tone": tone }, status(state), content);
}

/** @param {LiveRun | undefined} live @param {SteadyOrder<import("../../components/control/ask.js").Asked>} order */
function asks(live, order) {
  const open = live ? asksOf(live) : [];
  const rest = open.length - MAX_ASKS;
  const alert = attention(hub.shown).needs.find((need) => need.key === `wait ${live?.id}`)?.alert;
  const notices = order.arrange(open.slice(0, MAX_ASKS), holdOf("notices")).map((asked) => {
    const state = outcome(askOf(asked.run, asked.wait))?.state ?? "waiting";
    return h(
      "div.notice.asking",
      { key: asked.key, "data-tone": look(state).tone },
      h(
        "div.pair",
        null,
        status(state),
        h("span.when.spacer", null, `asked ${ago(asked.wait.startedAtMs, hub.now())}`),
        alert && asked.key === open[0]?.key && alertActions(alert, { look: "bare" }),
      ),
      askBox(asked),
    );
  });
  return [
    notices,
    rest > 0 && h("p.nothing", null, `${count(rest)} more show here as these are answered.`),
  ];
}

/** Its own alerts, and those of its sub-agents. @param {Scene} scene */
function needs({ run, live }) {
  const children = new Set(run.children.map(({ id }) => id));
  const all = attention(hub.shown).needs.filter((need) =>
    need.run === run.id
      ? !["input_needed", "run_failed", "source_lost"].includes(need.kind)
      : children.has(need.run ?? ""),
  );
  const rest = all.length - MAX_NOTICES;
  return [
    all.slice(0, MAX_NOTICES).map((need) => {
      const { sentence, tool } = explain(need, hub.now());
      const { alert, key, kind } = need;
      if (need.run && need.run !== run.id) {
        const text = `Its sub-agent ${clip(need.who, 100)}: ${sentence}`;
        return notice(
          key,
          alert ?? kind,
          h("p", null, h("a", { href: runPath(need.run), "data-item": true }, text)),
        );
      }
      return notice(
        key,
        alert ?? kind,
        h(
          "p",
          null,
          alert?.call ? h("a", { href: hrefWith({ item: alert.call }) }, sentence) : sentence,
        ),
        h(
          "div.actions",
          null,
          live && tool && giveUpButton(live, tool),
          alert && alertActions(alert),
        ),
        alert && [nextSteps(alert), whoAcknowledged(alert)],
      );
    }),
    rest > 0 &&
      h("p.nothing", null, h("a", { href: "./?show=alerting" }, `${count(rest)} more alerts`)),
  ];
}

/** @param {RunDetail} run @param {Maybe<string>} whole its error, or else its outcome */
function stopped(run, whole) {
  const reason = whole ?? (run.status === "completed" ? null : run.endReason);
  if (!reason && run.status !== "failed") return null;
  const sentence = reason ? clip(cause(reason), SENTENCE_CHARS) : "Its agent gave no reason.";
  const need = attention(hub.shown).needs.find(({ kind, run: id, lost }) =>
    kind === "source_lost"
      ? lost?.some((one) => one.id === run.id)
      : kind === "run_failed" && id === run.id,
  );
  return notice(
    "stopped",
    run.status,
    h("p", null, h("bdi", null, sentence)),
    need?.alert && [
      h("div.actions", null, alertActions(need.alert)),
      nextSteps(need.alert),
      whoAcknowledged(need.alert),
    ],
    reason && sentence !== reason.trim() && block("The whole error", reason),
  );
}
