"""The decision log, tool executions and their statistics."""

from typing import Any

from hub.wire.base import Count, Frozen, Millis, Name, Number, Wire
from hub.wire.events import (
    Alternative,
    DecisionFields,
    DecisionOutcome,
    DecisionType,
    ExecutionFields,
)


class NewDecision(DecisionFields, kw_only=True):
    session_id: Name


class NewExecution(ExecutionFields):
    pass


class Created(Wire):
    id: str


class LoggedDecision(Wire, kw_only=True):
    id: str
    at_ms: int
    session_id: str | None
    # These four are null for a decision that was posted by itself. `run` is the hub's id.
    run: str | None
    run_id: str | None
    agent: str | None
    offset_ms: Number | None
    task: str
    decision_type: DecisionType
    reasoning: str
    selected_tools: list[str]
    expected_outcome: str | None
    alternatives: list[Alternative]
    confidence: float | None
    metadata: Any
    outcome: DecisionOutcome | None = None
    actual_result: Any = None
    notes: str | None = None
    outcome_at_ms: int | None = None


class DecisionList(Wire):
    decisions: list[LoggedDecision]
    next: str | None


class Execution(Wire):
    id: str
    at_ms: int
    session_id: str | None
    run: str | None
    run_id: str | None
    agent: str | None
    tool_name: str
    tool_call_id: str | None
    input: Any
    output: Any
    success: bool
    error: str | None
    duration_ms: Number
    decision_id: str | None
    # The call's `n` in its run.
    call: int | None = None


class ExecutionList(Wire):
    executions: list[Execution]
    next: str | None


class DecisionStats(Wire):
    total: int
    by_type: dict[str, int]
    by_outcome: dict[str, int]
    average_confidence: float | None
    success_rate: float | None


class DurationBucket(Wire):
    """Calls that took less than `below_ms`, and at least half of it (the first: from 0)."""

    below_ms: int
    count: int


class ToolStat(Wire):
    name: str
    count: int
    success_rate: float | None
    average_duration_ms: Number | None
    p50_ms: Number | None
    p95_ms: Number | None
    histogram: list[DurationBucket]


class InterruptedCalls(Wire):
    """A tool's calls that never finished, which no other statistic includes."""

    name: str
    count: int
    longest_ms: Number


class ToolStats(Wire, omit_defaults=True):
    total_executions: int
    unique_tools: int
    tools: list[ToolStat]
    interrupted: list[InterruptedCalls] = []  # noqa: RUF012 (msgspec copies empty defaults)


class Timing(Frozen, frozen=True):
    min: Millis
    max: Millis
    sum: Millis
    n: Count


class Threshold(Wire):
    """The slow threshold that an agent's next call of a tool would get."""

    agent: str
    tool_name: str
    threshold_ms: Number | None
    reason: str
    samples: int


class ThresholdList(Wire):
    thresholds: list[Threshold]
