"""What people and services ask the hub to do. Each checks its input, then commits one record."""

import secrets
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

from hub.engine import records
from hub.engine.alerts.rules import KINDS
from hub.engine.alerts.store import MAX_SILENCES
from hub.engine.calls import timing
from hub.engine.control.issuing import check_shape
from hub.engine.policy import matches
from hub.engine.sources.permissions import permits
from hub.history.query import commands
from hub.ingest.clean import Cleaner
from hub.log import UnavailableError
from hub.project.edits import masked_edit
from hub.project.pipeline.pipeline import Pipeline
from hub.wire.alerts import SEVERITIES, Matchers, NewSilence, Silence
from hub.wire.base import ConflictError, InvalidInputError
from hub.wire.commands import ANSWERS, RESOLUTION_OF, Command, CommandFrame, NewCommand, already
from hub.wire.decisions import NewDecision, NewExecution, Timing
from hub.wire.events import (
    Meta,
    OutcomeFields,
    PostedDecision,
    PostedDecisionPayload,
    PostedExecution,
)
from hub.wire.live import RunSummary


class Commands:
    def __init__(self, pipeline: Pipeline, cleaner: Cleaner) -> None:
        self._pipeline, self._state = pipeline, pipeline.engine.state
        self._cleaner = cleaner

    async def send(
        self, run: str, new: NewCommand, *, by: str, ended: RunSummary | None = None
    ) -> Command:
        """`ended` is the run's summary, if it is not among the live and the lost runs."""
        check_shape(new)
        limits = self._cleaner.limits
        if max(len(id or "") for id in (new.wait_id, new.tool_call_id, new.key)) > limits.id_chars:
            raise InvalidInputError(f"an id is over the limit of {limits.id_chars} characters")
        # The agent acts on this text, so it is never cut, and is masked only for everyone else.
        if len((new.text or "").encode()) > limits.value_bytes:
            raise InvalidInputError(f"text is over the limit of {limits.value_bytes} bytes")
        if new.args:
            await self._pipeline.sync()
        args = masked_edit(self._cleaner, self._pipeline.engine.runs.by_id(run), new)
        masked = replace(new, text=new.text and self._cleaner.text(new.text), args=args)
        exact_args = msgspec.json.encode(new.args).decode() if args and args != new.args else None
        exact_text = None if masked.text == new.text else new.text
        name = (ended.source, ended.run_id) if ended else None
        recalled = await self._pipeline.recall.run_named(*name) if name else None
        if recalled is not None:
            await self._pipeline.apply(recalled)
        receipt = await self._pipeline.apply(
            records.SendCommand(run, masked, by, exact_text, name, exact_args)
        )
        if receipt.command is not None:
            return receipt.command
        if new.key is None and new.action not in ANSWERS:
            raise ConflictError(receipt.refusals[0][1])
        # Only history knows the commands that are settled, and the runs that have ended.
        earlier = await self._pipeline.read(commands.commands_of, run)
        return _repeat_or_refusal(masked, earlier, receipt.refusals[0][1])

    async def claim(self, id: str, source: str, epoch: str, sources: Sequence[str]) -> CommandFrame:
        longest = self._cleaner.limits.id_chars
        if max(len(source), len(epoch)) > longest:
            raise InvalidInputError(f"source or epoch is over the limit of {longest} characters")
        receipt = await self._pipeline.apply(
            records.ClaimCommand(id, source, epoch, tuple(sources))
        )
        if receipt.frame is None:
            raise ConflictError(receipt.refusals[0][1])
        return receipt.frame

    async def offer_again(self, id: str, *, by: str) -> Command:
        receipt = await self._pipeline.apply(records.OfferCommand(id, by))
        if receipt.command is None:
            raise ConflictError(receipt.refusals[0][1])
        return receipt.command

    @staticmethod
    def permits(sources: Sequence[str], command: Command) -> bool:
        """Whether a token that is limited to `sources` may know of the command."""
        return permits(sources, command.source)

    async def acknowledge(self, alert_id: str, *, by: str) -> None:
        if alert_id in self._state.firing:
            await self._pipeline.apply(records.Acknowledge(alert_id, by))

    async def acknowledge_incident(self, id: str, *, by: str) -> None:
        if id in self._state.incidents:
            await self._pipeline.apply(records.AcknowledgeIncident(id, by))

    async def add_silence(self, new: NewSilence, *, by: str) -> Silence:
        _check_matchers(new.matchers, self._cleaner.limits.id_chars)
        if len(self._state.silences) >= MAX_SILENCES:
            raise ConflictError(f"there are already {MAX_SILENCES} silences; end some first")
        new.comment = self._cleaner.text(new.comment[:1000])
        id, now = secrets.token_hex(6), self._pipeline.clock()
        await self._pipeline.apply(records.AddSilence(id, new, by))
        over_already = Silence(id, new.matchers, new.comment, now, now + new.duration_ms, by)
        return self._state.silences.get(id, over_already)

    async def end_silence(self, id: str, *, by: str) -> Silence | None:
        silence = self._state.silences.get(id)
        if silence is not None:
            await self._pipeline.apply(records.EndSilence(id, by))
        return silence

    async def log_decision(self, decision: NewDecision) -> str:
        self._cleaner.fields(decision)
        id = secrets.token_hex(10)
        event = PostedDecision(Meta(id), PostedDecisionPayload(**asdict(decision)))
        await self._pipeline.apply(records.LogPosted(event))
        return id

    async def log_outcome(self, decision_id: str, outcome: OutcomeFields) -> None:
        self._cleaner.fields(outcome)
        await self._pipeline.apply(records.LogOutcome(decision_id, outcome))

    async def log_execution(self, execution: NewExecution) -> str:
        self._cleaner.fields(execution)
        id = secrets.token_hex(10)
        await self._pipeline.apply(records.LogPosted(PostedExecution(Meta(id), execution)))
        return id

    async def import_timing(self, agent: str, tools: dict[str, Timing]) -> None:
        max_tools, max_chars = timing.MAX_TOOLS // 2, self._cleaner.limits.id_chars
        if len(tools) > max_tools:
            raise InvalidInputError(f"at most {max_tools} tools can be imported at once")
        if max(map(len, (agent, *tools))) > max_chars:
            raise InvalidInputError(f"a name is over the limit of {max_chars} characters")
        await self._pipeline.apply(records.ImportTiming(agent, tools))

    async def back_up(self) -> Path:
        """A consistent copy of the hub's data, in a file that the caller deletes."""
        try:
            return await self._pipeline.recorder.backup()
        except (sqlite3.Error, OSError) as error:
            raise UnavailableError(f"cannot make a backup in the data folder: {error}") from None

    async def audit(self, by: str, action: str, target: str) -> None:
        """Add to the audit log. What a record changes is audited by the fold instead."""
        await self._commit_or_queue(records.Audit(by, action, target))

    async def sign_out(self, by: str, session: str, expires_at: int) -> bool:
        """Whether it is stored already."""
        return await self._commit_or_queue(records.SignOut(by, session, expires_at))

    async def _commit_or_queue(self, record: records.Record) -> bool:
        """For what has happened already: in an outage, the record waits for the log's return."""
        try:
            await self._pipeline.apply(record)
        except UnavailableError:
            self._pipeline.sequencer.submit(record)
            return False
        return True


def _repeat_or_refusal(new: NewCommand, earlier: list[Command], reason: str) -> Command:
    """The command that a refused one repeats. Otherwise raises, and says who answered first."""
    for command in earlier:
        if new.key is not None and command.key == new.key:
            asked = command.action, command.wait_id, command.text
            other_call = new.action == "cancel_call" and command.tool_call_id != new.tool_call_id
            other_edit = (command.args or {}).keys() != (new.args or {}).keys()
            if asked != (new.action, new.wait_id, new.text) or other_call or other_edit:
                raise ConflictError("the run has had another command with this key")
            return command
    for command in earlier:
        if new.action in ANSWERS and (command.wait_id, command.state) == (new.wait_id, "applied"):
            raise ConflictError(already(RESOLUTION_OF[command.action], command.by))
    raise ConflictError(reason)


def _check_matchers(matchers: Matchers, longest: int) -> None:
    patterns = [getattr(matchers, name) for name in Matchers.__struct_fields__]
    if all(pattern is None for pattern in patterns):
        raise InvalidInputError('matchers is empty; to silence everything, use {"kind": "*"}')
    if any(len(pattern or "") > longest for pattern in patterns):
        raise InvalidInputError(f"a matcher is over the limit of {longest} characters")
    for name, words in (("kind", KINDS), ("severity", SEVERITIES)):
        pattern = getattr(matchers, name)
        if pattern is not None and not any(matches(pattern, word) for word in words):
            raise InvalidInputError(f"matchers.{name} matches none of {', '.join(words)}")
