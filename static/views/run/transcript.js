// The run as a conversation, and as the events that it sent.

import { block, empty, line, pending, prose, time } from "../../components/content.js";
import { moreButton } from "../../components/controls.js";
import { icon } from "../../components/icon.js";
import { statusIcon } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { duration } from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";
import { preview } from "../../lib/json.js";
import { hrefWith } from "../../lib/router.js";
import { Pages } from "../../store/remote.js";

/** @typedef {import("./index.js").Scene} Scene @typedef {import("./timeline.js").Item} Item */

const PAGE = 150;

export function transcript() {
  let shown = PAGE;
  const more = () => {
    shown += PAGE;
    redraw();
  };

  /** @param {Scene} scene */
  return ({ run, live, timeline: { items } }) => {
    if (!items.length) return h("div.panel", null, empty("ring", "This run has said nothing"));
    const entries = [];
    const page = items.slice(0, shown);
    const said = new Set(run.calls.map((call) => call.kind === "llm" && call.content));
    /** Turns whose answer no model call holds. @type {Item[]} */
    let unanswered = [];
    /** @param {number} until */
    const answers = (until) => {
      const due = unanswered.filter((turn) => (turn.end ?? Infinity) <= until);
      unanswered = unanswered.filter((turn) => !due.includes(turn));
      return due.map(
        ({ key, span }) =>
          span?.kind === "turn" && message(`${key} end`, run.agent, prose(span.finalContent ?? "")),
      );
    };
    for (const item of page) {
      const { span } = item;
      entries.push(answers(item.start), entry(item, run, live));
      if (span?.kind === "turn" && span.finalContent && !said.has(span.finalContent))
        unanswered.push(item);
    }
    const hasMore = items.length > shown;
    return h(
      "div.panel.transcript",
      null,
      h("ol", null, entries, !hasMore && answers(Infinity)),
      moreButton({ hasMore, more }),
    );
  };
}

/** @param {string} key @param {string} speaker @param {import("../../lib/dom.js").Child} content @param {string} [className] */
const message = (key, speaker, content, className) =>
  h("li.message", { key, class: className }, line(speaker, "label"), h("div", null, content));

/** @param {Item} item @param {RunDetail} run @param {LiveRun} [live] */
function entry(item, run, live) {
  const { span, key } = item;
  if (span?.kind === "turn")
    return span.userPrompt && message(key, "User", prose(span.userPrompt), "prompt");
  if (span?.kind === "llm" && !span.error) {
    const open = live?.llm.find(({ n }) => n === span.n);
    const text = open?.partial ?? span.content;
    const thinking = open?.thinking ?? span.thinking;
    if (!(text || thinking || open)) return null;
    return message(key, span.branch || run.agent, [
      thinking && prose(thinking, "thinking"),
      prose(text, open && "streaming"),
    ]);
  }
  return h(
    "li.step",
    { key },
    h(
      "a",
      { href: hrefWith({ item: key }), "data-item": true },
      icon(item.shape),
      line(item.label, "span-label"),
      line(item.detail, "span-detail"),
      span?.durationMs != null && h("span.when", null, duration(span.durationMs)),
      statusIcon(item.state),
    ),
  );
}

export function eventLog() {
  /** @type {Pages<StoredEvent>} */
  const events = new Pages("events", 3000, { growsAtEnd: true });
  /** @type {Set<number>} */
  const opened = new Set();

  /** @param {StoredEvent} event */
  function row(event) {
    const ontoggle = (/** @type {ToggleEvent} */ { newState }) => {
      opened[newState === "open" ? "add" : "delete"](event.n);
      redraw();
    };
    return h(
      "details",
      { ontoggle },
      h(
        "summary",
        { "data-item": true },
        h("span.when", null, time(event.atMs)),
        line(event.type, "mono"),
        line(preview(event.payload), "span-detail"),
      ),
      opened.has(event.n) && block("Event", event),
    );
  }

  /** @param {Scene} scene */
  return ({ run }) => {
    const all = events.read(`api/runs/${encodeURIComponent(run.id)}/events?limit=200`);
    return h("div.panel.events", null, all ? [all.map(row), moreButton(events)] : pending(events));
  };
}
