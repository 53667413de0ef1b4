"""Node and the coding agents' hook match blocks by the same table as the Python client."""

import json
import time

import msgspec
import pytest

from hub.coding.relay.keeper import for_hooks
from hub.relay.blocks import find
from hub.wire.blocks import BlockSet
from tests.integrations.javascript.node import Node, scripted_hub
from tests.support import ROOT

CASES = json.loads((ROOT / "tests/data/block_cases.json").read_text(encoding="utf-8"))
TOOL_CASES = [case for case in CASES if case["call"]["kind"] == "tool"]


def frame(case):
    """Each block's comment is its id, which shows the one that decided."""
    blocks = [{**block, "comment": block["id"]} for block in case["blocks"]]
    return {"type": "blocks", "version": "1", "blocks": blocks}


@pytest.mark.parametrize("case", TOOL_CASES, ids=lambda case: case["name"])
def test_the_hook(case):
    saved = for_hooks(msgspec.convert(frame(case), BlockSet), time.time()) or b"[]"
    given = case["call"]
    call = {"toolName": given["name"], "agent": given["agent"], "source": given["source"]}
    call |= {f"label:{name}": value for name, value in given["labels"].items()}
    block = find(json.loads(saved), [call], time.time())
    assert (block and block["comment"]) == case["decides"]


def test_node(require, shared_hub, tmp_path):
    cases = iter(CASES)

    def talk(socket):
        socket.send(json.dumps({"type": "hello", "blocks": frame(next(cases))}))
        for batch in map(json.loads, socket):
            socket.send(json.dumps({"type": "ack", "seq": batch["seq"]}))
            for event in batch["events"]:
                if event["type"] == "wait_start":
                    wait, run_id = event["payload"], event["meta"]["runId"]
                    no = {"action": "deny", "text": wait["reason"].rpartition(" ")[2]}
                    about = {"id": "c", "runId": run_id, "waitId": wait["waitId"]}
                    socket.send(json.dumps({"type": "command", **about, **no}))

    calls = json.dumps([case["call"] for case in CASES])
    script = f"""
        const found = [];
        for (const {{ kind, name, agent, source, labels }} of {calls}) {{
          const own = connect({{ source, control: true, warn }});
          const attempt = own.run({{ agent, labels }}, (run) =>
            kind === "tool" ? run.tool(name, {{}}, () => {{}}) : run.checkpoint({{ model: name }}));
          found.push(await attempt.then(() => null, (error) => error.message.split(": ")[1]));
        }}
        report({{ found }});
    """
    with scripted_hub(talk) as address:
        found = Node(require("node"), shared_hub, "-", tmp_path).run(script, url=address)["found"]
    names = [case["name"] for case in CASES]
    assert dict(zip(names, found, strict=True)) == {c["name"]: c["decides"] for c in CASES}
