"""The native events. Every dialect is translated to these at the edge."""

import operator
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

import msgspec

from hub.wire.base import MAX_NUMBER, Amount, Count, Frozen, Millis, Name, Sparse, Wire

DecisionType = Literal[
    "tool_selection",
    "file_edit",
    "task_breakdown",
    "verification",
    "rollback",
    "checkpoint",
    "error_recovery",
]
DecisionOutcome = Literal["success", "partial_success", "failure", "abandoned"]
Control = Literal["cancel", "cancel_call", "pause", "answer"]
Ask = Literal["approval", "question"]


class Meta(Sparse, gc=False):
    """Which run an event belongs to, and where in it."""

    run_id: Name
    agent: str | None = None
    session_id: str | None = None
    parent_run_id: str | None = None
    parent_tool_call_id: str | None = None
    parent_source: str | None = None
    # From the parent's headers. The hub replaces it with its digest as it reads the event.
    parent_secret: str | None = None
    resumes_run_id: str | None = None
    concurrent: bool = False
    branch: str = ""
    runtime_stage_id: str = ""
    wall_clock_ms: Millis | None = None
    labels: dict[str, str] | None = None
    # An export sets these two, so that its runs keep their source and their times.
    source: str | None = None
    recorded_at_ms: Count | None = None
    # Also an export's: the time of the run's first event, and this event's number among the run's.
    recorded_place: tuple[Count, Count] | None = None


class Usage(Frozen, frozen=True, gc=False):
    """Token counts. `input` includes the cached tokens, and `output` the thinking."""

    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    thinking: Count = 0
    # The part of `cache_write` that is kept for an hour, which costs more. Absent when it is none.
    cache_write_1h: Count | msgspec.UnsetType = msgspec.field(
        default=msgspec.UNSET, name="cacheWrite1h"
    )
    # The parts of `input` and `output` that are audio. These three are also absent when none.
    input_audio: Count | msgspec.UnsetType = msgspec.UNSET
    output_audio: Count | msgspec.UnsetType = msgspec.UNSET
    web_searches: Count | msgspec.UnsetType = msgspec.UNSET

    @classmethod
    def of(cls, counts: Sequence[int]) -> "Usage":
        """From counts in the order of the fields."""
        if len(counts) <= 5:
            return cls(*counts)
        rare: list[Any] = [count or msgspec.UNSET for count in counts[5:]]
        return cls(*counts[:5], *rare)

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = msgspec.structs.astuple(self), msgspec.structs.astuple(other)
        sums = list(map(operator.add, mine[:5], theirs[:5]))
        if any(mine[5:]) or any(theirs[5:]):
            sums += [(a or 0) + (b or 0) for a, b in zip(mine[5:], theirs[5:], strict=True)]
        if max(sums) > MAX_NUMBER:
            sums = [min(part, MAX_NUMBER) for part in sums]
        return Usage.of(sums)

    def with_whole_totals(self, cache_apart: bool = False, thinking_apart: bool = False) -> "Usage":
        """Some providers count the parts apart. A part that exceeds its total also shows that."""
        usage, hour = self, self.cache_write_1h or 0
        if hour > usage.cache_write:
            usage += Usage(cache_write=hour)
        cached = usage.cache_read + usage.cache_write
        if cached > usage.input or cache_apart:
            usage += Usage(input=cached)
        if usage.thinking > usage.output or thinking_apart:
            usage += Usage(output=usage.thinking)
        if usage.input_audio and usage.input_audio > usage.input:
            usage += Usage(input=usage.input_audio)
        if usage.output_audio and usage.output_audio > usage.output:
            usage += Usage(output=usage.output_audio)
        return usage


class RunStartPayload(Sparse, gc=False):
    name: str | None = None
    controls: list[Control] | None = None
    # True as a client opens a run whose end it will report, however long the run rests.
    held: bool | None = None
    # The hub puts this in history when it undoes an end that it had only inferred.
    reopened: bool = False
    # The SHA-256, in hexadecimal, of a secret with which any token may name this run as a parent.
    secret_digest: str | None = None
    # What becomes of a run of the same agent and session that no process is working on.
    unfinished: Literal["continue", "cancel"] | None = None
    # What the waits of the run that it resumes were answered, by `waitId`, or `*` for the rest.
    answers: Any = None


class RunEndPayload(Sparse, gc=False):
    # The last two are for exports, which must say how the hub itself left a run.
    status: Literal["completed", "failed", "cancelled", "interrupted", "lost"] = "completed"
    outcome: str | None = None
    error: bool | str | None = None

    def __post_init__(self) -> None:
        if self.error and self.status == "completed":
            self.status = "failed"


class TurnStartPayload(Sparse, gc=False):
    turn_index: Count = 0
    user_prompt: str | None = None


class TurnEndPayload(Sparse, gc=False):
    turn_index: Count = 0
    final_content: str | None = None


class InputRef(Sparse, gc=False):
    """Names an input, and says what it takes from an earlier input of its source, `base`."""

    id: Annotated[str, msgspec.Meta(max_length=128)] | None = None
    base: Annotated[str, msgspec.Meta(max_length=128)] | None = None
    # The fields that are as in the base.
    parts: list[Annotated[str, msgspec.Meta(max_length=128)]] = []  # noqa: RUF012
    # Each is a place in this input's messages, a place in the base's, and a number of messages.
    ranges: list[tuple[Count, Count, Count]] = []  # noqa: RUF012


class LlmStartPayload(Sparse, gc=False):
    model: str | None = None
    provider: str | None = None
    iteration: Count | None = None
    # For a producer that cannot report all of a model's output: how long it may seem silent.
    stall_after_ms: Millis | None = None
    # What the model was sent: `system`, `messages`, `tools` and `parameters`.
    input: Any = None
    input_ref: InputRef | None = None
    # Its usage will count cached tokens apart from `input`, or thinking apart from `output`.
    cache_apart: bool = False
    thinking_apart: bool = False


class TokenPayload(Sparse, gc=False):
    content: str
    thinking: bool = False
    # History merges tokens, and says here how many one event stands for.
    count: Count = 1


class LlmProgressPayload(Sparse, gc=False):
    message: str | None = None


class LlmEndPayload(Sparse, gc=False):
    content: str | None = None
    usage: Usage | None = None
    cost_usd: Amount | None = None
    stop_reason: str | None = None
    error: bool | str | None = None
    duration_ms: Millis | None = None
    # The model that answered, where that may not be the one that was asked for.
    model: str | None = None
    provider: str | None = None
    tool_calls: Any = None
    # Whether an `llm_update` may follow.
    provisional: bool = False
    # It was refused, and the model was never asked.
    denied: bool = False
    # The vendor's name for the service tier that it billed, such as `priority` or `flex`.
    tier: str | None = None
    # Whether the vendor bills for more than `usage` and `cost_usd` cover.
    other_fees: bool = False
    # The vendor's id for the response, by which a span and another report of it count once.
    response_id: str | None = None
    from_span: bool = False
    # The request has been reported already, so this call counts for nothing.
    duplicate: bool = False


class LlmUpdatePayload(Sparse, gc=False):
    """What a producer learns of a model call apart from its end, and often after it."""

    content: str | None = None
    usage: Usage | None = None
    cost_usd: Amount | None = None
    model: str | None = None


class LlmCostPayload(Sparse, gc=False):
    cost_usd: Amount


class ToolStartPayload(Sparse, gc=False):
    tool_call_id: Name
    tool_name: Name
    args: Any = None
    decision_id: str | None = None
    slow_after_ms: Millis | None = None
    not_dispatched: Any = None
    pending: bool | None = None
    # A person will be asked to approve it, so no mask may hide an operator in its arguments.
    guarded: bool | None = None


class ToolProgressPayload(Sparse, gc=False):
    tool_call_id: Name
    message: str | None = None


class ToolUpdatePayload(Sparse, gc=False):
    tool_call_id: Name
    # The agent has gone on without its result, so it outlives its turn.
    background: bool = False
    # It may take any time: it is never slow, and teaches no threshold.
    untimed: bool = False


class ToolEndPayload(Sparse, gc=False):
    tool_call_id: Name
    result: Any = None
    error: bool | str | None = None
    duration_ms: Millis | None = None
    not_dispatched: Any = None
    denied: bool = False
    # It passed a time limit of the runtime's, so its duration is that of a hang.
    timed_out: bool = False
    # For a call whose arguments were not known at its start.
    args: Any = None


WaitResolution = Literal["timed out", "withdrawn"]


class WaitPayload(Sparse, gc=False):
    tool_call_id: str | None = None
    reason: str | None = None
    wait_id: str | None = None
    # A start may give these two, and an end the answer.
    ask: Ask | None = None
    options: list[str] | None = None
    answer: Any = None
    # False if the producer takes no answer to it from the hub. A repeated start may change this.
    answerable: bool | None = None
    # An end may say why there was no answer.
    resolution: WaitResolution | None = None
    # It can be answered while no process holds the run, and a worker then claims the answer.
    durable: bool = False
    # A run's durable waits that have this are offered once all are answered, and claimed as one.
    together: bool = False
    # An `approve` may replace arguments of its call.
    editable: bool = False
    # The producer's digest of the call. A worker gets it back, to see whether the call has changed.
    call_digest: Annotated[str, msgspec.Meta(max_length=128)] | None = None


class CommandResultPayload(Sparse, gc=False):
    command_id: Name
    status: Literal["applied", "refused"]
    reason: str | None = None
    # With a refusal: the worker has resumed the run, and leaves it to wait for another answer.
    ask_again: bool = False
    # Likewise, but it may have gone partway, so the same answer waits for an operator.
    stuck: bool = False


class YourTurnPayload(Sparse, gc=False):
    # A start may give the agent's last words, and an end its reason.
    message: str | None = None
    reason: str | None = None


class HeartbeatPayload(Sparse, gc=False):
    every_ms: Count | None


class FatalPayload(Sparse, gc=False):
    error: bool | str | None = None


class Alternative(Wire):
    option: str
    reason: str = ""


class DecisionFields(Sparse, kw_only=True):
    """What an agent chose and why."""

    task: Name
    decision_type: DecisionType
    reasoning: Name
    selected_tools: list[str] = []  # noqa: RUF012 (msgspec copies empty defaults)
    expected_outcome: str | None = None
    alternatives: list[Alternative] = []  # noqa: RUF012
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    metadata: Any = None


class DecisionPayload(DecisionFields, kw_only=True):
    decision_id: Name
    session_id: str | None = None


class OutcomeFields(Sparse, kw_only=True):
    """How a decision turned out."""

    outcome: DecisionOutcome
    actual_result: Any = None
    notes: str | None = None


class OutcomePayload(OutcomeFields, kw_only=True):
    decision_id: Name


class ExecutionFields(Sparse):
    """A finished tool call that belongs to no run."""

    session_id: Name
    tool_name: Name
    input: Any
    success: bool
    duration_ms: Millis
    output: Any = None
    error: str | None = None
    decision_id: str | None = None


class PostedDecisionPayload(DecisionFields, kw_only=True):
    session_id: Name
    outcome: DecisionOutcome | None = None
    actual_result: Any = None
    notes: str | None = None
    outcome_at_ms: Count | None = None


class BaseEvent(Wire, tag_field="type", gc=False):
    meta: Meta


class RunStart(BaseEvent, tag="run_start"):
    payload: RunStartPayload = msgspec.field(default_factory=RunStartPayload)


class RunEnd(BaseEvent, tag="run_end"):
    payload: RunEndPayload = msgspec.field(default_factory=RunEndPayload)


class TurnStart(BaseEvent, tag="turn_start"):
    payload: TurnStartPayload = msgspec.field(default_factory=TurnStartPayload)


class TurnEnd(BaseEvent, tag="turn_end"):
    payload: TurnEndPayload = msgspec.field(default_factory=TurnEndPayload)


class LlmStart(BaseEvent, tag="llm_start"):
    payload: LlmStartPayload = msgspec.field(default_factory=LlmStartPayload)


class Token(BaseEvent, tag="token"):
    payload: TokenPayload


class LlmProgress(BaseEvent, tag="llm_progress"):
    payload: LlmProgressPayload = msgspec.field(default_factory=LlmProgressPayload)


class LlmEnd(BaseEvent, tag="llm_end"):
    payload: LlmEndPayload = msgspec.field(default_factory=LlmEndPayload)


class LlmUpdate(BaseEvent, tag="llm_update"):
    payload: LlmUpdatePayload


class LlmCost(BaseEvent, tag="llm_cost"):
    payload: LlmCostPayload


class ToolStart(BaseEvent, tag="tool_start"):
    payload: ToolStartPayload


class ToolProgress(BaseEvent, tag="tool_progress"):
    payload: ToolProgressPayload


class ToolUpdate(BaseEvent, tag="tool_update"):
    payload: ToolUpdatePayload


class ToolEnd(BaseEvent, tag="tool_end"):
    payload: ToolEndPayload


class WaitStart(BaseEvent, tag="wait_start"):
    payload: WaitPayload = msgspec.field(default_factory=WaitPayload)


class WaitEnd(BaseEvent, tag="wait_end"):
    payload: WaitPayload = msgspec.field(default_factory=WaitPayload)


class CommandResult(BaseEvent, tag="command_result"):
    payload: CommandResultPayload


class YourTurnStart(BaseEvent, tag="your_turn_start"):
    payload: YourTurnPayload = msgspec.field(default_factory=YourTurnPayload)


class YourTurnEnd(BaseEvent, tag="your_turn_end"):
    payload: YourTurnPayload = msgspec.field(default_factory=YourTurnPayload)


class Heartbeat(BaseEvent, tag="run_heartbeat"):
    payload: HeartbeatPayload


class Fatal(BaseEvent, tag="error.fatal"):
    payload: FatalPayload = msgspec.field(default_factory=FatalPayload)


class Decision(BaseEvent, tag="decision"):
    payload: DecisionPayload


class Outcome(BaseEvent, tag="decision_outcome"):
    payload: OutcomePayload


# An export uses these two for what was posted by itself. They start no run: `runId` is their id.


class PostedDecision(BaseEvent, tag="posted_decision"):
    payload: PostedDecisionPayload


class PostedExecution(BaseEvent, tag="posted_execution"):
    payload: ExecutionFields


NativeEvent = (
    RunStart
    | RunEnd
    | TurnStart
    | TurnEnd
    | LlmStart
    | Token
    | LlmProgress
    | LlmEnd
    | LlmUpdate
    | LlmCost
    | ToolStart
    | ToolProgress
    | ToolUpdate
    | ToolEnd
    | WaitStart
    | WaitEnd
    | CommandResult
    | YourTurnStart
    | YourTurnEnd
    | Heartbeat
    | Fatal
    | Decision
    | Outcome
    | PostedDecision
    | PostedExecution
)

NATIVE_TYPES: dict[str, type[NativeEvent]] = {
    kind.__struct_config__.tag: kind for kind in get_args(NativeEvent)
}


# The events below exist only between the edge and the engine. Producers cannot send them.


class Other(BaseEvent, tag="~other"):
    """An event that changes no state. `expected` marks one that its dialect knows of."""

    name: str
    payload: Any = None
    expected: bool = False
    names_no_run: bool = False


class SplitToken(BaseEvent, tag="~split_token"):
    """A token that begins or ends with half a character, which JSON text cannot hold."""

    payload: TokenPayload
    leading_half: int | None = None
    trailing_half: int | None = None


class Pause(BaseEvent, tag="~pause"):
    """A wait that names no run: the engine finds it by source and tool call."""

    payload: WaitPayload


class Resume(BaseEvent, tag="~resume"):
    """Ends a `Pause`. The run then goes on under the next new run id of its runner."""

    payload: WaitPayload
    paused_ms: Millis | None = None


Event = NativeEvent | Other | SplitToken | Pause | Resume
