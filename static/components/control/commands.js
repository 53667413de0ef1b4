// The buttons that steer a run. Each is there only if the run offers it and the visitor may use it,
// and nothing is shown as done until the agent has said so.

import { h } from "../../lib/dom.js";
import { clip, plural } from "../../lib/format.js";
import { mayOperate } from "../../lib/page.js";
import { isPaused } from "../../store/attention.js";
import { issue, pendingCommands, result } from "../../store/commands.js";
import { agentName } from "../../store/folders.js";
import { hub } from "../../store/hub.js";
import { isLive } from "../../store/mirror.js";
import { refreshAll } from "../../store/remote.js";
import { actionButton } from "../action-button.js";
import { line } from "../content.js";
import { icon } from "../icon.js";
import { attempt, openForm, standingToast, toast } from "../overlay.js";

const ANSWERS = ["approve", "deny", "answer"];
/** The pauses that this page took back, whose refusal is no surprise. @type {Set<string>} */
const withdrawn = new Set();
const UNKNOWN = "No reply came, so it is unknown whether the hub took that. Finding out…";

/** @param {RunSummary} run @param {RunSummary["controls"][number]} control */
export const offers = (run, control) => mayOperate && run.controls.includes(control);

/** @param {{id: string}} run @param {Command["action"]} action */
const isPending = (run, action) => pendingCommands(run).some((one) => one.action === action);

/** A live run's state, where that says more than its status. @param {LiveRun} run */
export function runState(run) {
  if (!hub.shown.runs.has(run.id)) return run.status;
  if (isPending(run, "cancel")) return "stopping";
  if (run.disconnectedAtMs !== null && !waitsDurably(run)) return "disconnected";
  if (isPaused(run)) return "paused";
  return isPausing(run) ? "pausing" : run.status;
}

/** It needs no process meanwhile. @param {LiveRun} run */
const waitsDurably = (run) => run.waits.some((wait) => wait.durable);

/** It holds before its next call, which a busy run may take long to reach. @param {{id: string}} run */
const isPausing = (run) => isPending(run, "pause") && !isPending(run, "resume");

/** Whether nothing may be left to hear a command. @param {LiveRun} run */
export const isAway = (run) =>
  run.status === "lost" ||
  (isLive(run) && waitsDurably(run)) ||
  (isLive(run) && (run.disconnectedAtMs !== null || run.waits.some((wait) => wait.processGone)));

/** The hub only inferred its end, so it may yet go on. @param {RunSummary} run */
const isResting = ({ endReason }) =>
  endReason === "its source left" || Boolean(endReason?.startsWith("it was idle"));

/** @param {RunSummary} run @param {import("../../store/commands.js").Request} request */
export async function send(run, request) {
  /** @type {(() => void) | undefined} */
  let endDoubt;
  try {
    const command = await issue(run.id, request, () => {
      endDoubt ??= standingToast(UNKNOWN);
    });
    tellOfSurprises(command, clip(run.agent, 60));
  } finally {
    endDoubt?.();
  }
}

/** What was applied shows on the run. Anything else would go unnoticed. @param {Command} sent @param {string} agent */
async function tellOfSurprises(sent, agent) {
  const command = await result(sent);
  if (!command) return;
  const reason = clip(command.reason ?? "it gave no reason", 300);
  // The caller is about to say that it was sent, which this must follow.
  setTimeout(() => {
    if (command.state === "refused" && !(command.action === "pause" && withdrawn.delete(sent.id)))
      toast(`${agent} refused: ${reason}`);
    else if (command.state === "expired" && ANSWERS.includes(command.action))
      toast(`${agent} never confirmed your answer: ${reason}.`);
    else if (command.reason === "abandoned")
      toast(`${agent} abandoned the call, which may still be running.`);
    refreshAll();
  });
}

/** @param {import("../icon.js").IconName} shape @param {string} word */
const face = (shape, word) => [icon(shape), h("span.button-word", null, word)];

/** Pause or resume, and cancel. @param {LiveRun} run @param {string} [look] */
export function runButtons(run, look = "small") {
  const stopping = isPending(run, "cancel");
  const word = stopping ? "Stopping" : "Cancel run";
  return [
    offers(run, "pause") && !stopping && pauseButton(run, look),
    offers(run, "cancel") &&
      actionButton(run.id, face("stop", word), () => confirmCancel(run), {
        spent: stopping || !hub.latest.runs.has(run.id),
        look,
        label: word,
      }),
  ];
}

/** Stops a run that only seems to have ended, should it go on. @param {RunDetail} run */
export function restingButton(run) {
  if (!isResting(run) || !offers(run, "cancel")) return null;
  const spent = run.commands.some((one) => one.action === "cancel" && one.state === "pending");
  const label = spent ? "Stops if it goes on" : "Cancel if it goes on";
  const act = () => attempt(send(run, { action: "cancel" }).then(refreshAll), "Asked it to stop");
  return actionButton(run.id, face("stop", label), act, { spent, look: "", label });
}

/** @type {[action: Command["action"], label: string, done: string][]} */
const [PAUSE, WITHDRAW_PAUSE, RESUME] = [
  ["pause", "Pause run", "Asked it to hold before its next call"],
  ["resume", "Withdraw pause", "Withdrew the pause"],
  ["resume", "Resume run", "Asked it to go on"],
];

/** @param {LiveRun} run @param {string} look */
function pauseButton(run, look) {
  /** @param {Maybe<LiveRun> | undefined} state */
  const isHeld = (state) => state?.waits.some((wait) => wait.pause);
  const outdated = isHeld(hub.latest.runs.get(run.id)) !== isHeld(run);
  const resuming = isPending(run, "resume");
  const pause = pendingCommands(run).find((one) => one.action === "pause");
  const [action, label, done] = isHeld(run) ? RESUME : pause || resuming ? WITHDRAW_PAUSE : PAUSE;
  function act() {
    if (pause) withdrawn.add(pause.id);
    return attempt(send(run, { action }), done);
  }
  const word = resuming ? "Resuming" : label;
  return actionButton(run.id, face(action === "pause" ? "pause" : "play", word), act, {
    spent: resuming || outdated,
    look,
    label: word,
  });
}

/** @param {LiveRun} run @param {LiveTool} tool @param {string} [look] */
export function giveUpButton(run, { n, toolCallId, toolName, state }, look = "small") {
  if (!offers(run, "cancel_call") || state !== "executing" || isPending(run, "cancel")) return null;
  const spent = pendingCommands(run).some(
    (one) => one.action === "cancel_call" && one.toolCallId === toolCallId,
  );
  const word = spent ? "Giving up" : "Give up call";
  const act = () =>
    attempt(
      send(run, { action: "cancel_call", toolCallId }),
      `Asked it to give up ${clip(toolName, 60)}`,
    );
  const goesOn = hub.latest.runs
    .get(run.id)
    ?.tools.some((open) => open.n === n && open.state === "executing");
  return actionButton(`${run.id} ${n}`, face("skip", word), act, {
    spent: spent || !goesOn || hub.link !== "live",
    look,
    label: `${word}: ${toolName}`,
  });
}

/** For runs whose process is gone. @param {RunSummary[]} runs @param {string} [look] */
export function endButton(runs, look = "small") {
  if (!mayOperate || !runs.length) return null;
  const label = runs.length === 1 ? "End run" : `End ${plural(runs.length, "run")}`;
  const stillAway = () =>
    runs.filter(({ id }) => {
      const now = hub.latest.find(id);
      return now ? isAway(now) : hub.shown.find(id) === undefined;
    });
  const obstacle = () => !stillAway().length && "It has come back, or has been ended already.";
  const confirm = () =>
    openForm(
      {
        title: `${label}?`,
        action: label,
        done: "Ended as interrupted",
        dismiss: "Leave it",
        obstacle,
      },
      [
        runs.slice(0, 5).map(identity),
        runs.length > 5 && h("p.muted", null, `and ${runs.length - 5} more`),
        h(
          "p",
          null,
          "The hub records the end by itself. A process that is still alive is told to stop if it has control on, and otherwise goes on working.",
        ),
      ],
      async () => {
        for (const run of stillAway()) await send(run, { action: "end" });
      },
    );
  const spent = !stillAway().length;
  return actionButton(runs[0].id, face("stop", label), confirm, { look, label, spent });
}

/** @param {LiveRun} run */
function confirmCancel(run) {
  openForm(
    {
      title: "Cancel this run?",
      action: "Cancel run",
      done: "Asked it to stop",
      dismiss: "Let it run",
      obstacle() {
        const cancel = pendingCommands(run).find((one) => one.action === "cancel");
        if (cancel) return `${cancel.by} has already cancelled it.`;
        const now = hub.latest.find(run.id);
        return !(now && isLive(now)) && `It is no longer running${now ? `: ${now.status}` : ""}.`;
      },
    },
    [
      identity(run),
      h(
        "p",
        null,
        "Its sub-agents are cancelled too. It shows as Stopping until the agent confirms.",
      ),
    ],
    () => send(run, { action: "cancel" }),
  );
}

/** @param {RunSummary} run */
export const identity = (run) =>
  h(
    "div.identity",
    null,
    line(agentName(run), "who"),
    line(run.prompt ?? run.name ?? run.runId, "muted"),
  );
