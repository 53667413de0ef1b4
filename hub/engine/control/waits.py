"""What a wait can take, and what came of it.

A wait's public id names one thing that a person was shown, once in its run. So an answer can land
neither on a later wait that has the same producer's id, nor on arguments that have changed since.
"""

import re
from typing import Any

import msgspec

from hub.engine.state import Run, Source, State, Wait
from hub.wire.base import ConflictError
from hub.wire.commands import CUT_CALL, NOT_ANSWERABLE, PROCESS_GONE, NewCommand, already
from hub.wire.events import WaitPayload

# A run that has used more ids than this gets the hub's own from then on.
_MAX_REMEMBERED_IDS = 1000
# How the hub and its clients end a string in JSON, to say that something was left out there.
_CUT_MARK = re.compile(
    rb'\[cut: (?:[0-9]+ (?:bytes|characters|items) in all|nested too deeply|too large)\]"'
)


def find(run: Run, wait_id: str | None) -> Wait | None:
    return next((wait for wait in run.waits.values() if wait.id == wait_id), None)


def new_id(state: State, run: Run, wait: Wait, given: str | None) -> str:
    """The producer's id the first time that its run uses it, and else one from the hub."""
    if not given:
        return f"~{wait.n}"
    is_free = given[0] != "~" and given not in run.wait_ids
    if not (state.replays_old_entry or (is_free and len(run.wait_ids) < _MAX_REMEMBERED_IDS)):
        return f"~{wait.n}"
    run.wait_ids[given] = None
    return given


def is_asked_anew(state: State, wait: Wait, epoch: str, start: WaitPayload) -> bool:
    """A new process that starts the same wait asks anew, and gets no answer given before.

    A durable wait belongs to no process, so it is asked anew only if it has changed.
    """
    if wait.durable:
        asked = (start.reason, wait.reason), (start.call_digest, wait.call_digest)
        return any(now not in (None, before) for now, before in asked)
    is_other = epoch != "" and wait.epoch not in ("", epoch)
    return is_other and wait.answerable and not state.replays_old_entry


def note_cut(run: Run, wait: Wait) -> None:
    """Look at what a person would approve: the wait's reason, and its call's arguments."""
    call = run.tools.get(wait.scope)
    shown = msgspec.json.encode((wait.reason, call and call.args))
    wait.is_cut = wait.ask != "question" and has_cut(shown)


def has_cut(json: bytes) -> bool:
    return _CUT_MARK.search(json) is not None


def arguments_of(run: Run, wait: Wait) -> dict[str, Any]:
    """The named arguments of the call that the wait holds up."""
    call = run.tools.get(wait.scope)
    args = call.args if call else None
    if type(args) is msgspec.Raw:
        args = msgspec.json.decode(args)
    return args if isinstance(args, dict) else {}


def has_socket(source: Source, epoch: str) -> bool:
    return any(epoch in epochs for epochs in source.epochs.values())


def check_takes(wait: Wait, new: NewCommand) -> None:
    """Raises `ConflictError` for an answer that could not reach the agent, or would not fit."""
    action = new.action
    if wait.process_gone:
        raise ConflictError(PROCESS_GONE)
    if not wait.answerable:
        raise ConflictError(NOT_ANSWERABLE)
    if wait.is_pause:
        raise ConflictError("this wait is a pause, which takes resume")
    if (wait.ask, action) == ("approval", "answer"):
        raise ConflictError("this wait is an approval, which takes approve or deny")
    if (wait.ask, action) == ("question", "approve"):
        raise ConflictError("this wait is a question, which takes answer or deny")
    if wait.is_cut and action == "approve":
        raise ConflictError(CUT_CALL)
    if new.args and not wait.editable:
        raise ConflictError("this call takes no edits: approve it as it is, or deny it")


def check_unanswered(wait: Wait) -> None:
    if wait.answered_by is not None:
        raise ConflictError(already(wait.resolution or "answered", wait.resolved_by))


def note_end(wait: Wait) -> None:
    """Say how a closed wait ended. An answer from the hub counts once the agent confirms it."""
    if wait.confirmed:
        return
    wait.resolved_by = None
    if wait.outcome == "interrupted":
        wait.resolution = "interrupted"
    elif wait.unanswered is not None:
        wait.resolution = wait.unanswered
    elif wait.is_pause:
        wait.resolution = "ended"
    elif wait.ask is None and wait.answered_by is None:
        wait.resolution = "answered"
    elif wait.answered_by is None and (wait.answer is not None or not wait.answerable):
        wait.resolution = "answered elsewhere"
    else:
        wait.resolution = "ended"
