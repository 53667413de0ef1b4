"""Makes commands: those of people and rules, and those by which the hub stops a run it has ended.

The fold alone decides whether a command may be issued, so the first answer to a wait wins on every
node.
"""

from typing import NamedTuple

from msgspec.structs import replace

from hub.engine.control import waits
from hub.engine.control.commands import CommandStore
from hub.engine.state import Run, ToolCall, Wait, trim
from hub.wire.base import ConflictError, InvalidInputError
from hub.wire.commands import (
    ANSWERS,
    CONTROL_FOR,
    Action,
    Command,
    NewCommand,
)
from hub.wire.events import Event, WaitStart

_MAX_PENDING_A_RUN = 1000
_MAX_KEYS_A_RUN = 1000


class Exact(NamedTuple):
    """What a person typed, where the command's own is masked. `args` is JSON."""

    text: str | None = None
    args: str | None = None


_AS_SHOWN = Exact()


def check_shape(new: NewCommand) -> None:
    if new.action in ANSWERS and new.wait_id is None:
        raise InvalidInputError(f"waitId is required for {new.action}")
    if new.action == "cancel_call" and new.tool_call_id is None:
        raise InvalidInputError("toolCallId is required for cancel_call")
    if new.action == "answer" and new.text is None:
        raise InvalidInputError("text is required for answer")
    if new.args is not None and new.action != "approve":
        raise InvalidInputError("args goes only with approve")


def issue(
    store: CommandStore, run: Run, new: NewCommand, by: str, exact: Exact = _AS_SHOWN
) -> Command:
    """Raises `ConflictError` if the run cannot take it. A `cancel` reaches descendants too."""
    if new.key in run.command_keys:
        raise ConflictError("the run has had a command with this key")
    command = _issue_one(store, run, new, by, exact)
    if new.key is not None and command.key == new.key:
        run.command_keys[new.key] = None
        trim(run.command_keys, _MAX_KEYS_A_RUN)
    if new.action == "cancel":
        for member in store.runs.family_of(run):
            _take_back_unclaimed(store, member)
            has_room = len(member.commands) < _MAX_PENDING_A_RUN
            if member is not run and "cancel" in member.controls and has_room:
                _issue_one(store, member, new, by, exact)
    return command


def _take_back_unclaimed(store: CommandStore, run: Run) -> None:
    """A worker would act on a durable wait's answer before the cancel could reach it."""
    for wait in run.waits.values():
        answer = store.durable.get(wait.answered_by or "")
        if answer is not None and answer.action != "deny" and answer.claimed_by is None:
            store.take_back_answer(run, wait, "the run was cancelled first")


def _pending_cancel(run: Run) -> Command | None:
    return next((each for each, _ in run.commands.values() if each.action == "cancel"), None)


def cancel_late_child(store: CommandStore, run: Run) -> None:
    """A child in another process can start after the cancel, such as from a queue."""
    if run.end is not None or run.imported or "cancel" not in run.controls:
        return
    for ancestor in store.runs.ancestors_of(run):
        pending = _pending_cancel(ancestor)
        if pending or ancestor.status == "cancelled":
            by = pending.by if pending else "its parent"
            _issue_one(store, run, NewCommand(action="cancel"), by, _AS_SHOWN)
            return


def _issue_one(store: CommandStore, run: Run, new: NewCommand, by: str, exact: Exact) -> Command:
    action, control = new.action, CONTROL_FOR.get(new.action)
    if control is not None and control not in run.controls:
        raise ConflictError(f"the run does not offer {control}")
    wait = _wait_to_answer(store, run, new) if action in ANSWERS else None
    call = _open_call(run, new.tool_call_id) if action == "cancel_call" else None
    call_id = call.call_id if call else wait.call_id if wait else None
    for command, _ in run.commands.values():
        is_same = command.action == action and command.tool_call_id == call_id
        if is_same and action in ("cancel", "cancel_call"):
            return command
    if control is not None and len(run.commands) >= _MAX_PENDING_A_RUN:
        raise ConflictError(f"the run already has {_MAX_PENDING_A_RUN} commands pending")
    command = _new(store, run, action, by, new.text, wait.id if wait else None)
    command = replace(command, tool_call_id=call_id, key=new.key, args=new.args or None)
    if control is None:
        return store.settle(command, "applied")
    if exact.text is not None:
        store.state.exact_texts[command.id] = exact.text
    if exact.args is not None:
        store.state.exact_texts[f"{command.id}/args"] = exact.args
    if wait is not None:
        # An imported run is only a record, which no worker may act on.
        command = replace(command, durable=wait.durable and not run.imported)
        store.set_answer(run, wait, command)
    if action == "cancel":
        for tool in run.tools.values():
            tool.asked_to_stop = True
    if call is not None:
        call.asked_to_stop = True
        _note_start(store, command, call.begun_wall or call.start.wall)
    elif wait is None:
        _note_start(store, command, run.opened_wall)
    about = wait or call
    run.commands[command.id] = command, about.serial if about else 0
    store.tracker.mark(run)
    return store.put(command)


def issue_to_resting(store: CommandStore, run: Run, new: NewCommand, by: str) -> Command:
    """For a run whose end is only inferred. The command waits for its producer to show up."""
    store.on_reopen(run)
    try:
        return issue(store, run, new, by)
    finally:
        store.on_run_end(run)


def _note_start(store: CommandStore, command: Command, wall: float | None) -> None:
    if wall is not None:
        store.state.command_starts[command.id] = wall


def _new(
    store: CommandStore, run: Run, action: Action, by: str, text: str | None, wait_id: str | None
) -> Command:
    state = store.state
    state.command_count += 1
    # Restoring a backup sets the count back, so the time keeps an id from coming twice.
    time = "" if state.replays_old_entry else f"-{state.now:x}"
    return Command(
        id=f"{state.hub_id}{time}-c{state.command_count}",
        action=action,
        by=by,
        created_at_ms=state.now,
        run=run.id,
        source=run.host,
        run_id=run.latest_run_id,
        wait_id=wait_id,
        text=text,
    )


def _wait_to_answer(store: CommandStore, run: Run, new: NewCommand) -> Wait:
    wait = waits.find(run, new.wait_id)
    if wait is None:
        raise ConflictError("the run has no open wait with that id: it has ended, or changed")
    waits.check_unanswered(wait)
    if not store.state.replays_old_entry:
        waits.check_takes(wait, new)
    goes_on = wait.durable and new.action != "deny"
    if goes_on and any(map(_pending_cancel, (run, *store.runs.ancestors_of(run)))):
        raise ConflictError("the run is being cancelled: deny this, or end the run")
    return wait


def release(store: CommandStore, run: Run, held_by: list[Wait]) -> None:
    """Tell the producer of a run that the hub has ended, so that it neither waits nor works."""
    if "cancel" in run.controls:
        if run.stop_command is None or run.stop_command in store.state.expired_commands:
            run.stop_command = _tell_ended(store, run, "cancel").id
            _note_start(store, store.state.pending_commands[run.stop_command], run.opened_wall)
        return
    for wait in held_by:
        if wait.durable:
            continue
        if wait.is_pause and "pause" in run.controls:
            _tell_ended(store, run, "resume")
        elif wait.answerable and not wait.is_pause and "answer" in run.controls:
            _tell_ended(store, run, "deny", wait.producer_id)


def stop_late_work(store: CommandStore, run: Run, event: Event) -> None:
    """Something opens in a run that stays ended, where nobody would see it or answer it."""
    if run.end_reason is not None and "cancel" in run.controls:
        release(store, run, [])
    elif isinstance(event, WaitStart) and "answer" in run.controls:
        wait = event.payload
        if wait.wait_id and wait.answerable is not False and not wait.durable:
            _tell_ended(store, run, "deny", wait.wait_id)


def _tell_ended(
    store: CommandStore, run: Run, action: Action, wait_id: str | None = None
) -> Command:
    why = f": {run.end_reason}" if run.end_reason else ""
    command = _new(store, run, action, "hub", f"the run has ended{why}", wait_id)
    store.put(command)
    store.expire_in_time(command.id)
    return command


def _open_call(run: Run, call_id: str | None) -> ToolCall:
    call = next((call for call in run.tools.values() if call.call_id == call_id), None)
    if call is None:
        raise ConflictError(f"the run has no open tool call with the id {call_id!r}")
    return call
