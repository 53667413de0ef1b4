"""All that the engine remembers, as plain data: a checkpoint is this, encoded.

Checkpoints are stored: add fields with defaults, and rename none.
"""

from itertools import islice
from typing import Any

import msgspec

from hub.engine.policy import Policy
from hub.wire.alerts import Alert, Delivery, Silence
from hub.wire.base import Number
from hub.wire.decisions import Timing
from hub.wire.events import LlmEnd, ToolEnd, TurnEnd, Usage
from hub.wire.history import CallOutcome
from hub.wire.live import RunStatus
from hub.wire.status import RefusedEvent


class Data(msgspec.Struct, omit_defaults=True, gc=False):
    """State has no cycles, so the garbage collector need not walk it."""


class Moment(Data, array_like=True):
    at: int  # by the hub's clock
    offset: Number  # from the run's start, by the producer's clock where it gave one
    wall: Number | None = None


class Boundary(Data, tag=True):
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


class Text(Data):
    """Streamed text: its start for history, and its tail for viewers."""

    head: list[str] = []
    head_bytes: int = 0
    total_bytes: int = 0
    # Null until the text outgrows `head`.
    tail: str | None = None


class LlmCall(Boundary):
    stage: str = ""
    model: str | None = None
    provider: str | None = None
    iteration: int | None = None
    text: Text = msgspec.field(default_factory=Text)
    thought: Text = msgspec.field(default_factory=Text)
    # Tokens that are not yet in `text` or `thought`, nor in history.
    chunk: list[str] = []
    chunk_thinking: bool = False
    chunk_at: int = 0
    chunk_wall: Number | None = None
    chunk_after: int = 0  # the value of `tokens` before it
    half: int | None = None
    tokens: int = 0
    first_token_ms: Number | None = None
    last_token_at: int = 0
    stalled: bool = False
    content: str | None = None
    usage: Usage | None = None
    cost: Number | None = None
    cost_given: bool = False
    stop_reason: str | None = None
    error: str | None = None


class ToolCall(Boundary):
    call_id: str = ""
    name: str = ""
    args: Any = None
    decision_id: str | None = None
    threshold: Number | None = None
    progress: str | None = None
    result: Any = None
    error: str | None = None
    # Set where the runtime's own figure for the duration includes waits.
    reports_waits: bool = False


class Turn(Boundary):
    index: int = 0
    prompt: str | None = None
    final: str | None = None


class Wait(Boundary):
    call_id: str | None = None
    reason: str | None = None


AnyBoundary = LlmCall | ToolCall | Turn | Wait
End = LlmEnd | ToolEnd | TurnEnd


class Run(Data):
    n: int
    id: str
    source: str
    run_id: str
    agent: str
    runner: str
    # The source that feeds it now, which differs from `source` after a resume elsewhere.
    host: str
    started_at: int
    last: Moment
    last_seen: int
    status: RunStatus = "idle"
    session_id: str | None = None
    guarded: bool = False
    imported: bool = False
    # Whether its last event came over a socket that is still open.
    attached: bool = False
    # Whether that socket has closed, with no event since.
    stranded: bool = False
    aliases: list[tuple[str, str]] = []
    parent_key: str | None = None
    parent_id: str | None = None
    parent_tool_call_id: str | None = None
    name: str | None = None
    labels: dict[str, str] = {}
    prompt: str | None = None
    output: str | None = None
    model: str | None = None
    outcome: str | None = None
    error: str | None = None
    end_reason: str | None = None
    end: Moment | None = None
    wall_zero: Number | None = None
    first_offset: Number = 0
    waiting: Moment | None = None
    waited_ms: int = 0
    waited_offset: Number = 0
    usage: Usage = msgspec.field(default_factory=Usage)
    cost: Number | None = None
    llm_calls: int = 0
    tool_calls: int = 0
    errors: int = 0
    boundaries: int = 0
    events: int = 0
    # What is open. Each kind has its own key space.
    llm: dict[str, LlmCall] = {}
    tools: dict[str, ToolCall] = {}
    turns: dict[str, Turn] = {}
    waits: dict[str, Wait] = {}
    # Keys of the model calls that hold a chunk.
    streaming: list[str] = []
    # For ends that come late, early or twice.
    interrupted: dict[str, AnyBoundary] = {}
    early_ends: dict[str, End] = {}
    recent_ends: list[tuple[str, Number]] = []
    last_llm: LlmCall | None = None
    fingerprints: list[str] = []
    # The ids of its firing alerts, by what each is about.
    alerts: dict[str, str] = {}
    takes_next_id: bool = False
    was_reset: bool = False
    late_starts: int = 0


class Source(Data):
    name: str
    nodes: list[str] = []
    last_event_at: int | None = None
    last_event_type: str | None = None
    events: int = 0
    refused: int = 0
    dropped: int = 0
    lost_alert: str | None = None
    # It has reconnected, and not yet shown whether it is the same process.
    unproven: bool = False
    advised: bool = False
    resumes_next_run: bool = False


class Samples(Data):
    """How long one agent's tool takes."""

    agent: str
    tool: str
    recent: list[Number] = []
    longest: Number = 0
    # Over all calls, not only the recent ones.
    count: int = 0
    total: Number = 0
    least: Number = 0
    most: Number = 0
    imported: Timing | None = None


class Firing(Data):
    alert: Alert
    # The number of the change that told subscribers. Null while a silence holds it back.
    announced: int | None = None
    runner: str | None = None


class Progress(Data):
    through: int
    last: Delivery | None = None
    # The changes up to `through` that have yet to arrive, with the attempts made at each.
    owed: dict[int, int] = {}
    paused_until: int = 0


class Unknown(Data):
    count: int
    source: str
    last_at: int


class Totals(Data):
    events: int = 0
    tokens: int = 0
    tool_calls: int = 0
    errors: int = 0
    cost: Number = 0
    refused: int = 0


TimerKey = tuple[int, int, str]


class State(Data):
    hub_id: str = ""
    policy: Policy = Policy()
    now: int = 0
    writers: dict[str, int] = {}
    # In a cluster, when each hub last logged a beat.
    members: dict[str, int] = {}
    seqs: dict[str, tuple[int, int]] = {}
    run_count: int = 0
    boundary_count: int = 0
    alert_count: int = 0
    alert_changes: int = 0
    # Live and lost runs.
    runs: dict[int, Run] = {}
    # Ended runs, kept encoded: they are many, and seldom read again.
    retired: dict[str, msgspec.Raw] = {}
    retired_bytes: int = 0
    retired_aliases: dict[str, str] = {}
    # The keys of runs that people deleted, whose late events must reset no other run.
    deleted: dict[str, None] = {}
    # The sources and run ids of runs whose parent has not been seen yet, by its key.
    orphans: dict[str, list[tuple[str, str]]] = {}
    sources: dict[str, Source] = {}
    samples: dict[str, Samples] = {}
    firing: dict[str, Firing] = {}
    # For each runner, its firing `run_failed` alerts and the run count when each fired.
    failures: dict[str, dict[str, int]] = {}
    silences: dict[str, Silence] = {}
    targets: dict[str, Progress] = {}
    # What dialects remember, by the part of each key before its colon, so none evicts another's.
    dialect_state: dict[str, dict[str, str]] = msgspec.field(default_factory=dict, name="memos")
    refused: list[RefusedEvent] = []
    unknown: dict[str, Unknown] = {}
    totals: Totals = msgspec.field(default_factory=Totals)
    # Filled only while a checkpoint is written.
    timers: list[tuple[int, TimerKey]] = []


def pair(first: str, second: str) -> str:
    """One key for two texts, whatever characters they hold."""
    return f"{len(first)}:{first}{second}"


def trim(table: dict[str, Any], limit: int) -> None:
    """Drop the oldest entries, a tenth at a time: a dict is slow to lose its first one by one."""
    if len(table) > limit:
        for key in list(islice(table, len(table) - limit + limit // 10)):
            del table[key]
