// What a run asks of a person, and then either the buttons that answer it or what came of it.
//
// What is asked may be drawn from a paused view, or be kept under the pointer after it has ended.
// The buttons always follow the wait as it is now.

import { h } from "../../lib/dom.js";
import { redraw } from "../../lib/frame.js";
import { mayOperate } from "../../lib/page.js";
import { readArgs } from "../../lib/tool-args.js";
import { askOf } from "../../store/asks.js";
import { isAnswerable } from "../../store/attention.js";
import { hub } from "../../store/hub.js";
import { openDialog } from "../overlay.js";
import { statusIcon } from "../status.js";
import { approvalControls, questionControls } from "./answer-controls.js";
import { identity } from "./commands.js";
import { offerButton, progressOf } from "./durable-answer.js";
import { caution, editedArguments, Proposal, plainly, ROOM } from "./proposal.js";
import { PROCESS_GONE, resolutionOf } from "./resolution.js";

/** @typedef {import("../../store/asks.js").Ask} Ask @typedef {{key: string, run: LiveRun, wait: LiveWait}} Asked */

/** @type {WeakMap<Ask, Proposal>} */
const proposals = new WeakMap();
/** The element that last held each one's buttons. @type {WeakMap<Ask, HTMLElement>} */
const feet = new WeakMap();

/**
 * The waits for a person: those that the hub can answer first, and then the oldest first.
 * @param {LiveRun} run @returns {Asked[]}
 */
export const asksOf = (run) =>
  run.waits
    .filter((wait) => !wait.pause)
    .sort((a, b) => +b.answerable - +a.answerable)
    .map((wait) => ({ key: `${run.id} ${wait.n}`, run, wait }));

/** @param {LiveWait} wait */
const isQuestion = (wait) => (wait.ask ? wait.ask === "question" : wait.options !== null);

/** @param {Asked} asked @param {import("./proposal.js").Size} [room] */
export function askBox({ key, run, wait }, room = ROOM.page) {
  const ask = askOf(run, wait);
  const { proposal, loading } = propose(ask, wait);
  const folded = !ask.unfolded && !proposal.fits(room);
  const unfold = () => {
    ask.unfolded = true;
    redraw();
  };
  const refusal = wait.approveRefusal;
  const answering = {
    run,
    wait,
    ask,
    shows: [wait.waitId, proposal.reason, proposal.json],
    unread: folded || loading || refusal !== null,
    stale: hub.link !== "live" || ask.current?.waitId !== wait.waitId,
    settled: () => outcome(ask)?.text,
  };
  return h(
    "div.ask",
    { key, role: "group", "aria-label": isQuestion(wait) ? "Question" : "Approval" },
    proposal.draw(folded ? unfold : null),
    loading && h("p.muted", null, "Loading the whole call…"),
    refusal && caution(`${refusal[0].toUpperCase()}${refusal.slice(1)}.`),
    !isQuestion(wait) &&
      !ask.tool &&
      wait.toolCallId &&
      !wait.answeredBy &&
      caution("The agent did not say what this call's arguments are."),
    editedArguments(ask.current?.editedArgs, ask.current?.originalArgs),
    ask.current?.refusal && caution(`The agent refused the last answer: ${ask.current.refusal}`),
    foot(answering),
  );
}

/** @param {Ask} ask @param {LiveWait} wait */
function propose(ask, wait) {
  const whole = ask.call();
  const call = whole ?? ask.tool;
  const stored = wait.previewed ? ask.record()?.span : wait;
  // A question's choices may be all that its call holds.
  const asked = isQuestion(wait) && !wait.options && readArgs(call?.args)?.parts[0][1];
  const reason =
    asked ||
    ((stored ?? wait).reason ??
      (call ? "It waits to make this call." : "It waits for a person to answer."));
  const shown = isQuestion(wait) ? undefined : call;
  let proposal = proposals.get(ask);
  if (proposal?.reason !== reason || proposal.call !== shown) {
    proposal = new Proposal(reason, shown);
    proposals.set(ask, proposal);
  }
  return { proposal, loading: whole === null || !stored || stored.previewed === true };
}

/** What has come of it, or nothing while it can take an answer. @param {Ask} ask */
export function outcome(ask) {
  const open = ask.current;
  if (open && !open.answeredBy && !open.processGone) return null;
  const wait = open ?? ask.record()?.span;
  const isOver = !open && Boolean(ask.record()?.span.outcome);
  if (wait?.processGone && !isOver) return { state: "lost", text: PROCESS_GONE };
  if (!wait || !(open || isOver)) return { state: "ended", text: "It no longer waits." };
  const run = hub.latest.runs.get(ask.runId);
  if (run && open && ask.answer?.durable) {
    const { state, text } = progressOf(ask.answer, run, open);
    return { state, text: `${resolutionOf(wait)}. ${text}` };
  }
  const unconfirmed = ask.answer !== undefined;
  return {
    state: unconfirmed ? "pending" : (wait.resolution ?? "ended"),
    text: `${resolutionOf(wait)}.${unconfirmed ? " The agent has not confirmed it yet." : ""}`,
  };
}

/** @param {import("./answer-controls.js").Answering} answering */
function foot(answering) {
  const { run, ask } = answering;
  const came = outcome(ask);
  if (!came) {
    const ref = (/** @type {HTMLElement} */ element) => feet.set(ask, element);
    return h("div.ask-foot", { ref }, controls(answering));
  }
  // It keeps the height of its buttons, so that what is below does not move up under a finger.
  const last = feet.get(ask);
  const style = { "min-height": `${last?.isConnected ? last.offsetHeight : 0}px` };
  return h(
    "div.ask-foot",
    { style },
    h("p.ask-outcome", { role: "status" }, statusIcon(came.state), h("bdi", null, came.text)),
    offerButton(run, ask),
  );
}

/** @param {import("./answer-controls.js").Answering} answering */
function controls(answering) {
  const { run, wait, ask } = answering;
  const now = hub.latest.runs.get(run.id) ?? run;
  const answerable = isAnswerable(now, ask.current ?? wait);
  const warning =
    now.disconnectedAtMs !== null && !wait.durable
      ? "Its process has disconnected. It gets an answer only if it comes back."
      : ask.current?.waitId !== wait.waitId && "It has changed since the page was paused.";
  const choices = wait.options?.map((option) => h("li", null, h("p.prose", null, plainly(option))));
  return [
    warning && caution(warning),
    answerable && mayOperate
      ? (isQuestion(wait) ? questionControls : approvalControls)(answering)
      : choices && h("ul.ask-choices", null, choices),
    !answerable &&
      h(
        "p.note",
        null,
        wait.durable
          ? "It can be answered once its run has paused."
          : "Answer it where the agent runs.",
      ),
  ];
}

/**
 * For a place with no room to show what is asked. If someone else answers, it stays and says so.
 * @param {Asked} asked
 */
export function openAsk({ key, run, wait }) {
  const ask = askOf(run, wait);
  let shown = wait;
  const dialog = openDialog("Waiting for you", () => {
    shown = ask.current ?? shown;
    if (!ask.current && ask.answeredHere) queueMicrotask(() => dialog.close());
    const now = hub.latest.runs.get(run.id) ?? run;
    return h("div.ask-dialog", null, identity(run), askBox({ key, run: now, wait: shown }));
  });
}
