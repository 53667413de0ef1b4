"""A command's life: issued, pending, and then applied, refused or expired.

The fold alone decides whether a command may be issued, so the first answer to a wait wins on every
node. A command changes nothing in its run: only the producer's own events do. It is delivered from
state for as long as it is pending, so no restart or reconnection can lose it.
"""

from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from hub.engine.control import waits
from hub.engine.runs.idleness import is_inferred
from hub.engine.runs.index import RunIndex
from hub.engine.state import Run, State, ToolCall, Wait, trim
from hub.engine.timers import COMMAND, Timers
from hub.engine.tracker import ChangeTracker
from hub.parsing.units import clip
from hub.wire.base import ConflictError, InvalidInputError
from hub.wire.commands import (
    ANSWERS,
    CONTROL_FOR,
    RESOLUTION_OF,
    Action,
    Command,
    CommandFrame,
    NewCommand,
)
from hub.wire.events import CommandResultPayload, Event, WaitStart

_MAX_PENDING_A_RUN = 1000
# Expired commands are remembered, since a result may still come for them.
_MAX_EXPIRED = 10_000
_MAX_KEYS_A_RUN = 1000
_MAX_UNCONFIRMED_A_RUN = 100
_Settled = Literal["applied", "refused", "expired"]
_REFUSAL_CHARS = 1000


class Exact(NamedTuple):
    """What a person typed, where the command's own is masked. `args` is JSON."""

    text: str | None = None
    args: str | None = None


_AS_SHOWN = Exact()


class CommandStore:
    def __init__(
        self, state: State, runs: RunIndex, timers: Timers, tracker: ChangeTracker
    ) -> None:
        self._state, self._runs, self._timers, self._tracker = state, runs, timers, tracker
        self.pending_by_source: dict[str, dict[str, Command]] = {}
        # The pending answers to durable waits, and those that are claimed by each source.
        self.durable: dict[str, Command] = {}
        self.claimed: dict[str, dict[str, Command]] = {}
        for command in state.pending_commands.values():
            self._index(command)

    def issue(self, run: Run, new: NewCommand, by: str, exact: Exact = _AS_SHOWN) -> Command:
        """Raises `ConflictError` if the run cannot take it. A `cancel` reaches descendants too."""
        if new.key in run.command_keys:
            raise ConflictError("the run has had a command with this key")
        command = self._issue_one(run, new, by, exact)
        if new.key is not None and command.key == new.key:
            run.command_keys[new.key] = None
            trim(run.command_keys, _MAX_KEYS_A_RUN)
        if new.action == "cancel":
            for member in self._runs.family_of(run)[1:]:
                if "cancel" in member.controls and len(member.commands) < _MAX_PENDING_A_RUN:
                    self._issue_one(member, new, by, exact)
        return command

    def cancel_late_child(self, run: Run) -> None:
        """A child in another process can start after the cancel, such as from a queue."""
        if run.end is not None or run.imported or "cancel" not in run.controls:
            return
        for ancestor in self._runs.ancestors_of(run):
            pending = [each for each, _ in ancestor.commands.values() if each.action == "cancel"]
            if pending or ancestor.status == "cancelled":
                by = pending[0].by if pending else "its parent"
                self._issue_one(run, NewCommand(action="cancel"), by, _AS_SHOWN)
                return

    def frame_of(self, command: Command) -> CommandFrame:
        """What the producer is sent. Nothing else has a text as it was typed."""
        frame = CommandFrame.of(command, self._state.command_starts.get(command.id))
        frame.text = self._state.exact_texts.get(command.id, command.text)
        exact_args = self._state.exact_texts.get(f"{command.id}/args")
        if exact_args is not None:
            frame.args = msgspec.json.decode(exact_args)
        run = self._runs.by_id(command.run)
        wait = _answered_by(run, command)
        if run and wait:
            frame.wait_id = wait.producer_id
            if command.durable:
                frame.agent, frame.session_id, frame.by = run.agent, run.session_id, command.by
                frame.call_digest, frame.offers = wait.call_digest, command.offers
                frame.labels = run.labels
        return frame

    def wait_of(self, command: Command) -> tuple[Run, Wait]:
        """For one of `durable`. The wait has ended if a worker has resumed the run."""
        run = self._runs.by_id(command.run)
        wait = _answered_by(run, command)
        assert run is not None and wait is not None
        return run, wait

    def is_ready(self, command: Command) -> bool:
        """Whether a worker can claim this one of `durable` now."""
        if command.claimed_by is not None:
            return False
        run, wait = self.wait_of(command)
        others = (each for each in run.waits.values() if each.together)
        return not wait.together or all(each.answered_by is not None for each in others)

    def update(self, run: Run, wait: Wait, **fields: Any) -> None:
        """Change the claim on a durable wait's pending answer."""
        command = replace(self.durable[wait.answered_by or ""], **fields)
        run.commands[command.id] = self._put(command), wait.serial
        self._tracker.mark(run, wait)

    def _issue_one(self, run: Run, new: NewCommand, by: str, exact: Exact) -> Command:
        action, control = new.action, CONTROL_FOR.get(new.action)
        if control is not None and control not in run.controls:
            raise ConflictError(f"the run does not offer {control}")
        wait = self._wait_to_answer(run, new) if action in ANSWERS else None
        call = _open_call(run, new.tool_call_id) if action == "cancel_call" else None
        call_id = call.call_id if call else wait.call_id if wait else None
        for command, _ in run.commands.values():
            is_same = command.action == action and command.tool_call_id == call_id
            if is_same and action in ("cancel", "cancel_call"):
                return command
        if control is not None and len(run.commands) >= _MAX_PENDING_A_RUN:
            raise ConflictError(f"the run already has {_MAX_PENDING_A_RUN} commands pending")
        command = self._new(run, action, by, new.text, wait.id if wait else None)
        command = replace(command, tool_call_id=call_id, key=new.key, args=new.args or None)
        if control is None:
            return self._settle(command, "applied")
        if exact.text is not None:
            self._state.exact_texts[command.id] = exact.text
        if exact.args is not None:
            self._state.exact_texts[f"{command.id}/args"] = exact.args
        if wait is not None:
            # An imported run is only a record, which no worker may act on.
            command = replace(command, durable=wait.durable and not run.imported)
            self._set_answer(run, wait, command)
        if action == "cancel":
            for tool in run.tools.values():
                tool.asked_to_stop = True
        if call is not None:
            call.asked_to_stop = True
            self._note_start(command, call.begun_wall or call.start.wall)
        elif wait is None:
            self._note_start(command, run.opened_wall)
        about = wait or call
        run.commands[command.id] = command, about.serial if about else 0
        self._tracker.mark(run)
        return self._put(command)

    def issue_to_resting(self, run: Run, new: NewCommand, by: str) -> Command:
        """For a run whose end is only inferred. The command waits for its producer to show up."""
        self.on_reopen(run)
        try:
            return self.issue(run, new, by)
        finally:
            self.on_run_end(run)

    def _note_start(self, command: Command, wall: float | None) -> None:
        if wall is not None:
            self._state.command_starts[command.id] = wall

    def _new(
        self, run: Run, action: Action, by: str, text: str | None, wait_id: str | None
    ) -> Command:
        state = self._state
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

    def _wait_to_answer(self, run: Run, new: NewCommand) -> Wait:
        wait = waits.find(run, new.wait_id)
        if wait is None:
            raise ConflictError("the run has no open wait with that id: it has ended, or changed")
        waits.check_unanswered(wait)
        if not self._state.replays_old_entry:
            waits.check_takes(wait, new)
        return wait

    def _set_answer(self, run: Run, wait: Wait, command: Command | None) -> None:
        if command is None:
            wait.answered_by = wait.resolution = wait.resolved_by = None
            wait.edited_args = wait.original_args = None
            wait.confirmed = False
        else:
            if wait.answered_by != command.id:
                wait.edited_args, wait.original_args = command.args, None
            if command.args and wait.original_args is None:
                before = waits.arguments_of(run, wait)
                wait.original_args = {name: before[name] for name in command.args if name in before}
            wait.refusal = None
            wait.answered_by, wait.resolved_by = command.id, command.by
            wait.resolution = RESOLUTION_OF[command.action]
        self._tracker.mark(run, wait)

    def take_back_answer(self, run: Run, wait: Wait, reason: str) -> None:
        """Expire an open wait's pending answer, if it has one. The wait can then take another."""
        if wait.answered_by in run.commands:
            del run.commands[wait.answered_by]
            self.expire(wait.answered_by, reason)
            self._set_answer(run, wait, None)

    def awaiting_result(self, id: str) -> Command | None:
        return self._state.pending_commands.get(id) or self._state.expired_commands.get(id)

    def on_result(self, run: Run, result: CommandResultPayload) -> None:
        """A result for a command that is settled, or that is another run's, changes nothing."""
        id = result.command_id
        command = self.awaiting_result(id)
        if command is None or command.run != run.id:
            return
        run.commands.pop(id, None)
        wait = run.unconfirmed.pop(id, None) or waits.find(run, command.wait_id)
        if wait is not None and result.status == "applied":
            wait.confirmed = True
            self._set_answer(run, wait, command)
            call = run.tools.get(wait.scope)
            if command.args and call is not None and wait.end is None:
                call.args = waits.arguments_of(run, wait) | command.args
                self._tracker.mark(run, call)
        elif wait is not None and wait.answered_by == id:
            self._set_answer(run, wait, None)
            wait.refusal = result.reason and clip(result.reason, _REFUSAL_CHARS)
            if wait.end is not None:
                waits.note_end(wait)
        self._settle(command, result.status, result.reason)

    def on_stray_result(
        self, name: tuple[str, str], run: Run | None, result: CommandResultPayload
    ) -> bool:
        """Settle a command whose run has since lost its name, by deletion or to a newer run."""
        command = self.awaiting_result(result.command_id)
        if command is None or (command.source, command.run_id) != name:
            return False
        if run is not None and run.id == command.run:
            return False
        self._settle(command, result.status, result.reason)
        return True

    def on_close(self, run: Run, about: ToolCall | Wait) -> None:
        for id, (command, serial) in list(run.commands.items()):
            if serial != about.serial:
                continue
            if type(about) is Wait:
                run.unconfirmed[id] = about
            if type(about) is Wait and command.claimed_by == run.host and run.end is None:
                # Its worker has resumed the run, and will settle it when the work is done.
                about.confirmed = True
                self._set_answer(run, about, command)
                self.update(run, about, stuck=False)
            else:
                del run.commands[id]
                self.expire(id, f"the {'wait' if type(about) is Wait else 'call'} ended first")
        settled = [id for id in run.unconfirmed if id not in run.commands]
        for id in settled[:-_MAX_UNCONFIRMED_A_RUN]:
            del run.unconfirmed[id]

    def on_run_end(self, run: Run, *, by_hub: bool = False) -> None:
        """If only the hub has ended the run, its producer may be working still, and must hear."""
        resting = not self._state.replays_old_entry and is_inferred(run.end_reason)
        for id, (command, _) in run.commands.items():
            if resting:
                self._expire_in_time(id)
            elif by_hub and command.action == "cancel":
                run.stop_command = id
                self._expire_in_time(id)
            else:
                self.expire(id, "the run ended first")
        run.commands = {}

    def on_reopen(self, run: Run) -> None:
        for command in self._pending_for(run):
            self._timers.cancel((COMMAND, 0, command.id))
            run.commands[command.id] = command, 0

    def release(self, run: Run, held_by: list[Wait]) -> None:
        """Tell the producer of a run that the hub has ended, so that it neither waits nor works."""
        if "cancel" in run.controls:
            if run.stop_command is None or run.stop_command in self._state.expired_commands:
                run.stop_command = self._tell_ended(run, "cancel").id
                self._note_start(self._state.pending_commands[run.stop_command], run.opened_wall)
            return
        for wait in held_by:
            if wait.durable:
                continue
            if wait.is_pause and "pause" in run.controls:
                self._tell_ended(run, "resume")
            elif wait.answerable and not wait.is_pause and "answer" in run.controls:
                self._tell_ended(run, "deny", wait.producer_id)

    def stop_late_work(self, run: Run, event: Event) -> None:
        """Something opens in a run that stays ended, where nobody would see it or answer it."""
        if run.end_reason is not None and "cancel" in run.controls:
            self.release(run, [])
        elif isinstance(event, WaitStart) and "answer" in run.controls:
            wait = event.payload
            if wait.wait_id and wait.answerable is not False and not wait.durable:
                self._tell_ended(run, "deny", wait.wait_id)

    def on_name_reused(self, run: Run) -> None:
        for command in self._pending_for(run):
            self.expire(command.id, "a new run has taken the run's id")

    def _pending_for(self, run: Run) -> list[Command]:
        pending = self.pending_by_source.get(run.host, {}).values()
        return [command for command in pending if command.run == run.id]

    def _tell_ended(self, run: Run, action: Action, wait_id: str | None = None) -> Command:
        why = f": {run.end_reason}" if run.end_reason else ""
        command = self._new(run, action, "hub", f"the run has ended{why}", wait_id)
        self._put(command)
        self._expire_in_time(command.id)
        return command

    def _expire_in_time(self, id: str) -> None:
        self._timers.set((COMMAND, 0, id), self._state.now + self._state.policy.abandon_after)

    def on_rename(self, run: Run) -> None:
        """A run that has been resumed takes its commands to its new source and run id."""
        for id, (command, serial) in list(run.commands.items()):
            if command.durable and command.claimed_by != run.host:
                del run.commands[id]
                self.expire(id, "another process went on with the run")
                continue
            self._state.command_starts.pop(id, None)
            moved = replace(command, source=run.host, run_id=run.latest_run_id)
            run.commands[id] = self._put(moved), serial

    def drop_text(self, command: Command) -> None:
        """For a pending command whose run has ended."""
        self._state.exact_texts.pop(command.id, None)
        self._put(replace(command, text=None))
        self._expire_in_time(command.id)

    def expire(self, id: str, reason: str) -> None:
        self._settle(self._state.pending_commands[id], "expired", reason)

    def _settle(self, command: Command, state: _Settled, reason: str | None = None) -> Command:
        now = self._state.now
        return self._put(
            replace(command, state=state, reason=reason, settled_at_ms=now, stuck=False)
        )

    def _index(self, command: Command) -> None:
        if not command.durable:
            self.pending_by_source.setdefault(command.source, {})[command.id] = command
            return
        self.durable[command.id] = command
        if command.claimed_by is not None:
            self.claimed.setdefault(command.claimed_by, {})[command.id] = command

    def _unindex(self, command: Command) -> None:
        self.durable.pop(command.id, None)
        index = self.claimed if command.durable else self.pending_by_source
        source = command.claimed_by if command.durable else command.source
        if source is not None:
            del index[source][command.id]
            if not index[source]:
                del index[source]

    def _put(self, command: Command) -> Command:
        state, id = self._state, command.id
        before = state.pending_commands.pop(id, None)
        if before is not None:
            self._timers.cancel((COMMAND, 0, id))
            self._unindex(before)
        state.expired_commands.pop(id, None)
        if command.state == "pending":
            state.pending_commands[id] = command
            self._index(command)
        else:
            state.exact_texts.pop(id, None)
            state.exact_texts.pop(f"{id}/args", None)
            state.command_starts.pop(id, None)
        if command.state == "expired":
            state.expired_commands[id] = command
            trim(state.expired_commands, _MAX_EXPIRED)
        self._tracker.changes.commands[id] = command
        return command


def check_shape(new: NewCommand) -> None:
    if new.action in ANSWERS and new.wait_id is None:
        raise InvalidInputError(f"waitId is required for {new.action}")
    if new.action == "cancel_call" and new.tool_call_id is None:
        raise InvalidInputError("toolCallId is required for cancel_call")
    if new.action == "answer" and new.text is None:
        raise InvalidInputError("text is required for answer")
    if new.args is not None and new.action != "approve":
        raise InvalidInputError("args goes only with approve")


def _answered_by(run: Run | None, command: Command) -> Wait | None:
    if run is None:
        return None
    return run.unconfirmed.get(command.id) or waits.find(run, command.wait_id)


def _open_call(run: Run, call_id: str | None) -> ToolCall:
    call = next((call for call in run.tools.values() if call.call_id == call_id), None)
    if call is None:
        raise ConflictError(f"the run has no open tool call with the id {call_id!r}")
    return call
