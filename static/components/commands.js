// The buttons that steer a run. Each is there only if the run offers it and the visitor may use it,
// and nothing is shown as done until the agent has said so.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clip, plural } from "../lib/format.js";
import { mayOperate } from "../lib/page.js";
import { isPause, isPaused } from "../store/attention.js";
import { hub } from "../store/hub.js";
import { refreshAll } from "../store/remote.js";
import { actionButton } from "./action-button.js";
import { line } from "./content.js";
import { icon } from "./icon.js";
import { attempt, openForm, toast } from "./overlay.js";

/** @typedef {{action: Command["action"], toolCallId?: string, waitId?: string, text?: string}} Request */

// A result that takes longer than these is left to the run's own page.
const RESULT_CHECKS_MS = [300, 700, 2000, 5000, 10_000];

/** @param {RunSummary} run @param {RunSummary["controls"][number]} control */
export const offers = (run, control) => mayOperate && run.controls.includes(control);

/** What has been asked of a run and not confirmed, even while the page is paused. @param {{id: string}} run */
export const pendingCommands = ({ id }) => hub.latest.runs.get(id)?.pendingCommands ?? [];

/** @param {{id: string}} run @param {Command["action"]} action */
const isPending = (run, action) => pendingCommands(run).some((one) => one.action === action);

/** A live run's state, where that says more than its status. @param {LiveRun} run */
export function runState(run) {
  if (!hub.shown.runs.has(run.id)) return run.status;
  if (isPending(run, "cancel")) return "stopping";
  if (run.disconnectedAtMs !== null) return "disconnected";
  return isPaused(run) ? "paused" : run.status;
}

/** @param {RunSummary} run @param {Request} request */
export async function send(run, request) {
  /** @type {Command} */
  const command = await api(`api/runs/${encodeURIComponent(run.id)}/commands`, "POST", request);
  if (command.state === "pending") tellOfSurprises(command, clip(run.agent, 60));
}

/** What was applied shows on the run. Anything else would go unnoticed. @param {Command} command @param {string} agent */
async function tellOfSurprises({ id }, agent) {
  for (const ms of RESULT_CHECKS_MS) {
    await new Promise((resolve) => setTimeout(resolve, ms));
    /** @type {Maybe<Command>} */
    const now = await api(`api/commands/${encodeURIComponent(id)}`).catch(() => null);
    if (!now || now.state === "pending") continue;
    if (now.state === "refused")
      toast(`${agent} refused: ${clip(now.reason ?? "it gave no reason", 300)}`);
    else if (now.reason === "abandoned")
      toast(`${agent} abandoned the call, which may still be running.`);
    return refreshAll();
  }
}

/** @param {import("./icon.js").IconName} shape @param {string} word */
const face = (shape, word) => [icon(shape), h("span.button-word", null, word)];

/** Pause or resume, and cancel. @param {LiveRun} run @param {string} [look] */
export function runButtons(run, look = "small") {
  const stopping = isPending(run, "cancel");
  const word = stopping ? "Stopping" : "Cancel run";
  return [
    offers(run, "pause") && !stopping && pauseButton(run, look),
    offers(run, "cancel") &&
      actionButton(run.id, face("stop", word), () => confirmCancel(run), {
        spent: stopping,
        look,
        label: word,
      }),
  ];
}

/** @param {LiveRun} run @param {string} look */
function pauseButton(run, look) {
  const isHeld = run.waits.some(isPause);
  const action = isHeld ? "resume" : "pause";
  const spent = isPending(run, action);
  const label = isHeld ? (spent ? "Resuming" : "Resume run") : spent ? "Pausing" : "Pause run";
  const done = isHeld ? "Asked it to go on" : "Asked it to hold before its next call";
  return actionButton(
    run.id,
    face(isHeld ? "play" : "pause", label),
    () => attempt(send(run, { action }), done),
    { spent, look, label },
  );
}

/** @param {LiveRun} run @param {LiveTool} tool @param {string} [look] */
export function giveUpButton(run, { toolCallId, toolName, state }, look = "small") {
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
  return actionButton(`${run.id} ${toolCallId}`, face("skip", word), act, {
    spent,
    look,
    label: `${word}: ${toolName}`,
  });
}

/** For runs whose process is gone. @param {RunSummary[]} runs @param {string} [look] */
export function endButton(runs, look = "small") {
  if (!mayOperate || !runs.length) return null;
  const label = runs.length === 1 ? "End run" : `End ${plural(runs.length, "run")}`;
  const confirm = () =>
    openForm(
      { title: `${label}?`, action: label, done: "Ended as interrupted", dismiss: "Leave it" },
      [
        runs.slice(0, 5).map(identity),
        runs.length > 5 && h("p.muted", null, `and ${runs.length - 5} more`),
        h(
          "p",
          null,
          "The hub records the end by itself. Nothing is sent to the agent, so a process that is still alive goes on working.",
        ),
      ],
      async () => {
        for (const run of runs) await send(run, { action: "end" });
      },
    );
  return actionButton(runs[0].id, face("stop", label), confirm, { look, label });
}

/** @param {LiveRun} run */
function confirmCancel(run) {
  openForm(
    {
      title: "Cancel this run?",
      action: "Cancel run",
      done: "Asked it to stop",
      dismiss: "Let it run",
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
    line(run.agent, "who"),
    line(run.prompt ?? run.name ?? run.runId, "muted"),
  );
