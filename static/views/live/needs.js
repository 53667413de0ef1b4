// "Needs you": what a person should look at. What can still be helped comes first.

import { alertActions, whoAcknowledged } from "../../components/alerts/alert-actions.js";
import {
  agentNames,
  extent,
  forWhom,
  howOften,
  incidentPath,
} from "../../components/alerts/incident.js";
import { explain, failuresPath } from "../../components/alerts/need.js";
import { nextSteps } from "../../components/alerts/next-steps.js";
import { empty, followRowLink, line, name, sectionHead, tally } from "../../components/content.js";
import { askBox, asksOf, outcome } from "../../components/control/ask.js";
import {
  endButton,
  giveUpButton,
  isAway,
  runButtons,
  runState,
} from "../../components/control/commands.js";
import { ROOM } from "../../components/control/proposal.js";
import { toolMeter } from "../../components/runs/tool-meter.js";
import { look, status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { ago, count, elapsed, plural } from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";
import { runPath, withQuery } from "../../lib/page.js";
import { holdOf, pointedList, SteadyOrder } from "../../lib/steady.js";
import { argsLine } from "../../lib/tool-args.js";
import { chimeButton } from "../../shell/chime.js";
import { askOf, runsWithDrafts } from "../../store/asks.js";
import { attention, isAboutRate } from "../../store/attention.js";
import { agentNameOf } from "../../store/folders.js";
import { hub } from "../../store/hub.js";
import { isLive } from "../../store/mirror.js";
import { failingTargets } from "./failing-targets.js";
import { resolvedList } from "./resolved.js";

/**
 * @typedef {import("../../store/attention.js").Need} Need
 * @typedef {import("../../components/control/ask.js").Asked} Asked
 * @typedef {ReturnType<typeof explain> & {asks: Asked[], order: SteadyOrder<Asked>}} Explanation
 */

// Beside the runs there is room for a long list. Above them there is not.
const STACKED = matchMedia("(width < 1080px)");
const MORE_AT_ONCE = 20;
const MAX_ASKS = 2;

export function needsPanel() {
  /** @type {SteadyOrder<Need>} */
  const order = new SteadyOrder();
  /** @type {Maybe<HTMLElement>} */
  let element = null;
  /** What each card last said, which it keeps once resolved. @type {Map<string, Explanation>} */
  let said = new Map();
  const targets = failingTargets();
  const resolved = resolvedList();
  let extra = 0;
  const ref = (/** @type {HTMLElement} */ made) => {
    element = made;
  };
  const showMore = () => {
    extra += MORE_AT_ONCE;
    redraw();
  };

  /** @param {number} now */
  return (now) => {
    const { cards: needs, unseen, silenced } = attention(hub.shown);
    const room = (STACKED.matches ? 4 : 10) + extra;
    const isAbovePointer = STACKED.matches && pointedList().endsWith(" runs");
    const held = holdOf("needs") || isAbovePointer;
    const answering = runsWithDrafts();
    const listed = needs.filter((need, i) => i < room || answering.has(need.run ?? ""));
    const shown = order
      .arrange(listed, held, (need) => {
        // It may only have been pushed down the list, or have given way to its call's next alert.
        const { key, run, alert } = need;
        const later = attention(hub.shown).needs.find(
          (one) => one.key === `call ${run} ${alert?.call}`,
        );
        return needs.find((one) => one.key === key) ?? { ...(later ?? need), key, gone: !later };
      })
      .slice(0, room + Math.max(room, listed.length));
    said = new Map(shown.map((need) => [need.key, retell(need, said.get(need.key), held, now)]));
    const hidden = needs.length - shown.filter((need) => !need.gone).length;
    // The page can scroll to make up for a panel that grows, but not always for one that shrinks.
    const style = { "min-height": isAbovePointer && element ? `${element.offsetHeight}px` : "0" };
    const heights = new Map(
      holdOf("needs")
        ? [...(element?.querySelectorAll(".need") ?? [])].map((card) => [
            card.getAttribute("data-key"),
            card.getBoundingClientRect().height,
          ])
        : [],
    );
    return h(
      "section.needs",
      { "aria-label": "Needs you", style, ref },
      sectionHead(
        ["Needs you", unseen > 0 && tally(unseen)],
        silenced > 0 && h("a.quiet-link", { href: "alerts" }, `${count(silenced)} silenced`),
        chimeButton(),
      ),
      targets(Boolean(held)),
      shown.length
        ? h(
            "ul.need-list",
            { "data-steady": "needs" },
            shown.map((need) =>
              h(
                "li.need",
                {
                  key: need.key,
                  "data-key": need.key,
                  class: (need.seen || need.gone) && "seen",
                  "data-tone": look(need.state ?? need.kind, need.severity).tone,
                  // Under the pointer a card does not shrink, or the next would move up.
                  style: { "min-height": `${heights.get(need.key) ?? 0}px` },
                  onclick: followRowLink,
                },
                need.incident
                  ? incidentCard(need, need.incident, now)
                  : needCard(need, /** @type {Explanation} */ (said.get(need.key)), now),
              ),
            ),
          )
        : h(
            "div.panel.calm",
            { "data-tone": "good" },
            empty(
              "done",
              "Nothing needs you",
              "Slow, stuck, waiting and failed runs show up here.",
            ),
          ),
      hidden > 0 &&
        h(
          "button.button.more",
          { type: "button", onclick: showMore },
          `Show ${count(hidden)} more`,
        ),
      !STACKED.matches && resolved(now),
    );
  };
}

/**
 * What a card says now. While the list is held, its asks keep their places too.
 * @param {Need} need @param {Explanation | undefined} before @param {boolean} held @param {number} now
 * @returns {Explanation}
 */
function retell(need, before, held, now) {
  if (need.gone && before) return before;
  const explanation = explain(need, now);
  const order = before?.order ?? new SteadyOrder();
  const open = need.kind === "input_needed" && explanation.run ? asksOf(explanation.run) : [];
  return { ...explanation, order, asks: order.arrange(open.slice(0, MAX_ASKS), held) };
}

/** The state of a card that is no longer a need. @param {Asked[]} asks */
function endState(asks) {
  const states = new Set(asks.map(({ run, wait }) => outcome(askOf(run, wait))?.state));
  return (states.size === 1 && [...states][0]) || "resolved";
}

/** @param {Need} need @param {Explanation} explanation @param {number} now */
function needCard(need, { run, tool, sentence, asks }, now) {
  const { alert, gone, kind } = need;
  const href = need.run
    ? runPath(
        need.run,
        kind === "input_needed" ? null : kind === "run_failed" ? "error" : alert?.call,
      )
    : alert && isAboutRate(alert)
      ? failuresPath(alert)
      : withQuery("./", { show: "failed", q: alert?.source });
  const live = !gone && run && isLive(run) ? run : undefined;
  const unlisted =
    live && asks.length
      ? asksOf(live).filter(({ key }) => !asks.some((one) => one.key === key)).length
      : 0;
  const state = live && runState(live);
  const overriding = ["stopping", "pausing", "disconnected"].find((one) => one === state);
  const runs = need.lost?.length ?? 1;
  const named = alert && isAboutRate(alert) ? null : (alert?.title ?? run?.name);
  const title = runs === 1 && ((named !== need.who && named) || run?.prompt);
  const controls = need.lost
    ? [!gone && endButton(need.lost)]
    : live
      ? [
          isAway(live) && endButton([live]),
          tool && giveUpButton(live, tool),
          kind !== "your_turn" &&
            runButtons(live, tool && !asks.length ? "bare" : asks.length ? "small plain" : "small"),
        ]
      : [!gone && run && isAway(run) && endButton([run])];
  const steers = controls.flat().some(Boolean);
  return [
    h(
      "div.need-head",
      null,
      status(gone ? endState(asks) : (need.state ?? need)),
      h("a.who", { href, "data-item": true }, name(agentNameOf(need.run, need.who))),
      runs > 1 && h("span.tag", null, plural(runs, "run")),
      overriding && h("span.tag", null, look(overriding).word),
      live && need.severity === "critical" && h("span.tag", null, "Critical"),
      h(
        "span.when",
        null,
        run?.status === "waiting" && !gone
          ? `for ${elapsed(now - need.sinceMs)}`
          : ago(need.sinceMs, now),
      ),
    ),
    title && line(title, "need-title"),
    asks.length
      ? asks.map((asked) => askBox(asked, ROOM.card))
      : h("p.need-message", { class: kind === "your_turn" && "whole" }, h("bdi", null, sentence)),
    unlisted > 0 && h("a.quiet-link", { href }, `${count(unlisted)} more wait for you in this run`),
    tool &&
      !asks.length &&
      h(
        "div.need-call",
        null,
        h(
          "span.clip.mono",
          null,
          h("bdi", null, tool.toolName),
          h("bdi.muted", null, ` ${argsLine(tool.args)}`),
        ),
        tool.state === "executing" && !gone && toolMeter(tool, now),
      ),
    alert && nextSteps(alert),
    (steers || alert) &&
      h(
        "div.actions.need-actions",
        null,
        controls,
        steers && h("span.spacer", null),
        alert && alertActions(alert, { gone, look: steers ? "bare" : "small" }),
      ),
    alert && whoAcknowledged(alert),
  ];
}

/** @param {Need} need @param {Incident} incident @param {number} now */
function incidentCard({ alert, gone, lost }, incident, now) {
  const names = agentNames(incident);
  return [
    h(
      "div.need-head",
      null,
      status(gone ? "resolved" : incident),
      h("a.who", { href: incidentPath(incident.id), "data-item": true }, name(forWhom(incident))),
      h("span.tag", null, howOften(incident)),
      h("span.when", { title: "Its latest alert" }, ago(incident.lastAtMs, now)),
    ),
    names && line(names, "need-title"),
    h("p.need-message.incident-title", null, h("bdi", null, incident.title)),
    line(extent(incident, now), "note"),
    alert && [
      nextSteps(alert, incident),
      h(
        "div.actions.need-actions",
        null,
        lost && !gone && endButton(lost),
        alertActions(alert, { incident, gone }),
      ),
    ],
    whoAcknowledged(incident),
  ];
}
