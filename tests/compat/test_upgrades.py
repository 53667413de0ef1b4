"""What the stored folders lack: a cluster's records, and a wait about a call that was cut."""

import json

import pytest
from msgspec import Raw

from hub.engine import records
from hub.engine.checkpoints import Checkpoint
from hub.engine.engine import Engine
from hub.engine.policy import Policy
from hub.wire.commands import CUT_CALL, NewCommand
from hub.wire.status import RefusedEvent
from tests.engine.bench import Bench
from tests.support import event, tool_start

REFUSAL = {"type": "Batch", "source": "s", "events": [], "refused": 1, "reasons": ["not JSON"]}
BACKREFERENCE = {"type": "Configure", "hub_id": "h", "policy": {"redact_pattern": [r"(a)\1", "b+"]}}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"type": "Beat", "node": "a"}, records.NodeHeartbeat("a")),
        ({"type": "Enlist", "targets": ["pager"]}, records.RegisterTargets(["pager"])),
        (
            {"type": "Forget", "id": "h-1", "source": "s", "run_id": "r"},
            records.DeleteRuns([records.RunName("h-1", "s", "r")]),
        ),
        (
            REFUSAL,
            records.EventBatch("s", [], refused=1, causes=(RefusedEvent(0, "", "not JSON"),)),
        ),
        (BACKREFERENCE, records.Configure("h", Policy(redact_pattern=("b+",)))),
    ],
)
def test_an_old_record_is_read_as_a_new_one(old, new):
    entry = {"at": 1, "writer": "w", "serial": 1, "records": [old], "version": 2}
    assert records.decode_entry(json.dumps(entry).encode()).records == [new]


def test_a_wait_from_an_old_checkpoint_refuses_approval_of_a_call_that_was_cut():
    bench = Bench()
    bench.send(
        event("run_start", controls=["answer"]),
        tool_start("c1", args={"script": "rm [cut: 90000 bytes in all]"}),
        event("wait_start", waitId="w", toolCallId="c1", ask="approval"),
    )
    checkpoint = bench.engine.checkpoint()
    run = json.loads(bytes(checkpoint.parts["r1"]))
    del run["waits"]["#w"]["is_cut"]
    state = json.loads(checkpoint.state) | {"version": 2}
    old = Checkpoint(json.dumps(state).encode(), {"r1": Raw(json.dumps(run).encode())})
    bench.engine = Engine(old)
    receipt = bench.apply(records.SendCommand("hub-1", NewCommand("approve", wait_id="w"), "ana"))
    assert receipt.refusals == [(0, CUT_CALL)]
