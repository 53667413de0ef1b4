"""Everything that can change state. These are stored: add fields with defaults, rename none."""

from typing import Generic, TypeVar

import msgspec

from hub.engine.policy import Policy
from hub.wire.alerts import Delivery, NewSilence
from hub.wire.base import Number
from hub.wire.decisions import NewDecision, NewExecution, Timing
from hub.wire.events import Event, OutcomeFields

LAST_PART = 2**31


class BaseRecord(msgspec.Struct, tag=True, omit_defaults=True, gc=False):
    pass


class Batch(BaseRecord):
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
    reasons: tuple[str, ...] = ()
    memos: dict[str, str | None] | None = None


class Joined(BaseRecord):
    """A source's first socket on a node opened."""

    node: str
    source: str


class Left(BaseRecord):
    """A source's last socket on a node closed: `clean` if the producer said goodbye."""

    node: str
    source: str
    clean: bool


class Rollcall(BaseRecord):
    """Exactly these sources are connected to a node.

    With `grace`, the hub has been deaf for a while, and producers get time to catch up.
    """

    node: str
    sources: list[str]
    grace: bool = False


class Beat(BaseRecord):
    """A hub of a cluster is alive, or is `leaving`."""

    node: str
    leaving: bool = False


class Configure(BaseRecord):
    """A hub started. The first one's `hub_id` goes into every id from then on."""

    hub_id: str
    policy: Policy


class Tick(BaseRecord):
    """A deadline has come. Timers fire on this record alone."""


class Acknowledge(BaseRecord):
    alert_id: str


class AddSilence(BaseRecord):
    id: str
    silence: NewSilence


class EndSilence(BaseRecord):
    id: str


class Enlist(BaseRecord):
    """Each of these targets that is new is owed what is firing now, and every later change."""

    targets: list[str]


class Delivered(BaseRecord):
    """A target has taken every alert change up to `through`. Some stay `owed` until `settled`."""

    target: str
    through: int
    deliveries: list[Delivery]
    owed: list[int] = []
    settled: list[int] = []
    paused_until: int = 0


class LogDecision(BaseRecord):
    id: str
    decision: NewDecision


class LogOutcome(BaseRecord):
    id: str
    outcome: OutcomeFields


class LogExecution(BaseRecord):
    id: str
    execution: NewExecution


class ImportTiming(BaseRecord):
    agent: str
    tools: dict[str, Timing]


class Forget(BaseRecord):
    """A person deleted a run."""

    id: str
    source: str
    run_id: str


Record = (
    Batch
    | Joined
    | Left
    | Rollcall
    | Beat
    | Configure
    | Tick
    | Acknowledge
    | AddSilence
    | EndSilence
    | Enlist
    | Delivered
    | LogDecision
    | LogOutcome
    | LogExecution
    | ImportTiming
    | Forget
)


R = TypeVar("R")


class Entry(msgspec.Struct, Generic[R]):
    """Records that were committed together, stamped with the hub's time.

    A writer numbers its entries, so that one it had to append twice is folded once.
    """

    at: int
    writer: str
    serial: int
    records: list[R]


encode_entry = encode_record = msgspec.json.Encoder().encode
decode_entry = msgspec.json.Decoder(Entry[Record]).decode
decode_record = msgspec.json.Decoder(Record).decode
