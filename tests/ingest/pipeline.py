"""The whole way from a producer's bytes to stored rows, with what must hold at each step.

The property tests and scripts/fuzz.py both drive it.
"""

import contextlib
import json
import sqlite3

import msgspec

from hub.coding.dialects.claude_code import ClaudeCode
from hub.coding.dialects.state import Session
from hub.engine import views
from hub.engine.engine import Engine
from hub.engine.policy import DAY, Policy
from hub.engine.records import Configure, Entry, Tick, decode_entry, encode_entry
from hub.history.query.paging import Page
from hub.history.query.runs import runs
from hub.history.schema import SCHEMA
from hub.history.write import writer
from hub.ingest.clean import Cleaner
from hub.ingest.dialects.ag_ui import dialect as ag_ui
from hub.ingest.dialects.ag_ui.events import Translator
from hub.ingest.dialects.ag_ui.run import Stream
from hub.ingest.dialects.base import decode_state, encode_state
from hub.ingest.dialects.otlp import body as otlp_body
from hub.ingest.dialects.otlp import trace as otlp_trace
from hub.ingest.frame import translate_each
from hub.ingest.masking.redact import Redactor
from hub.ingest.reader import FrameReader
from hub.outputs.broadcast.deltas import DeltaBuilder
from hub.project.intake import batches
from hub.wire.base import InvalidInputError
from hub.wire.frames import Limits

# Small, so that small inputs reach them.
LIMITS = Limits(value_bytes=512, depth=8, id_chars=128, open_boundaries=8, live_runs=8)
_cleaner = Cleaner(LIMITS, Redactor())
_reader = FrameReader(_cleaner)


def native(data):
    yield _reader.read(data)


def claude_code_hooks(data):
    saved = None
    for number, line in enumerate(data.split(b"\n")):
        with contextlib.suppress(InvalidInputError):
            hook = ClaudeCode.read_hook(line)
            session = decode_state(saved, Session) or Session()
            events = ClaudeCode.translate_hook(hook, session, number, str, relayed=False)
            yield translate_each([events], iter, _cleaner)
            saved = encode_state(session)


def ag_ui_events(data):
    stream = Stream()
    frame = translate_each(ag_ui.read_events(data), Translator(stream.runs, {}).translate, _cleaner)
    assert decode_state(encode_state(stream), Stream) is not None
    yield frame


def otlp_export(data):
    form = otlp_body.JSON if data.startswith(b"{") else otlp_body.PROTOBUF
    with contextlib.suppress(InvalidInputError):
        export = otlp_body.read_export(data, form)
        otlp_body.success(form, export.refusals)
        caused = otlp_trace.translate([span for _, span in export.spans], otlp_trace.Trace())
        yield _reader.read_objects([event for _, event in caused or ()])


DIALECTS = [native, claude_code_hooks, ag_ui_events, otlp_export]


def _not_json(word):
    raise AssertionError(f"{word} is not JSON")


def assert_strict_json(value):
    json.loads(msgspec.json.encode(value).decode(), parse_constant=_not_json)


def check(dialect, data):
    """Run one input through a fresh hub's parts, and return how many events were accepted."""
    engine, accepted = Engine(), 0
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        SCHEMA._create(db)
        _fold(engine, db, Configure("hub", Policy(limits=LIMITS)), 1_800_000_000_000)
        for frame in dialect(data):
            accepted += frame.accepted
            assert_strict_json(frame.refusals)
            for batch, _, _ in batches.split(frame, "fuzz", len(data), socket=False):
                _fold(engine, db, batch, 7)
        assert_strict_json([views.live_run(run) for run in engine.state.runs.values()])
        # Restarted, and left until every timer has fired.
        engine = Engine(engine.checkpoint())
        _fold(engine, db, Tick(), 8 * DAY)
        for run in runs.list_runs(db, runs.RunFilter(), runs.RunPage()).runs:
            assert_strict_json(runs.run_detail(db, run.id, 0, {}))
            assert_strict_json(runs.list_events(db, run.id, Page()))
    return accepted


def _fold(engine, db, record, after_ms):
    serial = engine.state.writers.get("w", 0) + 1
    entry = Entry(engine.state.now + after_ms, "w", serial, [record])
    # A hub folds what it logged, so the log must lose nothing.
    assert decode_entry(encode_entry(entry)) == entry
    assert engine.begin(entry)
    receipt = engine.apply(record)
    if receipt and receipt.error:
        raise receipt.error
    assert_strict_json(receipt)
    changes = engine.take_changes()
    (deltas := DeltaBuilder()).add(changes)
    parts = deltas.take()
    assert_strict_json([parts.runs.items, parts.text.items, parts.alerts.items, parts.deleted])
    writer.write(db, changes, serial)
