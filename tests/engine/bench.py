"""The engine on a fake clock."""

import msgspec

from hub.dialects.reader import FrameReader
from hub.engine import records, views
from hub.engine.engine import Engine
from hub.engine.policy import Policy
from hub.wire.clean import Cleaner
from hub.wire.redact import Redactor

START = 1_800_000_000_000
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000


def list_price(model, provider, usage, at):
    return usage.input / 1000 if model == "listed" else None


class Bench:
    def __init__(self, **policy):
        self.engine = Engine(list_price)
        self.now = START
        self.listeners = []
        self.announced = []
        self.runs = {}
        self.spans = {}
        self.events = {}
        self._serial = 0
        self.configure(**policy)
        self.join()

    def configure(self, **policy):
        policy = Policy(**policy)
        self._reader = FrameReader(Cleaner(policy.limits, Redactor()))
        self.apply(records.Configure("hub", policy))

    def apply(self, record):
        self._serial += 1
        entry = records.Entry(self.now, "w", self._serial, [record])
        entry = records.decode_entry(records.encode_entry(entry))
        assert self.engine.begin(entry)
        receipt = self.engine.apply(entry.records[0])
        changes = self.engine.take_changes()
        self.announced += [change.alert for change in changes.announced]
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

    def restart(self, down_for=0):
        self.engine = Engine(list_price, self.engine.checkpoint())
        self.now += down_for
        self.apply(records.ConnectedSources("node", [], grace=True))

    def _run(self, run_id, source):
        (run,) = (
            r for r in self.runs.values() if r.run_id == run_id and source in (None, r.source)
        )
        return self.engine.state.runs.get(run.n, run)

    def run(self, run_id="r1", source=None):
        return msgspec.to_builtins(views.live_run(self._run(run_id, source)))

    def status(self, run_id="r1", source=None):
        return self._run(run_id, source).status

    def calls(self, run_id="r1", kinds=("llm", "tool")):
        n = self._run(run_id, None).n
        spans = (msgspec.to_builtins(views.span(b)) for r, b in self.spans.values() if r.n == n)
        return [span for span in spans if span["kind"] in kinds]

    def outcomes(self, run_id="r1"):
        return [call["outcome"] for call in self.calls(run_id)]

    def heard(self):
        """What a subscriber has heard: each kind, with how it resolved or `firing`."""
        return [(alert.kind, alert.resolution or alert.state) for alert in self.announced]
