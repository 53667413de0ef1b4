"""The real client stays under control across rests, dropped links and ids that are used again."""

# ruff: noqa: F811

import asyncio
import contextlib
import time

import pytest

from hub.client import Client, RunCancelled
from tests.client.link import link  # noqa: F401
from tests.client.operator import APPLIED, Operator, release, start  # noqa: F401
from tests.client.support import PATIENT
from tests.hubs import ThreadHub

BUDGET = '[[rules]]\nkind = "budget_exceeded"\ncost-usd = 5\naction = "cancel"\n'


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    config = tmp_path_factory.mktemp("gaps") / "hub.toml"
    config.write_text(BUDGET)
    with ThreadHub("--idle-after", "200ms", "--lost-after", "300ms", "--config", config) as hub:
        yield hub


@pytest.fixture
def client(link):
    with Client(link.url, token="", agent="tester", control=True) as client:
        yield client


@pytest.fixture
def operator(hub, client):
    return Operator(hub, client)


def spend(client, usd):
    with client.model_call("any") as call:
        call.cost_usd = usd


def stored(hub, run):
    return hub.get(f"/api/runs/{run['id']}")


def work_until_stopped(client):
    deadline = time.monotonic() + PATIENT
    while time.monotonic() < deadline:
        client.checkpoint()
        time.sleep(0.01)


@pytest.mark.parametrize("options", [{}, {"control": True}, {"content": False}])
def test_a_resting_run_outlasts_one_that_nobody_holds(hub, options):
    with Client(hub.url, token="", **options) as client, client.run(id="held"):
        assert client.flush(PATIENT)
        client.emit("run_start", meta={"runId": "bare"})
        hub.wait_for(lambda: hub.get("/api/runs", source=client.source, status="completed")["runs"])
        live = hub.get("/api/live", source=client.source)["runs"]
        assert [(run["runId"], run["status"]) for run in live] == [("held", "idle")]


def test_a_budget_holds_across_a_dropped_link(hub, link, client, operator):
    with pytest.raises(RunCancelled), client.run():
        spend(client, 4)
        run = operator.find(lambda run: run["totalCostUsd"] == 4)
        link.cut()
        operator.until(lambda: stored(hub, run)["status"] == "completed")
        link.mend()
        # It comes back with its client, which has had nothing more to say.
        assert operator.find()["id"] == run["id"]
        spend(client, 2)
        work_until_stopped(client)
    after = operator.run()
    assert (after["id"], after["status"], after["totalCostUsd"]) == (run["id"], "cancelled", 6)


def test_a_cancel_sent_during_a_gap_arrives(hub, link, client, operator):
    with pytest.raises(RunCancelled), client.run():
        run = operator.find()
        link.cut()
        operator.until(lambda: stored(hub, run)["status"] == "completed")
        cancel = operator.send(run, "cancel")
        link.mend()
        work_until_stopped(client)
    assert (operator.result(cancel), operator.run()["status"]) == (APPLIED, "cancelled")


@pytest.mark.parametrize("held_by", ["pause", "approval"])
def test_ending_a_held_run_releases_its_process(client, operator, start, held_by):
    def agent():
        with pytest.raises(RunCancelled), client.run():
            if held_by == "approval":
                client.ask_approval("Deploy?")
            work_until_stopped(client)

    finished = start(agent)
    if held_by == "pause":
        assert operator.do(operator.find(), "pause") == APPLIED
    operator.do(operator.find(lambda run: run["waits"]), "end")
    finished()
    run = operator.run()
    last = run["commands"][-1]
    assert (run["status"], last["action"], last["by"]) == ("interrupted", "cancel", "hub")
    assert last["state"] == "applied"


@pytest.mark.parametrize("first_is_open", [False, True])
def test_an_approval_is_shown_under_an_id_that_was_used_before(
    client,
    operator,
    start,
    first_is_open,
):
    first = client.run(id="nightly")
    if not first_is_open:
        first.end()

    def agent():
        with client.run(id="nightly"):
            first.end()
            return bool(client.ask_approval("Deploy?"))

    finished = start(agent)
    assert operator.answer("approve") == APPLIED
    assert finished()
    assert [len(run["waits"]) for run in operator.runs()] == [0, 1]


@pytest.mark.parametrize("action", ["cancel_call", "cancel"])
async def test_a_late_command_spares_the_next_use_of_its_id(link, client, operator, action):
    def both():
        stack = contextlib.ExitStack()
        if action == "cancel":
            stack.enter_context(client.run(id="r"))
        stack.enter_context(client.tool_call("fetch", id="c"))
        return stack

    with client.run() if action == "cancel_call" else contextlib.nullcontext():
        with both():
            run = operator.find(lambda run: run["tools"])
            link.downstream.clear()
            command = operator.send(run, action, toolCallId="c")
        with both():
            link.downstream.set()
            state, reason = await asyncio.to_thread(operator.result, command)
    assert (state, reason.endswith("another has its id")) == ("refused", True)
    assert operator.runs()[-1]["calls"][-1]["outcome"] == "ok"
