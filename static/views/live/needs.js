// "Needs you": what a person should look at, most urgent first.

import { alertActions } from "../../components/alert-actions.js";
import { empty, followRowLink, line, name, sectionHead, tally } from "../../components/content.js";
import { explain } from "../../components/need.js";
import { look, status, statusIcon } from "../../components/status.js";
import { toolMeter } from "../../components/tool-meter.js";
import { h } from "../../lib/dom.js";
import { ago, count, elapsed, plural } from "../../lib/format.js";
import { runPath, withQuery } from "../../lib/page.js";
import { holdOf, pointedList, SteadyOrder } from "../../lib/steady.js";
import { argsLine } from "../../lib/tool-args.js";
import { chimeButton } from "../../shell/chime.js";
import { attention } from "../../store/attention.js";
import { hub } from "../../store/hub.js";

/** @typedef {import("../../store/attention.js").Need} Need @typedef {ReturnType<typeof explain>} Explanation */

// Beside the runs there is room for a long list. Above them there is not.
const STACKED = matchMedia("(width < 1080px)");
const mostShown = () => (STACKED.matches ? 4 : 10);

const MAX_CHOICES = 8;

export function needsPanel() {
  /** @type {SteadyOrder<Need>} */
  const order = new SteadyOrder();
  /** @type {Maybe<HTMLElement>} */
  let element = null;
  /** What each card last said, which it keeps once resolved. @type {Map<string, Explanation>} */
  let said = new Map();
  const ref = (/** @type {HTMLElement} */ made) => {
    element = made;
  };

  /** @param {number} now */
  return (now) => {
    const { grouped: needs, unseen, silenced } = attention(hub.shown);

    const shown = order
      .arrange(needs.slice(0, mostShown()), holdOf("needs"), (need) => ({ ...need, gone: true }))
      .slice(0, 2 * mostShown());
    said = new Map(
      shown.map((need) => [need.key, (need.gone && said.get(need.key)) || explain(need, now)]),
    );
    const hidden = needs.length - shown.filter((need) => !need.gone).length;
    // Where this panel sits above the runs, it must not push them from under the pointer.
    const style = {
      "--held-height":
        pointedList().endsWith(" runs") && element ? `${element.offsetHeight}px` : "auto",
    };
    return h(
      "section.needs",
      { "aria-label": "Needs you", style, ref },
      sectionHead(
        ["Needs you", unseen > 0 && tally(unseen)],
        silenced > 0 && h("a.quiet-link", { href: "alerts" }, `${count(silenced)} silenced`),
        chimeButton(),
      ),
      shown.length
        ? h(
            "ul.need-list",
            { "data-steady": "needs" },
            shown.map((need) =>
              needCard(need, /** @type {Explanation} */ (said.get(need.key)), now),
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
      hidden > 0 && h("a.button.more", { href: "alerts" }, `${plural(hidden, "more alert")}`),
      resolvedList(
        hub.shown.resolved.filter((alert) => alert.kind !== "your_turn"),
        now,
      ),
    );
  };
}

/** @param {Need} need @param {Explanation} explanation @param {number} now */
function needCard(need, { run, tool, sentence }, now) {
  const { alert, gone } = need;

  const href = need.run
    ? runPath(need.run, alert?.call)
    : withQuery("history", { status: "lost", source: alert?.source });
  const sinceMs = (need.kind === "input_needed" && run?.waitingSinceMs) || need.sinceMs;
  const choices = need.kind === "input_needed" && run?.waits[0]?.options;
  const title = alert?.title ?? run?.name;
  return h(
    "li.need",
    {
      key: need.key,
      class: (need.seen || gone) && "seen",
      "data-tone": look(need.kind, need.severity).tone,
      onclick: followRowLink,
    },
    h(
      "div.need-head",
      null,
      status(gone ? "resolved" : need),
      h("a.who", { href, "data-item": true }, name(need.who)),
      need.repeats && h("span.tag", null, plural(need.repeats.length, "run")),
      !need.repeats && need.severity === "critical" && h("span.tag", null, "Critical"),
      h(
        "span.when",
        null,
        need.kind === "input_needed" ? `for ${elapsed(now - sinceMs)}` : ago(sinceMs, now),
      ),
    ),
    title && title !== need.who && line(title, "need-title"),
    h("p.need-message", { class: need.kind === "your_turn" && "whole" }, h("bdi", null, sentence)),
    choices &&
      h(
        "div.need-choices",
        null,
        choices.slice(0, MAX_CHOICES).map((choice) => name(choice, "tag")),
        choices.length > MAX_CHOICES && `and ${count(choices.length - MAX_CHOICES)} more`,
      ),
    tool &&
      !choices &&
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
    h(
      "div.actions",
      null,
      alert ? alertActions(alert, gone, need.repeats) : h("a.button.small", { href }, "Open run"),
    ),
  );
}

/** @param {Alert[]} alerts @param {number} now */
function resolvedList(alerts, now) {
  /** @param {Alert} alert */
  const item = (alert) =>
    h(
      "li",
      { key: alert.id },
      h(
        "a",
        { href: alert.run ? runPath(alert.run, alert.call) : "alerts" },
        statusIcon("resolved"),
        name(alert.agent ?? alert.source, "who"),
        h("span.when", null, ago(alert.resolvedAtMs ?? now, now)),
        line(alert.message, "muted"),
      ),
    );
  return (
    alerts.length > 0 &&
    h("div.resolved", null, sectionHead("Resolved"), h("ul", null, alerts.map(item)))
  );
}
