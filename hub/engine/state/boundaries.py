"""What opens and closes in a run: model calls, tool calls, turns and waits."""

from typing import Any

from msgspec import field

from hub.engine.state.base import Data, Moment
from hub.ingest.masking.streams import Stream
from hub.wire.base import Number
from hub.wire.events import Ask, LlmEnd, Meta, ToolEnd, TurnEnd, Usage
from hub.wire.history import CallOutcome

# The scope of a wait that holds up all of a run's calls.
WHOLE_RUN = "*"


class Boundary(Data, tag=True):
    """Something in a run that opens and closes: a model call, a tool call, a turn or a wait."""

    serial: int  # hub-wide
    n: int  # within the run
    key: str
    branch: str
    start: Moment
    end: Moment | None = None
    outcome: CallOutcome | None = None
    duration: Number | None = None
    paused: Moment | None = None
    waited_ms: int = 0
    waited_offset: Number = 0
    # Whether the hub was suspended while it was open. That time is part of `waited_ms`.
    was_suspended: bool = False

    @property
    def running_since(self) -> int:
        """Its start, moved later by the time that it has spent waiting."""
        return self.start.at + self.waited_ms


class Text(Data):
    """Streamed text: its start for history, and its tail for viewers."""

    head: list[str] = []
    head_bytes: int = 0
    total_bytes: int = 0
    # Null until the text outgrows `head`.
    tail: str | None = None


class Stray(Data):
    """Tokens in a row that belong to no open model call."""

    meta: Meta
    thinking: bool
    stream: Stream


class LlmCall(Boundary):
    stage: str = ""
    model: str | None = None
    provider: str | None = None
    # The model that was asked for, if another answered.
    requested_model: str | None = None
    iteration: int | None = None
    text: Text = field(default_factory=Text)
    thought: Text = field(default_factory=Text)
    # Whether its tokens are masked as they come, and what that holds back of each kind.
    masked: bool = False
    text_stream: Stream = field(default_factory=Stream)
    thought_stream: Stream = field(default_factory=Stream)
    # Tokens that are not yet in `text` or `thought`, nor in history.
    chunk: list[str] = []
    chunk_thinking: bool = False
    chunk_at: int = 0
    # How much sooner than usual the chunk is saved.
    chunk_early_ms: int = 0
    chunk_wall: Number | None = None
    chunk_after: int = 0  # the value of `tokens` before it
    # The first half of a character that was split over two tokens.
    half: int | None = None
    tokens: int = 0
    first_token_ms: Number | None = None
    # When it last gave a sign of life, which is a token or an `llm_progress`.
    last_token_at: int = 0
    progress: str | None = None
    progressed: bool = False
    tool_calls: Any = None
    stall_after: Number | None = None
    content: str | None = None
    usage: Usage | None = None
    cache_apart: bool = False
    thinking_apart: bool = False
    cost: Number | None = None
    cost_given: bool = False
    stop_reason: str | None = None
    error: str | None = None
    denied: bool = False
    tier: str | None = None
    other_fees: bool = False
    # Whether `cost` is only a lower bound.
    cost_partial: bool = False
    duplicate: bool = False

    @property
    def unpriced(self) -> bool:
        return self.cost is None or self.cost_partial


class ToolCall(Boundary):
    call_id: str = ""
    name: str = ""
    # Large arguments are kept as encoded JSON, in a `Raw`, which no checkpoint or view copies.
    args: Any = None
    decision_id: str | None = None
    threshold: Number | None = None
    # Its own `slowAfterMs`.
    slow_after: Number | None = None
    progress: str | None = None
    result: Any = None
    error: str | None = None
    denied: bool = False
    cancelled: bool = False
    # It was announced, so that a person can approve it, and has not begun.
    pending: bool = False
    # A durable wait has held it, so a worker must report its start. Some producers report none.
    held_durably: bool = False
    not_started: bool = False
    background: bool = False
    untimed: bool = False
    # The producer's time of the start that let it run, if it was announced first.
    begun_wall: Number | None = None
    # A command has asked for it, or its run, to be cancelled.
    asked_to_stop: bool = False
    # The arguments that a person has given a new secret.
    edited_secrets: tuple[str, ...] = ()
    duration_includes_waits: bool = False


class Turn(Boundary):
    index: int = 0
    prompt: str | None = None
    final: str | None = None


class Wait(Boundary):
    # The producer's `waitId`, or else one from the hub. `waits.py` says when.
    id: str = ""
    named: bool = False
    # The key of the tool call that it holds up, or `WHOLE_RUN`.
    scope: str = WHOLE_RUN
    call_id: str | None = None
    reason: str | None = None
    ask: Ask | None = None
    options: list[str] | None = None
    answer: Any = None
    # The id of the command that has answered it.
    answered_by: str | None = None
    # False if its producer takes the answer elsewhere.
    answerable: bool = True
    # How it was answered or has ended, by whom, and whether the agent has confirmed that answer.
    resolution: str | None = None
    resolved_by: str | None = None
    confirmed: bool = False
    # Why nobody answered, if its producer said.
    unanswered: str | None = None
    # Part of what it asks about was cut.
    is_cut: bool = False
    # The process that waits, for `presence.py`.
    epoch: str = ""
    by_socket: bool = False
    away_since: int | None = None
    process_gone: bool = False
    # As in its `wait_start`.
    durable: bool = False
    together: bool = False
    editable: bool = False
    call_digest: str | None = None
    # The epoch of the worker that claimed its answer, and when that one was last known to be there.
    claim_epoch: str = ""
    claimer_seen_at: int = 0
    # The hub has opened it again, because a worker that had resumed the run was lost.
    reopened: bool = False
    # The arguments that its answer replaces, as they now are and as they were.
    edited_args: dict[str, Any] | None = None
    original_args: dict[str, Any] | None = None
    # Why its producer refused the last answer.
    refusal: str | None = None

    @property
    def producer_id(self) -> str:
        """The id that its producer knows it by."""
        return self.key[1:] if self.named else self.id

    @property
    def is_pause(self) -> bool:
        return self.ask is None and not self.durable and self.producer_id.startswith("pause")


Call = LlmCall | ToolCall
AnyBoundary = Call | Turn | Wait
End = LlmEnd | ToolEnd | TurnEnd
