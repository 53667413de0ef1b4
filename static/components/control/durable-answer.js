// Where the answer to a durable wait has got to, and the way on when it is stuck.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { clip } from "../../lib/format.js";
import { mayOperate } from "../../lib/page.js";
import { hub } from "../../store/hub.js";
import { actionButton } from "../action-button.js";
import { openForm } from "../overlay.js";
import { identity } from "./commands.js";

/** @param {Command} command */
export function whyStuck({ claimedBy, reason }) {
  if (reason) return `Its worker failed before an approved call started: ${clip(reason, 200)}.`;
  return claimedBy === null
    ? "It is from a restored backup, and a worker may have acted on it since."
    : `The worker ${clip(claimedBy, 80)} took it, and went silent.`;
}

/** @param {Command} command @param {LiveRun} run @param {LiveWait} wait */
export function progressOf(command, run, wait) {
  const { claimedBy, stuck } = command;
  if (stuck) return { state: "answer_stuck", text: whyStuck(command) };
  if (claimedBy === null) {
    const isHeld = wait.together && run.waits.some((one) => one.together && !one.answeredBy);
    return isHeld
      ? { state: "pending", text: "A worker gets it once the run's other waits are answered." }
      : { state: "answer_ready", text: "It waits for a worker." };
  }
  return { state: "pending", text: `The worker ${clip(claimedBy, 80)} has taken it.` };
}

/** @param {LiveRun} run @param {import("../../store/asks.js").Ask} ask */
export function offerButton(run, ask) {
  const read = ask.answer;
  if (!mayOperate || !read?.stuck) return null;
  // Another worker may have taken it, and been lost too, since this was read.
  const obstacle = () =>
    !(ask.answer?.stuck && ask.answer.offers === read.offers) && "It is no longer stuck as it was.";
  const confirm = () =>
    openForm(
      {
        title: "Offer this answer again?",
        action: "Offer again",
        done: "Offered to the workers",
        dismiss: "Leave it",
        obstacle,
      },
      [
        identity(run),
        h(
          "p",
          null,
          "A worker may have acted on it already. Check that first, or the call may run twice.",
        ),
      ],
      () => api(`api/commands/${encodeURIComponent(read.id)}/offer`, "POST"),
    );
  return h(
    "div.actions.answers",
    null,
    actionButton(ask.key, "Offer again…", confirm, {
      look: "",
      spent: hub.link !== "live",
      shows: [read.id, String(read.offers)],
    }),
  );
}
