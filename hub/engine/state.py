"""All that the engine remembers, as plain data: a checkpoint is this, encoded.

Checkpoints are stored, so a new field needs a default. To rename or move one takes a new version in
`checkpoints.py`, with a step in `upgrades/state.py`.
"""

from enum import StrEnum
from itertools import islice
from typing import Any, Literal

import msgspec
from msgspec import field

from hub.engine.alerts.ranges import Ranges
from hub.engine.blocks.state import BlockState, Confirmed
from hub.engine.policy import Policy, RuleTable
from hub.engine.records import Held, Rate
from hub.ingest.masking.streams import Stream
from hub.wire.alerts import Alert, Delivery, Incident, Silence, TargetTest
from hub.wire.base import Number
from hub.wire.commands import Command
from hub.wire.decisions import Timing
from hub.wire.events import Ask, Control, LlmEnd, Meta, ToolEnd, TurnEnd, Usage
from hub.wire.history import CallOutcome
from hub.wire.live import RunStatus
from hub.wire.status import RefusedEvent

# The scope of a wait that holds up all of a run's calls.
WHOLE_RUN = "*"
# How much of its error or outcome a run keeps.
ERROR_CHARS = 1200


class Data(msgspec.Struct, omit_defaults=True, gc=False):
    """State has no cycles, so the garbage collector need not walk it."""


class Moment(Data, array_like=True):
    at: int  # by the hub's clock
    offset: Number  # from the run's start, by the producer's clock where it gave one
    wall: Number | None = None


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


class Response(Data, array_like=True):
    """A model's answer that has been reported once, for `duplicates.py`."""

    from_span: bool
    start_ms: Number
    end_ms: Number
    # The source and run id of the run that counts it.
    run: tuple[str, str]
    input: int
    output: int
    cost: Number | None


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


class Totals(Data):
    """What a run and all its descendants have used, or a change in that."""

    cost: Number | None = None
    usage: Usage = field(default_factory=Usage)
    llm_calls: int = 0
    tool_calls: int = 0
    # Finished model calls with no cost, and with no usage.
    unpriced: int = 0
    without_usage: int = 0

    def __iadd__(self, more: "Totals") -> "Totals":
        if more.cost is not None:
            self.cost = max(0.0, round((self.cost or 0) + more.cost, 12))
        if more.usage.input or more.usage.output:
            self.usage += more.usage
        self.llm_calls += more.llm_calls
        self.tool_calls += more.tool_calls
        self.unpriced += more.unpriced
        self.without_usage += more.without_usage
        return self


class Link(StrEnum):
    """How a run is connected to its source. `lifecycle.py` has the transitions."""

    HTTP = "http"
    SOCKET = "socket"
    DISCONNECTED = "disconnected"
    # A socket with the same source name has opened, but it may be another process's.
    RECONNECTED = "reconnected"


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
    link: Link = Link.HTTP
    # The epoch of the process that feeds it, if that gives one.
    epoch: str = ""
    # Whether a client holds it open and will report its end, and that client's time of opening it.
    held: bool = False
    opened_wall: Number | None = None
    # How often its producer has promised to send a heartbeat.
    heartbeat_ms: int | None = None
    session_id: str | None = None
    # Whether the run-id guard applies to it.
    guarded: bool = False
    # It has had only events of unknown types, which are no reason to end its runner's other run.
    awaits_guard: bool = False
    # Whether it came from an export, and so is not happening now.
    imported: bool = False
    # The source and run id of each resumption.
    aliases: list[tuple[str, str]] = []
    parent_key: str | None = None
    parent_id: str | None = None
    parent_tool_call_id: str | None = None
    # Of the secrets in the headers that it has given out.
    secret_digests: tuple[str, ...] = ()
    # What its summary shows.
    name: str | None = None
    labels: dict[str, str] = {}
    prompt: str | None = None
    output: str | None = None
    model: str | None = None
    outcome: str | None = None
    error: str | None = None
    end_reason: str | None = None
    lost_at: int | None = None
    disconnected_at: int | None = None
    # Its timeline. `wall_zero` is the producer's time at offset 0.
    end: Moment | None = None
    wall_zero: Number | None = None
    first_offset: Number = 0
    waiting: Moment | None = None
    waited_ms: int = 0
    waited_offset: Number = 0
    suspended_ms: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: Number | None = None
    llm_calls: int = 0
    tool_calls: int = 0
    errors: int = 0
    totals: Totals = field(default_factory=Totals)
    # For budgets: what it and its descendants used, but another run reported first.
    counted_elsewhere: Totals | None = None
    boundaries: int = 0
    events: int = 0
    # What is open. Each kind has its own key space.
    llm: dict[str, LlmCall] = {}
    tools: dict[str, ToolCall] = {}
    turns: dict[str, Turn] = {}
    waits: dict[str, Wait] = {}
    # The keys of the open waits, by what they hold up.
    waits_by_scope: dict[str, list[str]] = {}
    # Keys of the model calls that hold a chunk.
    streaming: list[str] = []
    strays: dict[str, Stray] = {}
    # For ends that come late, early or twice.
    interrupted: dict[str, AnyBoundary] = {}
    early_ends: dict[str, End] = {}
    recent_ends: list[tuple[str, Number]] = []
    last_llm: LlmCall | None = None
    controls: tuple[Control, ...] = ()
    # Its pending commands, each with the serial of the call or wait that it is about, or 0.
    commands: dict[str, tuple[Command, int]] = {}
    # The keys of its latest commands, and the ids that its producer has given to waits.
    command_keys: dict[str, None] = {}
    wait_ids: dict[str, None] = {}
    # The waits that ended before their answer's result came, by that command's id.
    unconfirmed: dict[str, Wait] = {}
    # Its latest model calls whose ends said that an update may follow, by key.
    provisional: dict[str, LlmCall] = {}
    # What each alert rule remembers of it, by kind.
    rule_state: dict[str, Any] = {}
    # The ids of its firing alerts, by what each is about.
    alerts: dict[str, str] = {}
    # Whether the next new run id on its runner continues it.
    awaits_run_id: bool = False
    was_reset: bool = False
    # The cancel that tells its producer that the hub has ended it.
    stop_command: str | None = None
    late_starts: int = 0
    # Whether any of its calls has been denied.
    had_denial: bool = False

    @property
    def names(self) -> tuple[tuple[str, str], ...]:
        """Each source and run id that it has had."""
        return (self.source, self.run_id), *self.aliases

    @property
    def latest_run_id(self) -> str:
        """What its host calls it."""
        return self.names[-1][1]

    @property
    def calls(self) -> list[Call]:
        """Its open model calls and tool calls."""
        return [*self.llm.values(), *self.tools.values()]

    def moment_at(self, at: int, wall: float | None = None) -> Moment:
        """A time on the run's own timeline. The producer's clock only ever gives differences."""
        if wall is None or self.wall_zero is None:
            offset = self.last.offset + max(0, at - self.last.at)
            if wall is None:
                return Moment(at, offset)
            self.wall_zero = wall - offset
        return Moment(at, wall - self.wall_zero, wall)


class Source(Data):
    name: str
    nodes: list[str] = []
    # By node, the epochs of its sockets there.
    epochs: dict[str, dict[str, None]] = {}
    last_event_at: int | None = None
    last_event_type: str | None = None
    events: int = 0
    refused: int = 0
    dropped: int = 0
    # What has become of it, while some of its runs have yet to be told. See `lifecycle.py`.
    departure: Literal["closed", "dropped", "stayed away"] | None = None
    # It has reconnected, and not yet shown whether it is the same process.
    unverified: bool = False
    told_of_guard: bool = False
    told_of_usage: bool = False
    # Whether its next new run continues a waiting one that was paused in another process.
    resumes_next_run: bool = False
    # The held runs that ended because it stayed away: each one's epoch, by run id.
    resting: dict[str, str] = {}
    ignored: int = 0
    # When it last sent events with no socket.
    posted_at: int | None = None
    # What it has said of the blocks that it holds: by epoch, and with no socket by sender.
    socket_blocks: dict[str, Confirmed] = {}
    posted_blocks: dict[str, Confirmed] = {}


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
    # The `slowAfterMs` of its latest call.
    asked: Number | None = None


class Firing(Data):
    alert: Alert
    # The number of the change that told subscribers. Null while a silence holds it back.
    announced: int | None = None
    # Set for an alert that outlives its run, so that its rule can find it again.
    group: str | None = None
    # How many runs the hub had seen when it fired.
    run_count: int = 0


class OpenIncident(Data):
    public: Incident
    # What a new alert must share to join it. Null if none may.
    key: str | None = None
    # Its firing alerts, each with whether it is silenced. It quotes the first.
    firing: dict[str, bool] = {}
    # The latest runs that it has counted.
    runs: dict[str, None] = {}
    # The tool or model that has yet to work again, and when its error last came.
    failing: str | None = None
    failed_at: int = 0
    # As a whole, which covers its later alerts too.
    is_acknowledged: bool = False


class Progress(Data):
    through: int
    last: Delivery | None = None
    # The changes up to `through` that have yet to arrive, with the attempts made at each.
    owed: dict[int, int] = {}
    paused_until: int = 0
    address: str = ""
    # How often a retry has been asked for. The target's worker acts when this changes.
    retries: int = 0
    last_test: TargetTest | None = None
    # For a target that is told of incidents, by their ids.
    held: dict[str, Held] = {}


class ExportProgress(Data):
    through: int | None = None
    runs: int = 0
    rejected_spans: int = 0
    error: str | None = None
    last_at: int | None = None
    # The numbers of runs that the collector may lack, and why it refused the latest.
    given_up: Ranges = []
    reason: str | None = None
    resend: Ranges = []


class Unknown(Data):
    count: int
    source: str
    last_at: int
    sources: dict[str, int] = {}


class Counters(Data):
    """All that the hub has taken in, for metrics and sparklines."""

    events: int = 0
    tokens: int = 0
    tool_calls: int = 0
    errors: int = 0
    cost: Number = 0
    refused: int = 0


class SignOuts(Data):
    """The sessions of one token or person that were signed out."""

    # When each would expire, by its id.
    sessions: dict[str, int] = {}
    last_expiry: int = 0
    # Every session that expires by this time has ended too.
    through: int = 0


TimerKey = tuple[int, int, str]


class State(Data):
    version: int = 1
    hub_id: str = ""
    # Of the log that is being folded. It differs from `hub_id` once a backup has been restored.
    log_id: str = ""
    policy: Policy = Policy()
    # The rules that were added through the API, by id and oldest first.
    added_rules: dict[str, RuleTable] = {}
    now: int = 0
    # The version of the entry that is being folded.
    entry_version: int = 1
    # When the hub last began to listen, after a time in which it could not.
    listening_since: int = 0
    # When the hub was last suspended, from and to.
    suspension: tuple[int, int] = (0, 0)
    writers: dict[str, int] = {}
    # In a cluster, when each node last logged a heartbeat.
    members: dict[str, int] = {}
    seqs: dict[str, tuple[int, int]] = {}
    run_count: int = 0
    boundary_count: int = 0
    alert_count: int = 0
    alert_changes: int = 0
    command_count: int = 0
    audit_count: int = 0
    pending_commands: dict[str, Command] = {}
    expired_commands: dict[str, Command] = {}
    # The texts of the pending commands whose own `text` is masked, for their producers alone.
    # Their `args` are here too, as JSON, under the id with `/args` after it.
    exact_texts: dict[str, str] = {}
    # For pending commands, the producer's time of the start of the run or call that each is about.
    command_starts: dict[str, Number] = {}
    # Live and lost runs.
    runs: dict[int, Run] = {}
    # Ended runs, kept encoded: they are many, and seldom read again.
    ended: dict[str, msgspec.Raw] = {}
    ended_bytes: int = 0
    ended_aliases: dict[str, str] = {}
    # The keys of runs that people deleted, whose late events must reset no other run.
    deleted: dict[str, None] = {}
    # The sources and run ids of runs whose parent has not been seen yet, by its key.
    orphans: dict[str, list[tuple[str, str]]] = {}
    sources: dict[str, Source] = {}
    samples: dict[str, Samples] = {}
    firing: dict[str, Firing] = {}
    incidents: dict[str, OpenIncident] = {}
    # For each tool or model that an incident waits for, its calls that have worked in a row.
    successes: dict[str, int] = {}
    rule_state: dict[str, Any] = {}
    # By provider and model. An empty list means that the model has no list price.
    list_prices: dict[str, list[Rate]] = {}
    silences: dict[str, Silence] = {}
    blocks: BlockState = field(default_factory=BlockState)
    sign_outs: dict[str, SignOuts] = {}
    targets: dict[str, Progress] = {}
    export: ExportProgress = field(default_factory=ExportProgress)
    # What dialects remember, by the part of each key before its colon, so none evicts another's.
    dialect_state: dict[str, dict[str, str]] = {}
    # By a digest of the vendor's id for each.
    responses: dict[str, list[Response]] = {}
    refused: list[RefusedEvent] = []
    unknown: dict[str, Unknown] = {}
    counters: Counters = field(default_factory=Counters)
    # These two are filled only in a checkpoint.
    ended_order: list[str] = []
    timers: list[tuple[int, TimerKey]] = []

    def rule_tables(self) -> list[RuleTable]:
        """Every rule, in the order that they apply."""
        return [*self.policy.rule_tables(), *self.added_rules.values()]

    @property
    def replays_old_entry(self) -> bool:
        """An entry of format 1 or 2 must give the history that it first gave.

        So it takes answers that are refused today, undoes no end, stops no producer, and masks
        tokens only when they are saved.
        """
        return self.entry_version < 3


def join_key(first: str, second: str) -> str:
    """One key for two texts, whatever characters they hold."""
    return f"{len(first)}:{first}{second}"


def keepable(encoded: bytes) -> msgspec.Raw:
    """A copy of exact size, for keeping. msgspec's encoder allocates up to 50% more."""
    return msgspec.Raw(bytes(memoryview(encoded)))


def trim(table: dict[Any, Any], limit: int) -> None:
    """Drop the oldest entries, a tenth at a time: a dict is slow to lose its first one by one."""
    if len(table) > limit:
        for key in list(islice(table, len(table) - limit + limit // 10)):
            del table[key]
