"""`State` itself, and the small tables that belong to the whole project."""

from typing import Any

import msgspec
from msgspec import field

from hub.engine.alerts.ranges import Ranges
from hub.engine.policy import Policy, RuleTable
from hub.engine.records import Rate
from hub.engine.state.alerts import Firing, OpenIncident, Progress
from hub.engine.state.base import Data
from hub.engine.state.blocks import BlockState
from hub.engine.state.runs import Run, Source
from hub.wire.alerts import Silence
from hub.wire.base import Number
from hub.wire.commands import Command
from hub.wire.decisions import Timing
from hub.wire.events import Control
from hub.wire.status import RefusedEvent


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
    # One that only the hub had ended may go on, and will not offer its controls a second time.
    deleted: dict[str, tuple[Control, ...] | None] = {}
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
