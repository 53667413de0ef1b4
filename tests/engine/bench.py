"""The engine on a fake clock."""

import msgspec

from hub.engine import records, views
from hub.engine.calls.costs import price_key
from hub.engine.engine import Engine
from hub.engine.policy import Policy, Price
from hub.engine.state import Run, join_key
from hub.ingest.clean import Cleaner
from hub.ingest.masking.redact import Redactor
from hub.ingest.reader import FrameReader

START = 1_800_000_000_000
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000


# A dollar for each thousand tokens of input.
LIST_PRICES = records.ListPrices({price_key("listed", None): [records.Rate(Price(1000, 0))]})


def as_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def packed(checkpoint):
    """As one JSON text, which `Checkpoint.unpack` reads."""
    return msgspec.json.encode({"state": msgspec.Raw(checkpoint.state), "parts": checkpoint.parts})


def rule(kind, **options):
    return {"kind": kind, **options}


class Bench:
    def __init__(self, **policy):
        self.engine = Engine()
        self.now = START
        self.listeners = []
        self.announced = []
        self.runs = {}
        self.commands = {}
        self.spans = {}
        self.events = {}
        self._serial = 0
        self.version = records.ENTRY_VERSION
        self.configure(**policy)
        self.apply(LIST_PRICES)
        self.join()

    def configure(self, **policy):
        policy = Policy(**policy)
        self._reader = FrameReader(Cleaner(policy.limits, Redactor(policy.redact_pattern)))
        self.apply(records.Configure("hub", policy))

    def apply(self, record, suspended_ms=0):
        self._serial += 1
        entry = records.Entry(self.now, "w", self._serial, [record], self.version, suspended_ms)
        entry = records.decode_entry(records.encode_entry(entry))
        assert self.engine.begin(entry)
        receipt = self.engine.apply(entry.records[0])
        if receipt and receipt.error:
            raise receipt.error
        changes = self.engine.take_changes()
        self.announced += [change.alert for change in changes.announced]
        self.commands |= changes.commands
        self.runs |= changes.runs
        self.spans |= changes.boundaries
        for n, more in changes.events.items():
            self.events.setdefault(n, []).extend(event for _, event in more.events)
        for listener in self.listeners:
            listener(entry, changes)
        return receipt

    def send(self, *events, source="w1", socket=True, **fields):
        frame = self._reader.read_objects(list(events))
        assert frame.refusals == []
        return self.apply(records.EventBatch(source, frame.events, socket, **fields))

    def join(self, source="w1"):
        self.apply(records.SourceConnected("node", source))

    def leave(self, source="w1", clean=False):
        self.apply(records.SourceDisconnected("node", source, clean))

    def advance(self, ms):
        """Let time pass, with a tick at each deadline on the way."""
        end = self.now + ms
        while (due := self.engine.next_deadline()) is not None and due <= end:
            self.now = max(self.now, due)
            self.apply(records.Tick())
        self.now = end

    def suspend(self, ms):
        """Let time pass in which the hub does not run."""
        self.now += ms
        self.apply(records.Tick(), suspended_ms=ms)

    def restart(self, down_for=0):
        self.engine = Engine(self.engine.checkpoint())
        self.now += down_for
        self.apply(records.ConnectedSources("node", [], grace=True))

    def _change(self, run_id, source):
        runs = [run for run in self.runs.values() if run.summary.run_id == run_id]
        (run,) = (run for run in runs if source in (None, run.summary.source))
        return run

    def stored(self, change):
        """The engine's own state of a run, or None if it has been forgotten."""
        state = self.engine.state
        ended = state.ended.get(join_key(*change.ref.names[0]))
        run = state.runs.get(change.ref.n) or (ended and msgspec.json.decode(ended, type=Run))
        return run if run and run.n == change.ref.n else None

    def run(self, run_id="r1", source=None):
        return as_json(views.live_run(self.stored(self._change(run_id, source))))

    def status(self, run_id="r1", source=None):
        return self._change(run_id, source).summary.status

    def calls(self, run_id="r1", kinds=("llm", "tool")):
        run = self._change(run_id, None)
        # An open model call's latest tokens are in no span yet.
        stored = self.stored(run)
        streaming = (
            {call.serial: views.span(call) for call in stored.llm.values()} if stored else {}
        )
        own = (streaming.get(n, b.span) for n, b in self.spans.items() if b.run == run.ref.n)
        spans = map(as_json, own)
        return [span for span in spans if span["kind"] in kinds]

    def outcomes(self, run_id="r1"):
        return [call["outcome"] for call in self.calls(run_id)]

    def heard(self):
        """What a subscriber has heard: each kind, with how it resolved or `firing`."""
        return [(alert.kind, alert.resolution or alert.state) for alert in self.announced]
