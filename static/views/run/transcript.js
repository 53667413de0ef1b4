// The run as a conversation, and as the events that it sent.

import { block, empty, line, pending, prose, time } from "../../components/content.js";
import { moreButton } from "../../components/controls.js";
import { icon } from "../../components/icon.js";
import { markdown } from "../../components/runs/markdown.js";
import { mediaIn } from "../../components/runs/media.js";
import { statusIcon } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { cause } from "../../lib/errors.js";
import { count, duration } from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";
import { pretty, preview } from "../../lib/json.js";
import { runPath } from "../../lib/page.js";
import { currentPath, hrefWith, isRunPath } from "../../lib/router.js";
import { Pages } from "../../store/remote.js";
import { answersByStep, wholeText } from "./texts.js";
import { ordinal } from "./timeline.js";

/** @typedef {import("./index.js").Scene} Scene @typedef {import("./timeline.js").Item} Item */

const PAGE = 150;

/** A session shows transcripts too, and has no inspector. @param {RunDetail} run @param {string} item */
const hrefOf = (run, item) =>
  isRunPath(currentPath()) ? hrefWith({ item }) : runPath(run.id, item);

export function transcript() {
  let [from, to] = [0, PAGE];
  /** @type {{items?: Item[], byStep: ReturnType<typeof answersByStep>}} */
  let answers = { byStep: new Map() };
  /** @param {string} label @param {number} first @param {number} last @param {() => void} [then] */
  const button = (label, first, last, then) =>
    h(
      "button.button",
      {
        key: label,
        type: "button",
        onclick() {
          [from, to] = [Math.max(0, first), last];
          redraw();
          if (then) requestAnimationFrame(then);
        },
      },
      label,
    );
  const scrollToEnd = () =>
    document.querySelector(".transcript li:last-child")?.scrollIntoView({ block: "center" });

  /** @param {Pick<Scene, "run" | "live" | "timeline">} scene */
  return ({ run, live, timeline: { items } }) => {
    if (!items.length) return h("div.panel", null, empty("ring", "This run has said nothing"));
    if (answers.items !== items) answers = { items, byStep: answersByStep(items) };
    const entries = items
      .slice(from, to)
      .map((item) => [
        entry(item, run, live),
        item.span &&
          answers.byStep
            .get(item.span)
            ?.map((turn) => message(`${turn.n} end`, run.agent, markdown(turn.finalContent ?? ""))),
      ]);
    const later = items.length - to;
    const toEnd = () => button("Go to the end", items.length - PAGE, Infinity, scrollToEnd);
    return h(
      "div.panel.transcript",
      null,
      (from > 0 || later > 0) &&
        h(
          "div.actions",
          { key: "before" },
          from > 0
            ? [
                button(`Show earlier, of ${count(from)}`, from - PAGE, to),
                button("Go to the start", 0, PAGE),
              ]
            : toEnd(),
        ),
      h("ol", null, entries),
      later > 0 &&
        h(
          "div.actions",
          { key: "after" },
          button(`Show more, of ${count(later)}`, from, to + PAGE),
        ),
    );
  };
}

/** @param {string} key @param {import("../../lib/dom.js").Child} speaker @param {import("../../lib/dom.js").Child} content @param {string} [className] */
const message = (key, speaker, content, className) =>
  h(
    "li.message",
    { key, class: className },
    h("div.speaker", null, typeof speaker === "string" ? line(speaker, "label") : speaker),
    h("div", null, content),
  );

/** LangGraph's prebuilt agents call their model's node "model" or "agent". @param {string} branch */
const speakerOf = (branch) => branch.replace(/(^|\/)(model|agent)$/, "");

/** @param {Item} item @param {RunDetail} run @param {LiveRun} [live] */
function entry(item, run, live) {
  const { span, key } = item;
  if (span?.kind === "turn")
    return span.userPrompt && message(key, "User", markdown(span.userPrompt), "prompt");
  if (span?.kind === "llm") {
    const open = live?.llm.find(({ n }) => n === span.n);
    const text = wholeText(span.content, open?.partial);
    const thinking = wholeText(span.thinking, open?.thinking);
    const isCut = item.state === "interrupted" || item.state === "lost";
    if (!(text || thinking || open || item.error || isCut)) return null;
    const trouble = item.error
      ? `The model call failed: ${cause(item.error)}`
      : isCut && "The model call never finished.";
    // Text that is still growing is shown as it comes.
    const show = open ? prose : markdown;
    const speaker = [
      line(speakerOf(span.branch) || run.agent, "label"),
      h("a.quiet-link", { href: hrefOf(run, key) }, ordinal(item)),
    ];
    return message(key, speaker, [
      thinking && show(thinking, "thinking"),
      (text || open) && show(text, open && "streaming"),
      open?.progress && prose(open.progress, "muted"),
      trouble && h("a.failed-call", { href: hrefOf(run, key), "data-item": true }, prose(trouble)),
    ]);
  }
  return [
    step(item, run),
    span?.kind === "wait" &&
      span.answer != null &&
      message(`${key} answer`, "User", prose(pretty(span.answer))),
  ];
}

/** @param {Item} item @param {RunDetail} run */
function step(item, run) {
  const { span, key } = item;
  return h(
    "li.step",
    { key },
    h(
      "a",
      { href: hrefOf(run, key), "data-item": true },
      icon(item.shape),
      line(item.label, "span-label"),
      line(item.detail, "span-detail"),
      span?.durationMs != null && h("span.when", null, duration(span.durationMs)),
      statusIcon(item.state),
    ),
    span?.kind === "tool" && mediaIn(span.result),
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
