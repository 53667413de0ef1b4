"""What the fold hands on to history, viewers and subscribers.

These are values. None refers to engine state that can still change, so they may be read later, or
on another thread. Every run whose state changed is named, in `runs` or in `streamed`.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from hub.engine.records import RunName
from hub.engine.state import StoredBlock
from hub.wire.alerts import Alert, Delivery, Incident
from hub.wire.audit import AuditEntry
from hub.wire.commands import Command, CommandFrame
from hub.wire.events import (
    DecisionPayload,
    Event,
    ExecutionFields,
    InputRef,
    OutcomeFields,
    PostedDecisionPayload,
)
from hub.wire.history import LlmSpan, Span, ToolSpan
from hub.wire.live import LiveWait, OpenBoundary, RunSummary


class RunRef(msgspec.Struct, frozen=True, gc=False):
    """What identifies a run, and all that a viewer's filter can ask about it."""

    n: int
    id: str
    agent: str
    session_id: str | None
    # Each source and run id that it has had, the first first. A resumed run has several.
    names: tuple[tuple[str, str], ...]


class RunChange(msgspec.Struct, frozen=True, gc=False):
    ref: RunRef
    summary: RunSummary
    waits: list[LiveWait]
    pending_commands: list[Command]
    first_offset: float
    # When the hub last heard of a run that is dated in the past. Retention counts from then.
    arrived_at: int = 0


class BoundaryChange(msgspec.Struct, frozen=True, gc=False):
    """A call, turn or wait as history keeps it and, while it is open, as viewers see it."""

    run: int
    span: Span
    live: OpenBoundary | None


class StreamedText(msgspec.Struct, gc=False):
    """Tokens that were added to model call `n`. `tokens` is its count with these."""

    run: RunRef
    n: int
    text: str
    thinking: str
    tokens: int


class AlertChange(NamedTuple):
    n: int
    alert: Alert


class RunEvents(NamedTuple):
    """Consecutive events of a run, each with the hub's time."""

    first: int
    events: list[tuple[int, Event]]


class DecisionChange(NamedTuple):
    """A decision or its outcome. `id` is the sender's, and one posted by itself has no run."""

    id: str
    at: int
    content: DecisionPayload | PostedDecisionPayload | OutcomeFields
    run: RunRef | None = None
    offset: float | None = None
    # What its sender's token is limited to. An outcome reaches no decision of another source.
    sources: tuple[str, ...] = ()


class InputChange(NamedTuple):
    """What a model call was sent. Only history keeps it."""

    serial: int
    run: RunRef
    # The numbers of the call, and of the event that started it, within the run.
    call: int
    event: int
    source: str
    input: dict[str, Any]
    ref: InputRef | None


class PostedExecution(NamedTuple):
    serial: int
    at: int
    id: str
    fields: ExecutionFields


class Changes(msgspec.Struct):
    """Runs are keyed by their `n`, and boundaries and streamed text by the boundary's `serial`."""

    runs: dict[int, RunChange] = {}
    boundaries: dict[int, BoundaryChange] = {}
    # Only for calls that are not in `boundaries`, which hold their text whole.
    streamed: dict[int, StreamedText] = {}
    events: dict[int, RunEvents] = {}
    # Calls that ran, and whose end came from their producer. Each is listed once, ever.
    finished: list[LlmSpan | ToolSpan] = []
    inputs: list[InputChange] = []
    # Each change in a run's cost, with the model that it is for.
    costs: list[tuple[int, str | None, float]] = []
    # Binary content by its id. Only history keeps it.
    media: dict[str, bytes] = {}
    alerts: dict[str, Alert] = {}
    incidents: dict[str, Incident] = {}
    commands: dict[str, Command] = {}
    announced: list[AlertChange] = []
    decisions: list[DecisionChange] = []
    executions: list[PostedExecution] = []
    deliveries: list[Delivery] = []
    deleted: list[RunName] = []
    audit: dict[int, AuditEntry] = {}
    # Whether the set of blocks has changed, and whether a source has confirmed one.
    blocks_changed: bool = False
    blocks_confirmed: bool = False
    # Whether the log or the last checkpoint holds a secret that the state has now let go of.
    secret_in_log: bool = False
    # The runs that got another name, and so may match other filters now.
    renamed: list[int] = []

    def run_numbers(self) -> list[int]:
        """Every run that has changed, perhaps more than once."""
        return [*self.runs, *[text.run.n for text in self.streamed.values()]]

    def merge(self, later: "Changes") -> None:
        """Later states replace earlier ones, so a short call is written once, not twice."""
        self.runs |= later.runs
        self.boundaries |= later.boundaries
        self.alerts |= later.alerts
        self.incidents |= later.incidents
        self.commands |= later.commands
        self.audit |= later.audit
        self.media |= later.media
        self.finished += later.finished
        self.announced += later.announced
        self.decisions += later.decisions
        self.executions += later.executions
        self.deliveries += later.deliveries
        self.deleted += later.deleted
        self.inputs += later.inputs
        for n, (first, events) in later.events.items():
            self.events.setdefault(n, RunEvents(first, [])).events.extend(events)


@dataclass
class Receipt:
    """What a record's submitter should be told. Most records need none."""

    # Set for a duplicate: the last whole batch of its epoch.
    highest_seq: int = 0
    refusals: list[tuple[int, str]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    # Set for a heartbeat from a node that the others do not know, or had taken for dead.
    sources_wanted: bool = False
    # What a `SendCommand` gave. If it was not allowed, `refusals` says why.
    command: Command | None = None
    # The same for a `ClaimCommand`, and for an `AddBlock`.
    frame: CommandFrame | None = None
    block: StoredBlock | None = None
    # The first fault of the hub's own, if there was one.
    error: Exception | None = None
