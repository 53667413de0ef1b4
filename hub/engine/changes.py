"""What folding some records changed, for history, viewers and subscribers to pick up."""

from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from hub.engine.records import DeleteRun, LogDecision, LogExecution, LogOutcome
from hub.engine.state import AnyBoundary, LlmCall, Moment, Run, ToolCall
from hub.wire.alerts import Alert, Delivery
from hub.wire.events import Decision, Event, Outcome


class Streamed(msgspec.Struct, gc=False):
    run: Run
    call: LlmCall
    text: list[str]
    thinking: list[str]


class AlertChange(NamedTuple):
    n: int
    alert: Alert


class RunEvents(NamedTuple):
    """Consecutive events of a run, each with the hub's time."""

    first: int
    events: list[tuple[int, Event]]


class StreamedDecision(NamedTuple):
    run: Run
    moment: Moment
    event: Decision | Outcome


class PostedDecision(NamedTuple):
    at: int
    record: LogDecision | LogOutcome


class PostedExecution(NamedTuple):
    serial: int
    at: int
    record: LogExecution


@dataclass
class Changes:
    """Runs and boundaries here are the engine's own objects: read them, and change none."""

    runs: dict[int, Run] = field(default_factory=dict)
    boundaries: dict[int, tuple[Run, AnyBoundary]] = field(default_factory=dict)
    streamed: dict[int, Streamed] = field(default_factory=dict)
    events: dict[int, RunEvents] = field(default_factory=dict)
    # Tool calls that got their outcome. Each is listed once, ever.
    finished: list[ToolCall] = field(default_factory=list)
    # The same for model calls.
    answered: list[LlmCall] = field(default_factory=list)
    searchable: dict[int, list[str]] = field(default_factory=dict)
    alerts: dict[str, Alert] = field(default_factory=dict)
    announced: list[AlertChange] = field(default_factory=list)
    decisions: list[StreamedDecision | PostedDecision] = field(default_factory=list)
    executions: list[PostedExecution] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    forgotten: list[DeleteRun] = field(default_factory=list)
    # A run got another name, so it may match other filters now.
    renamed: bool = False


@dataclass
class Receipt:
    """What a batch's producer should be told. Most batches need none."""

    # Set for a duplicate: the last whole batch of its epoch.
    highest_seq: int = 0
    refusals: list[tuple[int, str]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    # Set for a beat from a hub that the others do not know, or had given up for dead.
    sources_wanted: bool = False
