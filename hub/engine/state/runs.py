"""A run, and the source that feeds it."""

from enum import StrEnum
from typing import Any, Literal

from msgspec import field

from hub.engine.state.base import Data, Moment
from hub.engine.state.blocks import Confirmed
from hub.engine.state.boundaries import (
    AnyBoundary,
    Call,
    End,
    LlmCall,
    Stray,
    ToolCall,
    Turn,
    Wait,
)
from hub.wire.base import Number
from hub.wire.commands import Command
from hub.wire.events import Control, Usage
from hub.wire.live import RunStatus

# How much of its error or outcome a run keeps.
ERROR_CHARS = 1200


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
