"""A program that uses all of the released Python client: python program.py URL SOURCE

It stands for the programs that users have written, so never change it to suit newer code.
"""

import asyncio
import contextlib
import os
import sys

from hub.client import (
    Alert,
    AlertStream,
    Client,
    Decision,
    HubError,
    LiveRun,
    ModelCall,
    Reader,
    Run,
    ToolCall,
    Turn,
    Wait,
    default_client,
)

url, source = sys.argv[1:]
client = Client(
    [url],
    token="secret",
    agent=source,
    source=source,
    content=True,
    buffer_bytes=2**20,
    exit_timeout=30,
)
reader = Reader(url, token="secret")


def live(run):
    assert client.flush(timeout=60)
    (found,) = reader.live(source=client.source, agent=source, session_id=source, run_id=run.id)
    assert isinstance(found, LiveRun)
    return found


@client.tool
def tides(city):
    return ["06:12"]


@client.tool(name="moon", slow_after=3600)
async def phase(day=1):
    return "full"


def converse(run):
    with client.turn("When is high tide?") as turn:
        with client.model_call("gpt-4o", provider="openai") as call:
            call.token("Hmm", thinking=True)
            call.token("At six")
            now = live(run)
            assert (now.status, now.partial, now.llm_in_flight) == ("running", "At six", True)
            assert (now.in_turn, now.turn_index, now.llm[0].model) == (True, 0, "gpt-4o")
            call.usage(input=1000, output=200, cache_read=0, cache_write=0, thinking=5)
            call.stop_reason = "stop"
        other = run.model_call()
        other.output, other.cost_usd = "Cut short", 0.5
        other.end(error="overloaded")
        assert tides("Northville") == ["06:12"] and asyncio.run(phase(day=3)) == "full"
        turn.output = "At six"
    assert isinstance(turn, Turn) and isinstance(call, ModelCall)


def deploy(run):
    choice = client.decision(
        "tool_selection",
        "Ship",
        "It is healthy",
        tools=["deploy"],
        expected="Shipped",
        alternatives={"rollback": "Nothing is broken"},
        confidence=0.9,
        metadata={"ticket": 7},
    )
    with client.tool_call("deploy", {"to": "prod"}, id="d1", slow_after=0.01, decision=choice) as c:
        c.progress("Copying")
        stream = reader.alerts(
            kind="tool_slow", agent=source, severity=["warning"], on_gap=sys.exit, timeout=60
        )
        with contextlib.closing(iter(stream)) as alerts:
            fired = next(alerts)
        assert (fired.state, fired.tool_call_id, fired.run_id) == ("firing", c.id, run.id)
        with client.wait("Go ahead?") as wait:
            now = live(run)
            assert (now.status, now.tools[0].state) == ("waiting", "waiting")
        run.wait("Sure?", tool_call_id=c.id).end()
        now = live(run)
        assert (now.tool_executing, now.tool_names) == (True, ["deploy"])
        with contextlib.suppress(KeyError), client.run("helper", id="child"):
            raise KeyError("pot")
        client.run("helper", id="alone", parent=None).end()
        c.result = "done"
    choice.outcome("success", result="Shipped", notes="Smooth")
    asyncio.run(see_resolved(fired, stream.cursor))
    kinds = {Decision: choice, ToolCall: c, Wait: wait, Alert: fired, AlertStream: stream}
    assert all(isinstance(value, kind) for kind, value in kinds.items()) and choice.id


async def see_resolved(fired, cursor):
    stream = reader.alerts(agent=source, after=cursor, timeout=60)
    async with contextlib.aclosing(aiter(stream)) as alerts:
        alert = await anext(alerts)
    assert (alert.id, alert.state, alert.resolution) == (fired.id, "resolved", "ok")
    assert len(await reader.live_async(source=source, run_id="main")) == 1


async def resume(paused):
    async with client.run(session_id=source, resumes=paused.id) as run, run.turn():
        run.outcome = "Shipped"


with client:
    with client.run(session_id=source, name="Tides", labels={"team": "sea"}, id="main") as main:
        assert isinstance(main, Run)
        converse(main)
        deploy(main)
        main.pause("Close the ticket?", tool_call_id=None)
    assert live(main).status == "waiting"
    asyncio.run(resume(main))
    client.emit("run_end", {"status": "cancelled"}, meta={"runId": "raw"})
    assert client.flush(60) and client.dropped == 0

quiet = Client(url, token="secret", source=source, content=False)
with quiet.run("quiet", id="quiet"), quiet.tool_call("search", "private"):
    pass
assert quiet.flush(60)
quiet.close()

os.environ.update(HUB_URL=url, HUB_TOKEN="secret")
default_client().run("shared", session_id=source).end()
assert default_client().flush(60)

try:
    Reader(url, token="wrong").live()
except HubError:
    pass
else:
    sys.exit("a wrong token was taken")
