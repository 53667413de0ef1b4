"""Blocks, from an operator through a real hub to clients in this process and in others."""

import asyncio
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field

import msgspec
import pytest

from hub import client as api
from hub.client import Client, Denied, HubError
from hub.client._control import blocks as held_blocks
from hub.client.integration import Invocation, admit
from hub.wire.block_index import BlockIndex
from hub.wire.blocks import ABILITIES, HeldBlock
from tests.client.operator import Operator, start  # noqa: F401
from tests.client.support import PATIENT, ROOT, View, run_python
from tests.support import DATA

CASES = json.loads((DATA / "block_cases.json").read_text())


@pytest.fixture
def client(hub):
    with Client(hub.url, token="", agent="tester", control=True) as client:
        yield client


@pytest.fixture
def operator(hub, client):
    return Operator(hub, client)


def block(hub, source, **options):
    """Set a block, and return once `source` has confirmed it."""
    person = api.Operator(hub.url, token="")
    id = person.block(**options).id
    hub.wait_for(lambda: any(b.id == id and source in b.enforced_by for b in person.blocks()))
    return id


def reasons(hub):
    return hub.get("/api/blocks")["blocks"][0]["reasons"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_which_block_decides_a_call(case):
    call = case["call"]
    index = BlockIndex(msgspec.convert(case["blocks"], list[HeldBlock]), call["source"], 0)
    found = index.find(call["kind"], call["name"], call["agent"], call["labels"], 0)
    assert (found and found.id) == case["decides"]


def ways_to_call(client, ran):
    """Each way of making a tool call `deploy`, or a call of the model `deploy`."""
    tool = client.tool(name="deploy")

    async def coroutine():
        ran()

    def generator():
        yield ran()

    def plain(open):
        with open("deploy"):
            ran()

    def begun():
        with client.tool_call("deploy", pending=True) as call:
            call.begin({})
            ran()

    async def in_task(open):
        async with open("deploy"):
            ran()

    async def plain_in_task():
        plain(client.tool_call)

    return [
        tool(lambda: ran()),
        lambda: asyncio.run(tool(coroutine)()),
        lambda: list(tool(generator)()),
        begun,
        lambda: asyncio.run(plain_in_task()),
        lambda: plain(client.tool_call),
        lambda: plain(client.model_call),
        lambda: asyncio.run(in_task(client.tool_call)),
        lambda: asyncio.run(in_task(client.model_call)),
    ]


def test_every_way_of_calling_is_denied_with_the_comment_and_recorded_so(hub, client):
    ran = []
    ways = ways_to_call(client, lambda: ran.append(1))
    id = block(hub, client.source, tool="dep*", model="deploy", comment="it drops tables")
    for way in ways:
        with pytest.raises(Denied, match=r"^deploy was denied by a block: it drops tables$"):
            way()
    assert not ran
    view = View(hub, client)
    recorded = [
        (run["status"], run["errors"], call["denied"], call["error"])
        for run in view.runs()
        for call in run["calls"]
    ]
    assert recorded == [("completed", 0, True, "it drops tables")] * len(ways)
    view.assert_settled()

    api.Operator(hub.url, token="").end_block(id)
    block(hub, client.source, tool="another")
    for way in ways:
        way()
    assert len(ran) == len(ways)


def test_every_way_of_calling_waits_for_approval(hub, client, operator, start):  # noqa: F811
    ran = []
    block(hub, client.source, agent="tester", effect="ask")
    for done, way in enumerate(ways_to_call(client, lambda: ran.append(1))):
        finished = start(way)
        operator.find(lambda run: run["waits"])
        assert len(ran) == done
        assert operator.answer("approve")[0] == "applied"
        finished()
        assert len(ran) == done + 1
        assert client.flush(PATIENT)
    finished = start(way)
    operator.answer("deny", text="not today")
    with pytest.raises(Denied, match="not today"):
        finished()
    assert reasons(hub) == {}


def test_an_approval_shows_the_whole_call_and_is_asked_for_once(hub, client, operator, start):  # noqa: F811
    @dataclass
    class Mail:
        bcc: str = field(repr=False)

    block(hub, client.source, tool="send", effect="ask", comment="spam wave")
    for options in ({}, {"needs_approval": True}):
        send = client.tool(name="send", **options)(lambda mail, now=True: "sent")
        finished = start(lambda send=send: send(Mail("all")))
        run = operator.find(lambda run: run["waits"])
        assert run["tools"][0]["args"] == {"mail": {"bcc": "all"}, "now": True}
        assert run["waits"][0]["reason"] == "approve send: spam wave"
        operator.answer("approve")
        assert finished() == "sent"
        assert len(operator.runs()[-1]["waits"]) == 1


@pytest.mark.parametrize("wait", ["approval", "own question", "pause"])
def test_a_block_that_comes_while_a_call_waits_stops_it(hub, client, operator, start, wait):  # noqa: F811
    async def agent():
        async with client.run() as run:
            if wait == "approval":
                client.tool(name="deploy", needs_approval=True)(pytest.fail)("it ran")
            elif wait == "own question":
                async with run.tool_call("deploy"):
                    raise Denied((await run.ask_approval_async("sure?")).text)
            while True:
                await asyncio.sleep(0.01)
                async with run.tool_call("deploy"):
                    assert not was_blocked

    was_blocked = False
    finished = start(agent)
    if wait == "pause":
        operator.do(operator.find(lambda run: run["toolCalls"]), "pause")
    run = operator.find(lambda run: run["waits"])
    block(hub, client.source, tool="deploy", comment="too late")
    was_blocked = True
    operator.do(run, "resume") if wait == "pause" else operator.answer("approve")
    with pytest.raises(Denied, match="too late"):
        finished()


def test_children_inherit_labels_even_those_added_later(hub, client):
    block(hub, client.source, labels={"customer": "acme"})
    with client.run() as parent, client.tool_call("delegate"), client.run("helper") as child:
        child.model_call("m").end()
        parent.add_labels({"customer": "acme"})
        with pytest.raises(Denied):
            child.model_call("m")
        with client.run(labels={"customer": "globex"}):
            client.model_call("m").end()


def test_a_source_that_cannot_enforce_is_listed_so(hub, client):
    block(hub, client.source, tool="*", effect="ask")
    with Invocation(client, "agent", runtime="able", enforces=ABILITIES) as invocation:
        assert not admit(invocation.run.tool_call("deploy"), timeout=0)
    assert client.flush(PATIENT)
    assert reasons(hub) == {}

    async def never_enters():
        client.tool_call("deploy").end()

    ways = {
        "off": lambda other: other.tool_call("deploy").end(),
        "emits": lambda other: other.emit("tool_start", {}, meta={"runId": "r"}),
        "integration": lambda other: Invocation(other, "agent", runtime="older").end(),
    }
    for name, use in ways.items():
        with Client(hub.url, token="", source=name, control=name != "off") as other:
            use(other)
            expected = "takes no blocks" if name == "off" else "cannot hold tool calls"
            hub.wait_for(lambda n=name, e=expected: e in reasons(hub).get(n, ""))
    asyncio.run(never_enters())
    hub.wait_for(lambda: "cannot hold" in reasons(hub).get(client.source, ""))


def test_a_block_is_kept_and_ends_on_time_while_the_hub_is_away(hub, client, monkeypatch):
    block(hub, client.source, tool="deploy", duration=3600)
    block(hub, client.source, tool="refund")
    hub.stop()
    with pytest.raises(Denied):
        client.tool_call("deploy")
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 3600)
    client.tool_call("deploy").end()
    with pytest.raises(Denied):
        client.tool_call("refund")


def test_a_hub_that_is_behind_lifts_no_block():
    held = held_blocks.HeldBlocks("w1", expected=True)
    blocks = [{"id": "b", "matchers": {}, "effect": "deny", "comment": ""}]
    held.receive({"version": "h-1", "blocks": blocks, "behind": True})
    held.receive({"version": "h-0", "blocks": [], "behind": True})
    assert (bool(held.index), held.confirmation.version) == (True, "h-1")
    held.receive({"version": "h-2", "blocks": []})
    assert not held.index


def test_the_first_call_waits_only_for_a_hub_that_may_answer(absent_url, stalled_url, monkeypatch):
    def first_call(url, **options):
        with Client(url, token="", exit_timeout=0, **options) as client:
            began = time.monotonic()
            client.tool_call("deploy").end()
            return time.monotonic() - began

    monkeypatch.setattr("hub.client._transport.sender.SILENCE_TIMEOUT", 3600)
    monkeypatch.setattr(held_blocks, "FIRST_SET_SECONDS", 3600)
    # Either of these would otherwise never return.
    first_call(absent_url, control=True)
    first_call(stalled_url, control=False)
    monkeypatch.setattr(held_blocks, "FIRST_SET_SECONDS", 0.3)
    assert first_call(stalled_url, control=True) >= 0.2


def test_an_operator_must_say_what_to_block(hub):
    person = api.Operator(hub.url, token="")
    with pytest.raises(ValueError, match="say what to block"):
        person.block(tool=None)
    with pytest.raises(HubError, match="no block has the id"):
        person.end_block("unknown")
    assert person.coverage(agent="*").live_runs == 0


WORKER = """
import os, sys
from hub.client import Client, Denied
from hub.client._control import blocks
from hub.client._transport import sender

# A busy machine can take longer than these to start a hub's answer.
blocks.FIRST_SET_SECONDS = sender.SILENCE_TIMEOUT = 30
client = Client(source="worker", control=True, exit_timeout=0)

def starts():
    started = []
    deploy = client.tool(name="deploy")(lambda: started.append(1))
    for _ in range(1000):
        try:
            deploy()
        except Denied:
            pass
    return len(started)

for line in sys.stdin:
    if line == "fork\\n" and os.fork():
        os.wait()
        continue
    print(starts(), flush=True)
    if line == "fork\\n":
        os._exit(0)
"""


@pytest.mark.process
def test_a_confirmed_block_holds_in_real_processes_through_a_crash_of_the_hub(start_hub):
    hub = start_hub()
    command = [sys.executable, "-W", "ignore", "-c", WORKER]
    options = {"env": os.environ | {"HUB_URL": hub.url, "HUB_TOKEN": ""}, "cwd": ROOT, "text": True}

    def starts_in_a_new_process():
        return subprocess.run(command, input="try\n", capture_output=True, **options).stdout

    with subprocess.Popen(command, stdin=-1, stdout=-1, **options) as worker:

        def starts(line="try"):
            print(line, file=worker.stdin, flush=True)
            return int(worker.stdout.readline())

        assert starts() == 1000
        block(hub, "worker", tool="deploy")
        assert starts() == 0
        assert starts_in_a_new_process() == "0\n"
        hub.kill()
        assert (starts(), starts("fork")) == (0, 0)
    hub.start()
    assert starts_in_a_new_process() == "0\n"


def test_a_spending_limit_with_a_block_caps_one_customer(start_hub, tmp_path):
    settings = tmp_path / "hub.toml"
    settings.write_text(
        '[[rules]]\nkind = "spend_exceeded"\nby = "label:customer"\ncost-usd = 1\naction = "block"'
    )
    hub = start_hub("--config", settings)
    program = """
        from hub.client import Client, Denied, Reader

        client = Client(control=True)
        for customer in ("acme", "globex", "acme"):
            spent = 0
            try:
                with client.run(labels={"customer": customer}), client.run("helper"):
                    while spent < 5:
                        with client.model_call("m") as call:
                            call.cost_usd = 0.25
                        spent += 0.25
                        # A real call takes far longer than it takes a block to come.
                        assert client.flush(30)
                        while any(block.not_enforced_by for block in Reader().blocks()):
                            pass
            except Denied:
                print(spent)
    """
    assert run_python(hub.url, code=program).stdout.split() == ["1.25", "1.25", "0"]


def test_the_tools_and_runs_that_a_block_stops_raise_no_alert(hub, client):
    block(hub, client.source, model="gpt-4o")
    for _ in range(25):
        with (
            pytest.raises(Denied, match=r"^gpt-4o was denied by a block$"),
            client.run("lead"),
            client.run() as run,
            run.tool_call("summarise", {}),
        ):
            run.model_call("gpt-4o")
    client.flush()
    assert len(hub.get("/api/runs", status="failed", agent="lead")["runs"]) == 25
    assert hub.get("/api/alerts")["alerts"] == []
