"""A command's life once it is issued: pending, and then applied, refused or expired.

A command changes nothing in its run: only the producer's own events do. It is delivered from state
for as long as it is pending, so no restart or reconnection can lose it.
"""

from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from hub.engine.control import waits
from hub.engine.runs.idleness import is_inferred
from hub.engine.runs.index import RunIndex
from hub.engine.state import Run, State, ToolCall, Wait, trim
from hub.engine.timers import COMMAND, Timers
from hub.engine.tracker import ChangeTracker
from hub.ingest.masking.redact import MASK
from hub.parsing.units import clip
from hub.wire.commands import (
    RESOLUTION_OF,
    Command,
    CommandFrame,
)
from hub.wire.events import CommandResultPayload

# Expired commands are remembered, since a result may still come for them.
_MAX_EXPIRED = 10_000
_MAX_UNCONFIRMED_A_RUN = 100
_Settled = Literal["applied", "refused", "expired"]
_REFUSAL_CHARS = 1000


class CommandStore:
    def __init__(
        self, state: State, runs: RunIndex, timers: Timers, tracker: ChangeTracker
    ) -> None:
        self.state, self.runs, self._timers, self.tracker = state, runs, timers, tracker
        self.pending_by_source: dict[str, dict[str, Command]] = {}
        # The pending answers to durable waits, and those that are claimed by each source.
        self.durable: dict[str, Command] = {}
        self.claimed: dict[str, dict[str, Command]] = {}
        for command in state.pending_commands.values():
            self._index(command)

    def frame_of(self, command: Command) -> CommandFrame:
        """What the producer is sent. Nothing else has a text as it was typed."""
        frame = CommandFrame.of(command, self.state.command_starts.get(command.id))
        frame.text = self.state.exact_texts.get(command.id, command.text)
        exact_args = self.state.exact_texts.get(f"{command.id}/args")
        if exact_args is not None:
            frame.args = msgspec.json.decode(exact_args)
        run = self.runs.by_id(command.run)
        wait = _answered_by(run, command)
        if run and wait:
            frame.wait_id = wait.producer_id
            if command.durable:
                frame.agent, frame.session_id, frame.by = run.agent, run.session_id, command.by
                frame.call_digest, frame.offers = wait.call_digest, command.offers
                frame.labels, frame.call_ended = run.labels, command.call_ended
        return frame

    def wait_of(self, command: Command) -> tuple[Run, Wait]:
        """For one of `durable`. The wait has ended if a worker has resumed the run."""
        run = self.runs.by_id(command.run)
        wait = _answered_by(run, command)
        assert run is not None and wait is not None
        return run, wait

    def is_ready(self, command: Command) -> bool:
        """Whether a worker can claim this one of `durable` now."""
        if command.claimed_by is not None or command.stuck:
            return False
        run, wait = self.wait_of(command)
        group = (each for each in run.waits.values() if each.together)
        return not wait.together or all(map(self._has_answer_to_give, group))

    def _has_answer_to_give(self, wait: Wait) -> bool:
        answer = self.durable.get(wait.answered_by or "")
        return wait.answered_by is not None and not (answer and answer.stuck)

    def update(self, run: Run, wait: Wait, **fields: Any) -> None:
        """Change the claim on a durable wait's pending answer."""
        command = replace(self.durable[wait.answered_by or ""], **fields)
        run.commands[command.id] = self.put(command), wait.serial
        self.tracker.mark(run, wait)

    def set_answer(self, run: Run, wait: Wait, command: Command | None) -> None:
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
        if call := run.tools.get(wait.scope):
            edited = wait.edited_args or {}
            call.edited_secrets = tuple(name for name in edited if edited[name] == MASK)
        self.tracker.mark(run, wait)

    def take_back_answer(self, run: Run, wait: Wait, reason: str) -> None:
        """Expire an open wait's pending answer, if it has one. The wait can then take another."""
        if wait.answered_by in run.commands:
            del run.commands[wait.answered_by]
            self.expire(wait.answered_by, reason)
            self.set_answer(run, wait, None)

    def awaiting_result(self, id: str) -> Command | None:
        return self.state.pending_commands.get(id) or self.state.expired_commands.get(id)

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
            self.set_answer(run, wait, command)
            call = run.tools.get(wait.scope)
            if command.args and call is not None and wait.end is None:
                call.args = waits.arguments_of(run, wait) | command.args
                self.tracker.mark(run, call)
        elif wait is not None and wait.answered_by == id:
            self.set_answer(run, wait, None)
            wait.refusal = result.reason and clip(result.reason, _REFUSAL_CHARS)
            if wait.end is not None:
                waits.note_end(wait)
        self.settle(command, result.status, result.reason)

    def on_stray_result(
        self, name: tuple[str, str], run: Run | None, result: CommandResultPayload
    ) -> bool:
        """Settle a command whose run has since lost its name, by deletion or to a newer run."""
        command = self.awaiting_result(result.command_id)
        if command is None or (command.source, command.run_id) != name:
            return False
        if run is not None and run.id == command.run:
            return False
        self.settle(command, result.status, result.reason)
        return True

    def _note_call_ended(self, run: Run, call: ToolCall) -> None:
        for id, wait in run.unconfirmed.items():
            command = self.durable.get(id)
            if command is not None and command.action == "approve" and wait.scope == call.key:
                self.update(run, wait, call_ended=True)

    def on_close(self, run: Run, about: ToolCall | Wait) -> None:
        if type(about) is ToolCall and about.outcome == "ok":
            self._note_call_ended(run, about)
        for id, (command, serial) in list(run.commands.items()):
            if serial != about.serial:
                continue
            if type(about) is Wait:
                run.unconfirmed[id] = about
            if type(about) is Wait and command.claimed_by == run.host and run.end is None:
                # Its worker has resumed the run, and will settle it when the work is done.
                about.confirmed = True
                self.set_answer(run, about, command)
                self.update(run, about, stuck=False)
            else:
                del run.commands[id]
                self.expire(id, f"the {'wait' if type(about) is Wait else 'call'} ended first")
        settled = [id for id in run.unconfirmed if id not in run.commands]
        for id in settled[:-_MAX_UNCONFIRMED_A_RUN]:
            del run.unconfirmed[id]

    def on_run_end(self, run: Run, *, by_hub: bool = False) -> None:
        """If only the hub has ended the run, its producer may be working still, and must hear."""
        resting = not self.state.replays_old_entry and is_inferred(run.end_reason)
        for id, (command, _) in run.commands.items():
            if resting:
                self.expire_in_time(id)
            elif by_hub and command.action == "cancel":
                run.stop_command = id
                self.expire_in_time(id)
            else:
                self.expire(id, "the run ended first")
        run.commands = {}

    def on_reopen(self, run: Run) -> None:
        for command in self._pending_for(run):
            self._timers.cancel((COMMAND, 0, command.id))
            run.commands[command.id] = command, 0

    def on_name_reused(self, run: Run) -> None:
        for command in self._pending_for(run):
            self.expire(command.id, "a new run has taken the run's id")

    def _pending_for(self, run: Run) -> list[Command]:
        pending = self.pending_by_source.get(run.host, {}).values()
        return [command for command in pending if command.run == run.id]

    def expire_in_time(self, id: str) -> None:
        self._timers.set((COMMAND, 0, id), self.state.now + self.state.policy.abandon_after)

    def on_rename(self, run: Run) -> None:
        """A run that has been resumed takes its commands to its new source and run id."""
        for id, (command, serial) in list(run.commands.items()):
            if command.durable and command.claimed_by != run.host:
                del run.commands[id]
                self.expire(id, "another process went on with the run")
                continue
            self.state.command_starts.pop(id, None)
            moved = replace(command, source=run.host, run_id=run.latest_run_id)
            run.commands[id] = self.put(moved), serial

    def drop_text(self, command: Command) -> None:
        """For a pending command whose run has ended."""
        self.state.exact_texts.pop(command.id, None)
        self.put(replace(command, text=None))
        self.expire_in_time(command.id)

    def expire(self, id: str, reason: str) -> None:
        self.settle(self.state.pending_commands[id], "expired", reason)

    def settle(self, command: Command, state: _Settled, reason: str | None = None) -> Command:
        now = self.state.now
        return self.put(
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

    def put(self, command: Command) -> Command:
        state, id = self.state, command.id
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
        self.tracker.changes.commands[id] = command
        return command


def _answered_by(run: Run | None, command: Command) -> Wait | None:
    if run is None:
        return None
    return run.unconfirmed.get(command.id) or waits.find(run, command.wait_id)
