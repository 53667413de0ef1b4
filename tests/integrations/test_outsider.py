"""The integration in the docs, run as it is printed, on a small framework of its own."""

import re
from types import SimpleNamespace

import pytest

from hub.client import integration
from tests.client.support import ROOT, calls, tools

SECTION = (ROOT / "docs/guides/writing-an-integration.md").read_text("utf-8")


@pytest.fixture(scope="module")
def run_reported():
    names = {}
    exec(re.search(r"```python\n(.*?)```", SECTION, re.DOTALL)[1], names)
    return names["run_reported"]


class Agent:
    def __init__(self, name, tool, usage=None):
        self.name, self.tool, self.usage = name, tool, usage or {"in": 7, "out": 2}

    def run(self, prompt, listener):
        listener.model_started("small")
        for word in ("Looking", " it up"):
            listener.text_streamed(word)
        if prompt == "crash":
            raise ConnectionError("the stream broke")
        listener.model_ended(self.usage)
        if prompt == "deploy":
            return SimpleNamespace(question="Really?", answer=None)
        listener.tool_started("c1", "search", '{"q": "tides"}')
        listener.tool_ended("c1", answer := self.tool(), None)
        return SimpleNamespace(question=None, answer=answer)


def test_it_reports_calls_and_sub_agents(run_reported, client, view):
    scout = Agent("scout", lambda: "06:12")
    lead = Agent("lead", lambda: run_reported(scout, "Find it", "t", client).answer)
    run_reported(lead, "When?", "t", client)
    parent, child = view.runs()
    assert (parent["status"], parent["prompt"], parent["output"]) == ("completed", "When?", "06:12")
    assert (parent["labels"], parent["usage"]["input"]) == ({"runtime": "acme"}, 7)
    assert [call["content"] for call in calls(parent, "llm")] == ["Looking it up"]
    assert [call["args"] for call in calls(parent, "tool")] == [{"q": "tides"}]
    assert (child["parentId"], child["parentToolCallId"]) == (parent["id"], "c1")
    view.assert_settled()


def test_a_paused_run_goes_on_as_the_same_run(run_reported, client, view):
    agent = Agent("deployer", lambda: "done")
    run_reported(agent, "deploy", "release", client)
    assert [(run.status, run.wait_reason) for run in view.live()] == [("waiting", "Really?")]
    run_reported(agent, "yes", "release", client)
    run = view.run()
    assert (run["status"], len(run["turns"]), tools(run)) == ("completed", 1, [("search", "ok")])


def test_an_exception_fails_the_run_and_its_model_call(run_reported, client, view):
    with pytest.raises(ConnectionError):
        run_reported(Agent("crasher", str), "crash", "t", client)
    run = view.run()
    assert (run["status"], run["calls"][0]["error"]) == ("failed", run["error"])
    assert "the stream broke" in run["error"]


def test_a_hook_that_fails_never_reaches_the_agent(run_reported, client, caplog):
    changed = Agent("newer", lambda: "fine", usage={"renamed": 1})
    for _ in range(2):
        assert run_reported(changed, "When?", "t", client).answer == "fine"
    assert caplog.text.count("model_ended failed") == 1


def test_the_docs_name_the_whole_interface():
    methods = [name for name in vars(integration.Invocation) if not name.startswith("_")]
    assert [name for name in integration.__all__ + methods if f"`{name}" not in SECTION] == []


def test_a_run_that_waits_for_its_work_ends_with_the_last_of_it(client, view):
    invocation = integration.Invocation(client, "graph", runtime="acme")
    tool, release = invocation.run.tool_call("slow"), invocation.hold()
    invocation.end(GeneratorExit(), wait=True)
    tool.end()
    assert view.run()["endedAtMs"] is None
    with invocation.run.model_call("late") as call:
        release()
        call.cost_usd = 0.5
    run = view.run()
    assert (run["status"], run["costUsd"]) == ("cancelled", 0.5)
    view.assert_settled()
