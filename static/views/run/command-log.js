// Who asked what of a run, when, and what came of it.

import { prose, time } from "../../components/content.js";
import { whyStuck } from "../../components/control/durable-answer.js";
import { status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { duration } from "../../lib/format.js";

/** @type {Record<Command["action"], string>} */
const ACTIONS = {
  cancel: "Cancel the run",
  cancel_call: "Give up a call",
  pause: "Pause",
  resume: "Resume",
  approve: "Approve",
  deny: "Deny",
  answer: "Answer",
  end: "End the run",
};

/** What each action has done, once it is applied. @type {Record<Command["action"], string>} */
const APPLIED = {
  cancel: "cancelled",
  cancel_call: "given up",
  pause: "paused",
  resume: "resumed",
  approve: "approved",
  deny: "denied",
  answer: "answered",
  end: "ended",
};

/** @param {Command} command */
export function commandState({ action, state, reason }) {
  if (reason === "abandoned") return reason;
  return state === "applied" ? APPLIED[action] : state;
}

/** @param {Command} command */
export const describeCommand = ({ action, text }) => ACTIONS[action] + (text ? `: ${text}` : "");

/** @param {Command} command */
function result(command) {
  const { state, reason, createdAtMs, settledAtMs, action, durable, claimedBy, stuck } = command;
  if (stuck) return whyStuck(command);
  if (state === "pending" && durable)
    return claimedBy ? `The worker ${claimedBy} has taken it.` : "It waits for a worker.";
  if (state === "pending") return "The agent has not confirmed it yet.";
  if (state === "expired") return `Never confirmed: ${reason}.`;
  if (action === "end") return "The hub ended it.";
  const after = `after ${duration((settledAtMs ?? createdAtMs) - createdAtMs)}`;
  if (reason === "abandoned")
    return `The agent left the call behind ${after}. It may still be running.`;
  return `${state === "applied" ? "Confirmed" : "Refused"} ${after}${reason ? `: ${reason}` : "."}`;
}

/** @param {Command[]} commands @param {RunDetail} run */
export function commandLog(commands, run) {
  /** @param {Command} command */
  function item(command) {
    const call =
      command.toolCallId &&
      run.calls.findLast((one) => one.kind === "tool" && one.toolCallId === command.toolCallId);
    return h(
      "li",
      { key: command.id },
      h(
        "div.pair",
        null,
        h(
          "span.who.clip",
          null,
          ACTIONS[command.action],
          call && call.kind === "tool" && [" · ", h("bdi.mono", null, call.toolName)],
        ),
        status(commandState(command)),
      ),
      command.text && prose(command.text),
      h(
        "p.prose.note",
        null,
        "By ",
        h("bdi", null, command.by),
        " at ",
        time(command.createdAtMs),
        ". ",
        result(command),
      ),
    );
  }
  return h("ul.commands", { "aria-label": "Actions" }, commands.map(item));
}
