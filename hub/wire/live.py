"""Live state as viewers see it. `cli/display/mirror.py` shows how deltas apply."""

from typing import Any, Literal

import msgspec

from hub.wire.alerts import Alert, Incident
from hub.wire.base import Number, Sparse, Wire
from hub.wire.blocks import Block
from hub.wire.commands import Command
from hub.wire.events import Ask, Control, Usage

RunStatus = Literal[
    "running", "waiting", "idle", "completed", "failed", "cancelled", "interrupted", "lost"
]
LIVE_STATUSES = frozenset({"running", "waiting", "idle"})
PARTIAL_BYTES = 64 * 1024


class RunSummary(Wire):
    """A run without its calls. Live state and history both start from this."""

    id: str
    run_id: str
    source: str
    agent: str
    session_id: str | None
    parent_id: str | None
    parent_tool_call_id: str | None
    status: RunStatus
    name: str | None
    labels: dict[str, str]
    # The start of the latest prompt and answer; calls and turns hold them whole.
    prompt: str | None
    output: str | None
    model: str | None
    outcome: str | None
    error: str | None
    # Why the hub itself ended or lost the run.
    end_reason: str | None
    started_at_ms: int
    ended_at_ms: int | None
    duration_ms: Number | None
    waiting_since_ms: int | None
    wait_reason: str | None
    usage: Usage
    cost_usd: float | None
    llm_calls: int
    tool_calls: int
    errors: int
    # These four cover the run and all its descendants. They count finished model calls.
    total_cost_usd: float | None = None
    total_usage: Usage = msgspec.field(default_factory=Usage)
    unpriced_calls: int = 0
    calls_without_usage: int = 0
    # What its producer can do for it.
    controls: tuple[Control, ...] = ()
    # The time that an ended run spent waiting, which `duration_ms` leaves out.
    waited_ms: Number = 0
    lost_at_ms: int | None = None
    # Set while a run has not ended, and the socket that it came over is closed.
    disconnected_at_ms: int | None = None


class OpenBoundary(Wire):
    # Counts a run's calls, turns and waits in the order that they started.
    n: int
    branch: str
    started_at_ms: int


class LiveLlm(OpenBoundary):
    model: str | None
    provider: str | None
    iteration: int | None
    partial: str
    thinking: str
    tokens: int
    # What its latest `llm_progress` said.
    progress: str | None
    previewed: bool = False


class LiveTool(OpenBoundary):
    tool_call_id: str
    tool_name: str
    args: Any
    state: Literal["executing", "waiting"]
    threshold_ms: Number | None
    progress: str | None
    # It has run for (waiting_since_ms or now) - started_at_ms - waited_ms.
    waited_ms: int
    waiting_since_ms: int | None
    # Whether the agent has gone on without its result.
    background: bool = False
    previewed: bool = False


class LiveTurn(OpenBoundary):
    turn_index: int
    user_prompt: str | None
    previewed: bool = False


class LiveWait(OpenBoundary):
    wait_id: str
    tool_call_id: str | None
    reason: str | None
    ask: Ask | None
    options: list[str] | None
    # The id of the command that has answered it, if one has.
    answered_by: str | None
    previewed: bool = False
    # Whether the hub may answer it, while its run offers `answer`.
    answerable: bool = True
    # How that command answers it (`approved`, `denied` or `answered`), and who sent it.
    resolution: str | None = None
    resolved_by: str | None = None
    # The process that waited has stayed away, which makes it not `answerable`.
    process_gone: bool = False
    # Why `approve` would be refused, though `deny` would not.
    approve_refusal: str | None = None
    # It shows that the run is paused, and asks nothing.
    pause: bool = False
    # As in its `wait_start`.
    durable: bool = False
    together: bool = False
    editable: bool = False
    # The arguments that its answer replaces, as they now are and as they were.
    edited_args: dict[str, Any] | None = None
    original_args: dict[str, Any] | None = None
    # Why the agent refused the last answer, if it did.
    refusal: str | None = None


class LiveRun(RunSummary, kw_only=True):
    llm: list[LiveLlm]
    tools: list[LiveTool]
    turns: list[LiveTurn]
    waits: list[LiveWait]
    pending_commands: list[Command]
    llm_in_flight: bool
    partial: str
    tool_executing: bool
    tool_names: list[str]
    in_turn: bool
    turn_index: int


class LiveState(Wire):
    at_ms: int
    runs: list[LiveRun]
    alerts: list[Alert]
    # All that are in force, whatever the filter.
    blocks: list[Block] = []  # noqa: RUF012 (msgspec copies empty defaults)
    # Those that are firing. A filter by source, session or run gives none.
    incidents: list[Incident] = []  # noqa: RUF012 (msgspec copies empty defaults)


class RecentRuns(Wire):
    """The runs that left live state lately or still have an alert, last first."""

    runs: list[RunSummary]
    # How many there are, listed or not. `failed` includes the lost ones.
    total: int
    failed: int
    # The alerts that resolved last.
    alerts: list[Alert]


class Snapshot(LiveState, tag="snapshot", kw_only=True):
    # Why the hub cannot do its job, if it cannot.
    problem: str | None
    # What an operator should know, though the hub can still do its job.
    warning: str | None
    # True when the hub shows the demo's simulated agents.
    demo: bool


# A run's `id`, and those of its other fields that changed. `llm`, `tools` and `turns` hold only the
# items that changed, and `closed` the `n` of those that ended. Other fields are replaced whole.
RunPatch: Any = msgspec.defstruct(
    "RunPatch",
    [
        ("id", str),
        *((f.name, f.type, msgspec.UNSET) for f in msgspec.structs.fields(LiveRun)[1:]),
        ("closed", list[int], msgspec.UNSET),
    ],
    bases=(Wire,),
    module=__name__,
)


class TextPatch(Wire, array_like=True, gc=False):
    """Text to append to model call `n` of a run, and its new count of tokens."""

    run: str
    n: int
    partial: str
    thinking: str
    tokens: int


class Delta(Sparse, tag="delta"):
    at_ms: int
    runs: list[RunPatch]
    text: list[TextPatch]
    alerts: list[Alert]
    deleted: list[str] = []  # noqa: RUF012 (msgspec copies empty defaults)
    # All that are in force, if anything about them has changed.
    blocks: list[Block] | None = None
    incidents: list[Incident] = []  # noqa: RUF012 (msgspec copies empty defaults)


class Heartbeat(Wire, tag="heartbeat"):
    at_ms: int
    problem: str | None
    warning: str | None


def partial_tail(text: str) -> str:
    """The last `PARTIAL_BYTES` of UTF-8 text, from a character's start."""
    if len(text) <= PARTIAL_BYTES // 4:
        return text
    return text[-PARTIAL_BYTES:].encode()[-PARTIAL_BYTES:].decode(errors="ignore")
