"""Approvals and questions, through a real hub. No answer is never a yes."""

import asyncio
from urllib.error import HTTPError

import pytest

from hub.client import Answer, Client
from hub.client._transport import sender as _sender
from tests.client import operator as shared
from tests.client.operator import APPLIED, deployer
from tests.client.support import View, calls, tools

client, operator, start = shared.client, shared.operator, shared.start

KINDS = ["sync", "async", "generator", "async generator"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_approved_tool_runs_only_after_its_approval(client, operator, start, kind):
    agent, deployed = deployer(client, kind)
    done = start(agent)
    live = operator.find(lambda run: run["waits"])
    (wait,), (call,) = live["waits"], live["tools"]
    assert (wait["ask"], wait["toolCallId"]) == ("approval", call["toolCallId"])
    assert (call["args"], deployed) == ({"to": "production"}, [])
    assert operator.answer("approve") == APPLIED
    assert (done(), deployed) == (None, ["production"])
    assert tools(operator.run()) == [("deploy", "ok")]
    assert [wait["resolution"] for wait in operator.run()["waits"]] == ["approved"]
    operator.assert_settled()


@pytest.mark.parametrize("kind", KINDS)
def test_a_denied_tool_never_runs(client, operator, start, kind):
    agent, deployed = deployer(client, kind)
    done = start(agent)
    assert operator.answer("deny", text="not on a Friday") == APPLIED
    assert (done(), deployed) == ("deploy was denied: not on a Friday", [])
    run = operator.run()
    assert (run["status"], calls(run, "tool")[0]["denied"]) == ("completed", True)


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_time_out_denies(client, operator, kind):
    agent, deployed = deployer(client, kind, approval_timeout=0.01)
    assert (agent(), deployed) == ("deploy was denied: nobody answered within 0.01 s", [])
    assert [wait["resolution"] for wait in operator.run()["waits"]] == ["timed out"]
    operator.assert_settled()


def test_an_absent_hub_denies_and_stops_nothing_else(absent_url, monkeypatch):
    monkeypatch.setattr(_sender, "NEVER_REACHED_AFTER", 0)
    with Client(absent_url, control=True) as client:
        agent, deployed = deployer(client, "sync", approval_timeout=None)
        assert (agent(), deployed) == ("deploy was denied: the hub could not be reached", [])
        with client.run():
            assert client.tool(len)("abc") == 3


def test_without_control_nothing_is_offered_or_approved(shared_hub, monkeypatch):
    monkeypatch.delenv("HUB_CONTROL", raising=False)
    with Client(shared_hub.url) as client:
        agent, deployed = deployer(client, "sync")
        assert "HUB_CONTROL=1" in agent()
        assert (deployed, View(shared_hub, client).run()["controls"]) == ([], [])


@pytest.mark.parametrize(("value", "on"), [("1", True), ("0", False), ("", False), ("2", False)])
def test_the_variable_turns_control_on(absent_url, monkeypatch, value, on):
    monkeypatch.setenv("HUB_CONTROL", value)
    assert (Client(absent_url).control, Client(absent_url, control=False).control) == (on, False)


def test_questions_in_parallel_each_get_their_own_answer(client, operator, start):
    async def agent():
        async with client.run():
            port = client.ask_async("Which port?", options=["north", "south"])
            return await asyncio.gather(port, client.ask_async("When?"))

    done = start(agent)
    run = operator.find(lambda run: len(run["waits"]) == 2)
    port, when = run["waits"]
    assert (port["ask"], port["options"]) == ("question", ["north", "south"])
    assert operator.do(run, "deny", waitId=when["waitId"]) == APPLIED
    assert operator.do(run, "answer", waitId=port["waitId"], text="south") == APPLIED
    assert done() == [Answer(True, "south"), Answer(False)]


def test_a_wait_that_the_hub_cannot_answer_refuses(client, operator):
    with client.run(), client.wait("Type yes in the terminal", ask="approval"):
        with pytest.raises(HTTPError, match="409") as refusal:
            operator.answer("approve")
        with refusal.value as answer:
            assert b"answer it where it runs" in answer.read()
