"""Stored runs, calls and events as readers see them."""

from typing import Any, Literal

from msgspec import UNSET, UnsetType

from hub.wire.alerts import Alert
from hub.wire.base import Number, Wire
from hub.wire.commands import Command
from hub.wire.decisions import LoggedDecision
from hub.wire.events import Ask, Usage
from hub.wire.live import RunSummary

CallOutcome = Literal["ok", "error", "interrupted"]


class Span(Wire, tag_field="kind"):
    """A stretch of a run. The end's fields are null while it is open."""

    n: int
    branch: str
    outcome: CallOutcome | None
    started_at_ms: int
    ended_at_ms: int | None
    # From the run's start, by the producer's clock where it gave one: draw timelines from these.
    offset_ms: Number
    end_offset_ms: Number | None
    # Waits are left out.
    duration_ms: Number | None


class LlmSpan(Span, tag="llm"):
    model: str | None
    provider: str | None
    iteration: int | None
    content: str
    thinking: str
    tokens: int
    first_token_ms: Number | None
    usage: Usage | None
    cost_usd: float | None
    stop_reason: str | None
    error: str | None
    tool_calls: Any = None
    previewed: bool | UnsetType = UNSET
    denied: bool | UnsetType = UNSET
    # Something that was billed has no known price, so `cost_usd` is a lower bound.
    cost_partial: bool | UnsetType = UNSET
    # The model that was asked for, if another answered.
    requested_model: str | UnsetType = UNSET
    # Another call is the same request, and has its usage and cost.
    duplicate: bool | UnsetType = UNSET

    @property
    def unpriced(self) -> bool:
        return self.cost_usd is None or bool(self.cost_partial)


class ToolSpan(Span, tag="tool"):
    tool_name: str
    tool_call_id: str
    args: Any
    result: Any
    error: str | None
    progress: str | None
    threshold_ms: Number | None
    decision_id: str | None
    denied: bool = False
    # A cancel cut it short. Its outcome is `error`, but the tool has not failed.
    cancelled: bool = False
    # It had a durable wait, and the run went on without it. Its outcome is `interrupted`.
    not_started: bool = False
    previewed: bool | UnsetType = UNSET


class TurnSpan(Span, tag="turn"):
    turn_index: int
    user_prompt: str | None
    final_content: str | None
    previewed: bool | UnsetType = UNSET


class WaitSpan(Span, tag="wait"):
    tool_call_id: str | None
    reason: str | None
    wait_id: str | None = None
    ask: Ask | None = None
    options: list[str] | None = None
    answer: Any = None
    answerable: bool = True
    previewed: bool | UnsetType = UNSET
    # How it ended, and who answered if that was through the hub. The rest are as in `LiveWait`.
    resolution: str | None = None
    resolved_by: str | None = None
    process_gone: bool = False
    approve_refusal: str | None = None
    pause: bool = False
    durable: bool | UnsetType = UNSET
    edited_args: dict[str, Any] | UnsetType = UNSET
    original_args: dict[str, Any] | UnsetType = UNSET


class CallPlace(Wire):
    run: str
    n: int


class InputChanges(Wire):
    """How an input differs from that of the call before it, in its run or its agent's session."""

    since: CallPlace
    # Places in `messages`, from 0.
    new_messages: list[int]
    removed_messages: int
    changed_parts: list[str]


class LlmCallDetail(LlmSpan, tag="llm", kw_only=True):
    """A model call with what it was sent, if its producer said."""

    input: dict[str, Any] | None
    # False if a mark stands for something that the hub does not have.
    input_complete: bool
    input_changes: InputChanges | None


class Match(Wire):
    """Where a search's words are in a run."""

    # The number of a call, turn or wait. Null for a decision, and for the run's own names and end.
    n: int | None
    snippet: str
    decision_id: str | UnsetType = UNSET


class MatchList(Wire):
    matches: list[Match]
    # Whether the run has more matches than are listed.
    more: bool
    index_behind: bool | UnsetType = UNSET


class ListedRun(RunSummary, kw_only=True):
    # Only in the answer to a search.
    matches: list[Match] | UnsetType = UNSET


class RunList(Wire):
    runs: list[ListedRun]
    next: str | None
    # Only in the answer to a search. True means that some of what is stored was not searched.
    index_behind: bool | UnsetType = UNSET


class Deletion(Wire):
    deleted: int
    # Live runs, which are never deleted.
    skipped: int


class AgentList(Wire):
    agents: list[str]


class RunDetail(RunSummary, kw_only=True):
    calls: list[LlmSpan | ToolSpan]
    turns: list[TurnSpan]
    waits: list[WaitSpan]
    decisions: list[LoggedDecision]
    alerts: list[Alert]
    children: list[RunSummary]
    commands: list[Command] = []  # noqa: RUF012 (msgspec copies empty defaults)
    # The runs before and after it in its session.
    previous_id: str | None = None
    next_id: str | None = None


class RunEnding(Wire):
    """What a run's summary may hold only the two ends of."""

    error: str | None = None
    outcome: str | None = None


class StoredEvent(Wire):
    n: int
    at_ms: int
    type: str
    payload: Any
    meta: dict[str, Any]


class EventList(Wire):
    events: list[StoredEvent]
    next: str | None


class RunBucket(Wire):
    start_ms: int
    runs: int
    failed: int
    # A day on which the clocks change is longer or shorter than the others.
    end_ms: int


class RunHistogram(Wire):
    bucket_ms: int
    buckets: list[RunBucket]
