// The buttons and fields that answer a wait.

import { h } from "../../lib/dom.js";
import { redraw } from "../../lib/frame.js";
import { isComposing } from "../../lib/keys.js";
import { actionButton, actOnce } from "../action-button.js";
import { fieldValue } from "../controls.js";
import { attempt, openForm } from "../overlay.js";
import { identity, send } from "./commands.js";
import { namedArguments, openEditForm } from "./edit-form.js";
import { plainly } from "./proposal.js";

/**
 * @typedef {object} Answering
 * @property {LiveRun} run
 * @property {LiveWait} wait
 * @property {import("../../store/asks.js").Ask} ask
 * @property {string[]} shows all that is asked
 * @property {boolean} unread whether part of that is folded, cut or still loading
 * @property {boolean} stale whether the page cannot tell that it is still asked
 * @property {() => string | undefined} settled who has answered and how, once anyone has
 *
 * @typedef {"approve" | "deny" | "answer"} Action
 */

/** @type {Record<string, string>} */
export const SENT = { approve: "Approval sent", deny: "Denial sent", answer: "Answer sent" };
// A phone's keyboard has no Shift and Enter, so there Enter starts a new line.
const TOUCH = matchMedia("(pointer: coarse)");

/** @param {Answering} answering @param {Action} action @param {string} [text] @param {Record<string, unknown>} [args] */
async function deliver({ run, wait, ask }, action, text, args) {
  await send(run, { action, waitId: wait.waitId, text, args });
  ask.answeredHere = true;
}

/** @param {Answering} answering @param {Action} action @param {string} [text] */
const settle = (answering, action, text) => attempt(deliver(answering, action, text), SENT[action]);

/** @param {Answering} answering @param {import("../../lib/dom.js").Props} props */
function draftField({ ask }, props) {
  /** @param {Event} event */
  function oninput(event) {
    ask.draft = fieldValue(event);
    redraw();
  }
  return h("textarea", { name: "text", value: ask.draft, oninput, ...props });
}

/** @param {Answering} answering */
export function approvalControls(answering) {
  const { run, wait, ask, shows, unread, stale, settled } = answering;
  const args = wait.editable && namedArguments(ask.call()?.args);
  /** @param {Record<string, unknown>} changes */
  const approveEdited = (changes) => deliver(answering, "approve", undefined, changes);
  const explain = () =>
    openForm(
      { title: "Deny with a reason", action: "Deny", done: SENT.deny, obstacle: settled },
      [
        identity(run),
        h(
          "label.field",
          null,
          "What the agent is told",
          draftField(answering, { rows: 3, autofocus: true }),
        ),
      ],
      ({ text }) => deliver(answering, "deny", text.trim() || undefined),
    );
  return h(
    "div.actions.answers",
    null,
    actionButton(ask.key, "Approve", () => settle(answering, "approve"), {
      look: "primary",
      spent: stale || unread,
      shows,
    }),
    actionButton(ask.key, "Deny", () => settle(answering, "deny"), { look: "", spent: stale }),
    args &&
      actionButton(ask.key, "Edit…", () => openEditForm(answering, args, approveEdited), {
        look: "plain",
        label: "Edit, then approve",
        spent: stale || unread,
        shows,
      }),
    actionButton(ask.key, "Say why…", explain, {
      look: "plain",
      label: "Say why, and refuse",
      spent: stale,
    }),
  );
}

/** @param {Answering} answering */
export function questionControls(answering) {
  const { wait, ask, shows, stale } = answering;
  const sendDraft = () => settle(answering, "answer", ask.draft);
  const cannotSend = stale || !ask.draft.trim();
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || TOUCH.matches || isComposing(event)) return;
    event.preventDefault();
    // Whoever has typed an answer has read the question, so this needs no guard.
    if (!stale && ask.draft.trim()) actOnce(ask.key, sendDraft);
  }
  const placeholder = wait.options?.length ? "Or another answer" : "Your answer";
  return [
    wait.options &&
      h(
        "div.actions.answers",
        null,
        wait.options.map((option) =>
          actionButton(
            ask.key,
            h("span", null, plainly(option)),
            () => settle(answering, "answer", option),
            { look: "option", spent: stale, shows: [option, ...shows] },
          ),
        ),
      ),
    h(
      "div.ask-form",
      null,
      draftField(answering, { rows: 1, placeholder, "aria-label": placeholder, onkeydown }),
      actionButton(ask.key, "Send", sendDraft, { look: "", spent: cannotSend }),
      actionButton(ask.key, "Decline", () => settle(answering, "deny"), {
        look: "plain",
        spent: stale,
      }),
    ),
  ];
}
