// What a run asks of a person, and the buttons that answer it.
//
// An approval shows the call's arguments as they are, every one of them. Characters that cannot be
// seen are spelt out, and it says so if the hub holds less than the agent will run.

import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { pretty } from "../lib/json.js";
import { mayOperate } from "../lib/page.js";
import { readArgs } from "../lib/tool-args.js";
import { isAnswerable, isPause } from "../store/attention.js";
import { hub } from "../store/hub.js";
import { Remote } from "../store/remote.js";
import { actionButton } from "./action-button.js";
import { identity, pendingCommands, send } from "./commands.js";
import { bounded, copyButton, name, prose } from "./content.js";
import { icon } from "./icon.js";
import { attempt, openDialog, openForm } from "./overlay.js";

// The marks that hub/wire/clean.py and redact.py leave.
const CUT = /\[cut: (?:\d+ bytes in all|nested too deeply)\]/;
const MASK = "[redacted]";
const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
// More than this may not fit its box, which then scrolls.
const LONG = { lines: 8, chars: 320 };
/** @type {Record<string, string>} */
const SENT = { approve: "Approval sent", deny: "Denial sent", answer: "Answer sent" };

/** @param {string} text */
const visible = (text) =>
  text.replace(
    INVISIBLE,
    (mark) => `⟨U+${mark.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`,
  );

/**
 * The waits for a person: those that the hub can answer first, and then the oldest first.
 * @param {LiveRun} run
 */
export const asksOf = (run) =>
  run.waits.filter((wait) => !isPause(wait)).sort((a, b) => +b.answerable - +a.answerable);

/** @param {LiveRun} run @param {LiveWait} wait */
export function ask(run, wait) {
  const tool = run.tools.find(
    (open) => open.toolCallId === wait.toolCallId && open.branch === wait.branch,
  );
  const call = tool && wholeCall(run, tool);
  const isQuestion = wait.ask ? wait.ask === "question" : wait.options !== null;
  const sent = pendingCommands(run).find((one) => one.waitId === wait.waitId);
  const answerable = isAnswerable(run, wait);
  // A question's choices may be all that its call holds.
  const asked = isQuestion && !wait.options && readArgs(call?.args)?.parts[0][1];
  return h(
    "div.ask",
    {
      key: `${run.id} ${wait.n}`,
      role: "group",
      "aria-label": isQuestion ? "Question" : "Approval",
    },
    prose(
      visible(
        asked ||
          (wait.reason ??
            (tool ? "It waits to make this call." : "It waits for a person to answer.")),
      ),
      "ask-reason",
    ),
    !isQuestion &&
      tool &&
      (call ? callShown(tool.toolName, call.args) : h("p.muted", null, "Loading the whole call…")),
    !isQuestion &&
      !tool &&
      wait.toolCallId &&
      caution("The agent did not say what this call's arguments are."),
    run.disconnectedAtMs !== null &&
      caution("Its process has disconnected. It gets an answer only if it comes back."),
    sent || wait.answeredBy
      ? h(
          "p.ask-sent",
          { role: "status" },
          sent
            ? `${SENT[sent.action]} by ${sent.by}. The agent has not confirmed it yet.`
            : "It has its answer, and has not gone on yet.",
        )
      : answerable && mayOperate
        ? isQuestion
          ? answerControls(run, wait)
          : approvalControls(run, wait, Boolean(tool && !call))
        : [
            wait.options &&
              h(
                "ul.ask-choices",
                null,
                wait.options.map((option) => h("li", null, prose(option))),
              ),
            !answerable && h("p.note", null, "Answer it where the agent runs."),
          ],
  );
}

/** For a place with no room to show what is asked. @param {LiveRun} run @param {LiveWait} wait */
export function openAsk({ id }, { n }) {
  const dialog = openDialog("Waiting for you", () => {
    const run = hub.latest.runs.get(id);
    const wait = run?.waits.find((open) => open.n === n);
    if (!run || !wait) queueMicrotask(() => dialog.close());
    return run && wait && h("div.ask-dialog", null, identity(run), ask(run, wait));
  });
}

/** @type {WeakMap<LiveTool, Remote<ToolSpan>>} */
const wholeCalls = new WeakMap();

/** Live state may hold only a preview of large arguments. @param {LiveRun} run @param {LiveTool} tool */
function wholeCall(run, tool) {
  if (!("previewed" in tool && tool.previewed)) return tool;
  const remote = wholeCalls.get(tool) ?? new Remote(10_000);
  wholeCalls.set(tool, remote);
  return remote.read(`api/runs/${encodeURIComponent(run.id)}/calls/${tool.n}`);
}

/** @param {string} text */
const caution = (text) => h("p.caution", { "data-tone": "warn" }, icon("warning"), text);

/** @typedef {{fields: [string, string][], whole: string, lines: number}} Arguments */
/** @type {WeakMap<object, Arguments>} */
const laidOut = new WeakMap();

/** Texts are shown as they read, not as escaped JSON. @param {unknown} args @returns {Arguments} */
function layOut(args) {
  const isObject = typeof args === "object" && args !== null;
  const known = isObject && laidOut.get(args);
  if (known) return known;
  const whole = pretty(args ?? {});
  const named =
    isObject && whole.startsWith("{") ? Object.entries(args) : args == null ? [] : [["", args]];
  /** @type {[string, string][]} */
  const fields = named.map(([key, value]) => [
    visible(String(key)),
    visible(value === "" ? '""' : pretty(value)),
  ]);
  const result = {
    fields,
    whole,
    lines: fields.reduce((lines, [, text]) => lines + text.split("\n").length, 0),
  };
  if (isObject) laidOut.set(args, result);
  return result;
}

/** @param {string} toolName @param {unknown} args */
function callShown(toolName, args) {
  const { fields, whole, lines } = layOut(args);
  const isLong = lines > LONG.lines || whole.length > LONG.chars;
  return [
    h(
      "div.ask-call",
      null,
      h(
        "div.block-head",
        null,
        name(visible(toolName), "mono who"),
        isLong &&
          h("span.hint", null, `${plural(lines, "line")}, ${count(whole.length)} characters`),
        copyButton("Arguments", whole),
      ),
      fields.length
        ? h(
            "dl",
            { tabindex: 0 },
            fields.map(([key, text]) =>
              h("div", null, h("dt", null, key), h("dd", null, bounded(text))),
            ),
          )
        : h("p.note", null, args == null ? "The agent sent no arguments." : "It has no arguments."),
    ),
    CUT.test(whole) &&
      caution("Part of this was too large, and was cut. The agent would run all of it."),
    whole.includes(MASK) &&
      caution(`Part of this is masked as ${MASK}. The agent would use the real value.`),
  ];
}

/** @param {LiveRun} run @param {LiveWait} wait @param {import("./commands.js").Request["action"]} action @param {string} [text] */
const settle = (run, { waitId }, action, text) =>
  attempt(send(run, { action, waitId, text }), SENT[action]);

/** @param {LiveRun} run @param {LiveWait} wait @param {boolean} unread whether the call is still loading */
function approvalControls(run, wait, unread) {
  const subject = `${run.id} ${wait.n}`;
  const explain = () =>
    openForm(
      { title: "Deny with a reason", action: "Deny", done: SENT.deny },
      [
        identity(run),
        h(
          "label.field",
          null,
          "What the agent is told",
          h("textarea", { name: "text", rows: 3, autofocus: true }),
        ),
      ],
      ({ text }) =>
        send(run, { action: "deny", waitId: wait.waitId, text: text.trim() || undefined }),
    );
  return h(
    "div.actions.answers",
    null,
    actionButton(subject, "Approve", () => settle(run, wait, "approve"), {
      look: "primary",
      spent: unread,
    }),
    actionButton(subject, "Deny", () => settle(run, wait, "deny"), { look: "" }),
    actionButton(subject, "Say why…", explain, { look: "plain", label: "Say why, and refuse" }),
  );
}

/** @param {LiveRun} run @param {LiveWait} wait */
function answerControls(run, wait) {
  const subject = `${run.id} ${wait.n}`;
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const text = String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("text"));
    if (text.trim()) settle(run, wait, "answer", text);
  }
  const placeholder = wait.options?.length ? "Or another answer" : "Your answer";
  return [
    wait.options &&
      h(
        "div.actions.answers",
        null,
        wait.options.map((option) =>
          actionButton(
            subject,
            h("bdi", null, visible(option)),
            () => settle(run, wait, "answer", option),
            { look: "option" },
          ),
        ),
      ),
    h(
      "form.ask-form",
      { onsubmit },
      h("input", {
        name: "text",
        placeholder,
        "aria-label": placeholder,
        required: true,
        autocomplete: "off",
      }),
      h("button.button", { "data-acts-on": subject }, "Send"),
    ),
  ];
}
