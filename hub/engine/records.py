"""The log's records: everything that can change state.

Records are stored under their class's name. So a new field needs a default, and to rename a class
or a field takes a new `ENTRY_VERSION`, with a step in `upgrades/entries.py`.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any, Generic, TypeVar

import msgspec

from hub.engine.policy import Policy, Price, RuleTable
from hub.engine.upgrades.entries import upgrade_record
from hub.wire.alerts import Delivery, NewSilence
from hub.wire.base import Number
from hub.wire.blocks import Confirmation, NewBlock
from hub.wire.commands import NewCommand
from hub.wire.decisions import Timing
from hub.wire.events import Control, Event, Meta, OutcomeFields, PostedDecision, PostedExecution
from hub.wire.live import RunSummary
from hub.wire.status import RefusedEvent

ENTRY_VERSION = 3
LAST_PART = 2**31
# Stands for the sockets that have not shown which process they belong to.
UNKNOWN_EPOCH = ""


class Record(msgspec.Struct, tag=True, omit_defaults=True, gc=False):
    pass


class EventBatch(Record):
    source: str
    events: list[Event]
    socket: bool = False
    epoch: str = ""
    seq: int | None = None
    # A large frame is logged in parts, so that other producers and timers get their turn.
    part: int = LAST_PART
    sent_at_ms: Number | None = None
    dropped: int = 0
    refused: int = 0
    causes: tuple[RefusedEvent, ...] = ()
    # What a dialect wants kept, by key. Null deletes a key.
    dialect_state: dict[str, str | None] | None = None
    # The patterns of the sources that its token is limited to, if it is.
    sources: tuple[str, ...] = ()
    ignored: int = 0
    blocks: Confirmation | None = None
    # The binary content that its events' media parts name, by id.
    media: dict[str, bytes] | None = None


class TokenStream(msgspec.Struct, array_like=True, gc=False):
    """Tokens of one model call, with the first one's `meta` and the `seq` of each one's batch."""

    meta: Meta
    thinking: bool
    texts: list[str]
    seqs: list[int]


class MergedTokens(Record):
    """Consecutive batches from one socket, up to `seq`, that held nothing but tokens."""

    source: str
    epoch: str
    seq: int
    streams: list[TokenStream]
    sent_at_ms: Number | None = None


class SourceConnected(Record):
    """A source's first socket on a node opened."""

    node: str
    source: str


class SourceDisconnected(Record):
    """A source's last socket on a node closed: `clean` if the producer said goodbye."""

    node: str
    source: str
    clean: bool


class EpochsChanged(Record):
    """Of a source's sockets on a node, the first with one epoch came, or the last with one went."""

    node: str
    source: str
    came: str | None = None
    went: str | None = None
    # False if it went only because its socket has now shown its epoch.
    closed: bool = False


class ConnectedSources(Record):
    """Exactly these sources are connected to a node.

    `grace` says that the hub could not receive for a while, so producers get time to catch up.
    """

    node: str
    sources: list[str]
    grace: bool = False
    # The epochs of each source's sockets.
    epochs: dict[str, list[str]] = {}


class NodeHeartbeat(Record):
    """A hub of a cluster is alive, or is `leaving`."""

    node: str
    leaving: bool = False


class Configure(Record):
    """A hub started. The first one's `hub_id` goes into every id from then on."""

    hub_id: str
    policy: Policy


class SetRule(Record):
    """Add a rule after the others, or replace the one of the same id in its place."""

    table: RuleTable
    is_new: bool = False


class RemoveRule(Record):
    id: str
    by: str


class Rate(msgspec.Struct, frozen=True, omit_defaults=True):
    """A list price and when it applies. Of a model's rates, the last that applies is used."""

    price: Price
    since: int = 0
    # From and to, in milliseconds after midnight UTC.
    daily: tuple[int, int] | None = None
    min_input: int = 0
    # Whether the list has the model only under another spelling of its name.
    respelt: bool = False
    # It is the maker's price, and the call went through a host that may add to it.
    resold: bool = False


class ListPrices(Record):
    """The list prices of some models, by `costs.price_key`."""

    rates: dict[str, list[Rate]]


class Tick(Record):
    """A deadline has come. Timers fire on this record alone."""


class SendCommand(Record):
    run: str
    command: NewCommand
    by: str
    # What the producer is told, if `command.text` has been masked.
    exact_text: str | None = None
    # The run's source and run id, by which it is found if it has ended.
    name: tuple[str, str] | None = None
    # As `exact_text`, for `command.args`. It is JSON.
    exact_args: str | None = None


class ClaimCommand(Record):
    """A worker asks for the answer to a durable wait. `sources` are as in `EventBatch`."""

    id: str
    source: str
    epoch: str = ""
    sources: tuple[str, ...] = ()


class OfferCommand(Record):
    """An operator lets another worker claim an answer that is stuck."""

    id: str
    by: str


class RestingRun(msgspec.Struct, gc=False):
    """What history has of a run whose end the hub only inferred."""

    n: int
    summary: RunSummary
    first_offset: Number
    # How many it has had of each.
    boundaries: int
    events: int
    # The model calls and the tool calls of the run and its descendants.
    total_calls: tuple[int, int]
    # Its parent's source and run id.
    parent: tuple[str, str] | None
    later_run_ids: list[str]
    guarded: bool = False


class RecallRuns(Record):
    """The engine has forgotten these runs, and an event or a command for one of them follows."""

    runs: list[RestingRun]


class Acknowledge(Record):
    alert_id: str
    by: str | None = None


class AcknowledgeIncident(Record):
    id: str
    by: str


class AddSilence(Record):
    id: str
    silence: NewSilence
    by: str | None = None


class EndSilence(Record):
    id: str
    by: str | None = None


class AddBlock(Record):
    id: str
    block: NewBlock
    by: str


class EndBlock(Record):
    id: str
    by: str


class Audit(Record):
    """An entry for the audit log, about something that has no record with a `by` of its own."""

    by: str
    action: str
    target: str


class SignOut(Record):
    """A browser's session has ended before its cookie expires."""

    by: str
    session: str
    expires_at: int


class RegisterTargets(Record):
    """Each of these targets that is new is owed what is firing now, and every later change."""

    targets: list[str]
    # A digest of each one's address. A pause that an earlier address asked for no longer holds.
    addresses: dict[str, str] = {}


class RetryTarget(Record):
    """What a target is owed is due at once, whatever pause or backoff it was under."""

    target: str


class TargetTested(Record):
    target: str
    error: str | None


class Held(msgspec.Struct, frozen=True, omit_defaults=True):
    """When a target was last told of an incident, and which alert changes it has yet to hear of."""

    told_at: int | None = None
    # The latest alert change that those figures included.
    told_through: int = 0
    # The numbers of the latest alert that fired, and of the latest that resolved.
    fired: int = 0
    resolved: int = 0


class Delivered(Record):
    """A target has taken every alert change up to `through`. Some stay `owed` until `settled`."""

    target: str
    through: int
    deliveries: list[Delivery]
    owed: list[int] = []
    settled: list[int] = []
    paused_until: int = 0
    # By incident, what has changed. Null for one that the target is done with.
    held: dict[str, Held | None] = {}


class Exported(Record):
    """The OTLP export has settled the runs that ended up to position `through`, or has failed."""

    through: int | None = None
    runs: int = 0
    rejected_spans: int = 0
    error: str | None = None
    # The numbers of runs. Those taken are listed only while any are given up or to be resent.
    taken: list[int] = []
    given_up: list[int] = []
    reason: str | None = None


class ResendExport(Record):
    """Queue the runs that the OTLP export has given up."""


class LogPosted(Record):
    """A decision or a tool execution that was posted by itself, and so has no source."""

    event: PostedDecision | PostedExecution


class LogOutcome(Record):
    id: str
    outcome: OutcomeFields


class ImportTiming(Record):
    agent: str
    tools: dict[str, Timing]


class RunName(msgspec.Struct, array_like=True, frozen=True, gc=False):
    id: str
    source: str
    run_id: str
    # What it offered, if only the hub had ended it. The engine may have forgotten that.
    controls: tuple[Control, ...] = ()


class DeleteRuns(Record):
    """A person deleted these runs. `dialect_state` is what dialects keep without them."""

    runs: list[RunName]
    dialect_state: dict[str, str | None] = {}
    by: str | None = None


class ForgetRuns(Record):
    """These runs have expired from a node's history."""

    runs: list[RunName]


R = TypeVar("R")


class Entry(msgspec.Struct, Generic[R], omit_defaults=True):
    """Records that were committed together, stamped with the hub's time.

    A writer numbers its entries, so that one it had to append twice is folded once.
    """

    at: int
    writer: str
    serial: int
    records: list[R]
    version: int = 1
    # For how long before `at` the hub did not run at all, if that was long.
    suspended_ms: int = 0


encode_entry = encode_record = msgspec.json.Encoder().encode
decode_record: Callable[[Any], Record]
decode_record = msgspec.json.Decoder(reduce(or_, Record.__subclasses__())).decode
_decode_envelope = msgspec.json.Decoder(Entry[msgspec.Raw]).decode


def decode_entry(data: bytes) -> Entry[Record]:
    """An entry of any released version, with today's records."""
    entry: Entry[Any] = _decode_envelope(data)
    stored = entry.records
    if entry.version < ENTRY_VERSION:
        stored = [upgrade_record(record) for record in stored]
    entry.records = [decode_record(record) for record in stored]
    return entry
