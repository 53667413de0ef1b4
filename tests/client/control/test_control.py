"""Commands from a real hub. Each test checks in the agent what did and did not happen."""

import asyncio
import os
import signal
import threading
import time
from contextlib import suppress
from contextvars import Context
from http.client import HTTPException
from urllib.error import HTTPError

import pytest

from hub.client import CallCancelled, Client, Denied, RunCancelled
from hub.client._transport import sender as _sender
from hub.client.integration import Invocation
from hub.testing import Hub
from tests.client import operator as shared
from tests.client.operator import ABANDONED, APPLIED, Operator, deployer
from tests.client.support import PATIENT, run_python, tools

client, operator, release, start = shared.client, shared.operator, shared.release, shared.start


def test_cancelling_a_call_lets_its_sibling_and_the_run_go_on(client, operator, start):
    finished = []

    @client.tool
    async def work(until):
        await until.wait()
        finished.append(until)

    async def agent():
        never, later = asyncio.Event(), asyncio.Event()
        async with client.run():
            sibling = asyncio.create_task(work(later))
            with pytest.raises(CallCancelled):
                await work(never)
            later.set()
            await sibling
            return finished == [later], asyncio.current_task().cancelling()

    done = start(agent)
    operator.find(lambda run: len(run["tools"]) == 2)
    assert operator.cancel_call() == APPLIED
    assert done() == (True, 0)
    run = operator.run()
    assert (run["status"], tools(run)) == ("completed", [("work", "error"), ("work", "ok")])


@pytest.mark.parametrize("action", ["cancel_call", "cancel"])
def test_a_tool_that_a_streamed_run_awaits_is_interrupted(client, operator, start, action):
    began = threading.Event()

    @client.tool
    async def hang():
        began.set()
        await asyncio.Event().wait()

    async def body():
        async with client.run():
            yield "working"
            await hang()

    async def agent():
        return [piece async for piece in body()]

    done = start(agent)
    assert began.wait(PATIENT)
    result = operator.do(operator.find(), action) if action == "cancel" else operator.cancel_call()
    assert result == APPLIED
    with pytest.raises(RunCancelled if action == "cancel" else CallCancelled):
        done()


def test_an_integrations_task_is_cancelled_alone(client, operator, start):
    async def agent():
        with Invocation(client, None, runtime="acme", controls=["cancel", "cancel_call"]) as one:
            with pytest.raises(CallCancelled):
                await one.run.tool_call("hang").cancellable(asyncio.Event().wait())
            await asyncio.Event().wait()

    done = start(agent)
    assert operator.cancel_call() == APPLIED
    assert operator.do(operator.find(lambda run: not run["tools"]), "cancel") == APPLIED
    with pytest.raises(RunCancelled):
        done()
    assert (operator.run()["status"], tools(operator.run())) == ("cancelled", [("hang", "error")])


@pytest.mark.parametrize("action", ["cancel_call", "cancel"])
@pytest.mark.parametrize("kind", ["abandonable", "to_thread"])
def test_a_blocking_call_is_abandoned(client, operator, start, release, kind, action):
    began = threading.Event()

    def block():
        began.set()
        release.wait()

    async def in_thread():
        await asyncio.to_thread(block)

    def agent():
        loop = asyncio.new_event_loop()
        try:
            with client.run():
                if kind == "abandonable":
                    client.tool(abandonable=True)(block)()
                else:
                    loop.run_until_complete(client.tool(in_thread)())
        finally:
            loop.close()

    done = start(agent)
    assert began.wait(PATIENT)
    result = operator.do(operator.find(), action) if action == "cancel" else operator.cancel_call()
    assert result == ABANDONED
    with pytest.raises(RunCancelled if action == "cancel" else CallCancelled):
        done()


def test_a_sync_call_is_not_interrupted_and_its_run_stops_at_the_next(
    client, operator, start, release
):
    sent = []

    def agent():
        with client.run():
            client.tool(name="hang")(release.wait)()
            try:
                client.tool(sent.append)("mail")
            except Exception:
                sent.append("swallowed")

    done = start(agent)
    assert operator.cancel_call() == (
        "refused",
        "the call blocks its thread, and cannot be interrupted",
    )
    cancel = operator.send(operator.find(), "cancel")
    operator.until(lambda: client._emitter.sender.commands.open_runs()[0].cancelled)
    assert operator.hub.get(f"/api/commands/{cancel}")["state"] == "pending"
    release.set()
    with pytest.raises(RunCancelled):
        done()
    run = operator.run()
    assert (operator.result(cancel), run["status"]) == (APPLIED, "cancelled")
    assert (sent, tools(run)) == ([], [("hang", "ok")])


def test_a_sync_stream_stops_at_its_next_token(client, operator, start):
    def agent():
        with client.run(), client.model_call("m") as call:
            for _ in range(PATIENT * 100):
                call.token("on ")
                time.sleep(0.01)

    done = start(agent)
    assert operator.do(operator.find(), "cancel") == APPLIED
    with pytest.raises(RunCancelled):
        done()
    operator.assert_settled()


def test_a_run_that_finishes_first_refuses_the_cancel(client, operator):
    with client.run() as run:
        cancel = operator.send(operator.find(), "cancel")
        operator.until(lambda: run.cancelled)
    assert operator.result(cancel) == ("refused", "the run ended first")
    assert operator.run()["status"] == "completed"


def test_cancelling_an_async_run_stops_its_children_and_no_other(client, operator, start):
    cleaned = []

    @client.tool
    async def delegate():
        async with client.run("child"):
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.05)
                cleaned.append(True)

    async def one():
        async with client.run():
            await delegate()

    async def agent():
        async with client.run("bystander"):
            task = asyncio.create_task(one(), context=Context())
            with pytest.raises(RunCancelled):
                await task

    done = start(agent)
    operator.find(agent="child")
    assert operator.do(operator.find(), "cancel") == APPLIED
    done()
    runs = {run["agent"]: run for run in operator.runs()}
    statuses = {agent: run["status"] for agent, run in runs.items()}
    assert statuses == {"bystander": "completed", "tester": "cancelled", "child": "cancelled"}
    assert (operator.result(runs["child"]["commands"][0]["id"]), cleaned) == (APPLIED, [True])


def test_a_cancelled_sub_agent_fails_only_the_call_that_started_it(client, operator, start):
    @client.tool
    async def delegate():
        async with client.run("child"):
            await asyncio.Event().wait()

    async def agent():
        async with client.run():
            with pytest.raises(CallCancelled):
                await delegate()

    done = start(agent)
    assert operator.do(operator.find(agent="child"), "cancel") == APPLIED
    done()
    assert [run["status"] for run in operator.runs()] == ["completed", "cancelled"]


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_cancel_ends_the_wait_for_approval(client, operator, start, kind):
    agent, deployed = deployer(client, kind)
    done = start(agent)
    assert operator.do(operator.find(lambda run: run["waits"]), "cancel") == APPLIED
    with pytest.raises(RunCancelled):
        done()
    assert deployed == []
    operator.assert_settled()


def looper(client, kind, steps):
    async def step():
        steps.append(len(steps))
        await asyncio.sleep(0.005)

    def sync():
        with client.run():
            for _ in range(PATIENT * 200):
                with client.tool_call("step", len(steps)):
                    steps.append(len(steps))
                    time.sleep(0.005)

    async def asynchronous():
        async with client.run():
            for _ in range(PATIENT * 200):
                if kind == "decorator":
                    await client.tool(step)()
                elif kind == "async with":
                    async with client.tool_call("step"):
                        await step()
                else:
                    with client.tool_call("step"):
                        await step()

    return sync if kind == "sync" else asynchronous


@pytest.mark.parametrize("kind", ["sync", "decorator", "async with"])
def test_a_pause_holds_until_it_is_resumed_or_cancelled(client, operator, start, kind):
    steps = []
    done = start(looper(client, kind, steps))
    operator.until(lambda: steps)
    run = operator.find()
    assert operator.do(run, "pause") == APPLIED
    held_at = len(steps)
    paused = operator.find(lambda run: run["waits"])
    assert (paused["status"], paused["waits"][0]["reason"]) == ("waiting", "Paused")
    assert (client.flush(PATIENT), len(steps)) == (True, held_at)
    assert operator.do(run, "resume") == APPLIED
    operator.until(lambda: len(steps) > held_at)
    assert operator.do(run, "pause") == APPLIED
    held_at = len(steps)
    assert operator.do(run, "cancel") == APPLIED
    with pytest.raises(RunCancelled):
        done()
    assert len(steps) == held_at
    operator.assert_settled()


def test_a_resume_withdraws_a_pause_that_is_still_pending(client, operator):
    with client.run():
        run = operator.find()
        pause = operator.send(run, "pause")
        assert operator.do(run, "resume") == APPLIED
        assert operator.result(pause) == ("refused", "it was resumed before it had paused")
        assert client.tool(len)("abc") == 3


def test_a_pause_never_freezes_an_event_loop(client, operator, start):
    done = start(looper(client, "with", []))
    state, reason = operator.do(operator.find(), "pause")
    assert (state, "async with" in reason) == ("refused", True)
    assert operator.do(operator.find(), "cancel") == APPLIED
    with pytest.raises(RunCancelled):
        done()


def test_an_integration_offers_what_it_names_and_is_told_once(client, operator):
    told = []
    invocation = Invocation(client, None, runtime="acme", controls=["cancel"])
    live = operator.find()
    assert live["controls"] == ["cancel", "answer"]
    cancel = operator.send(live, "cancel")
    operator.until(lambda: invocation.run.cancelled)
    for _ in range(2):
        invocation.on_cancel = lambda: told.append(True)
    with invocation.run.model_call("m") as call:
        call.token("a callback never raises")
    invocation.end(RuntimeError("the framework's own word for it"))
    assert (told, operator.result(cancel)) == ([True], APPLIED)
    assert operator.run()["status"] == "cancelled"


def test_a_resumed_run_takes_commands_and_a_suspended_one_offers_none(client, operator):
    with client.run() as first:
        first.pause("Later")
    suspended = operator.find(lambda run: run["waits"] and not run["controls"])
    with pytest.raises(HTTPError, match="409") as refusal:
        operator.send(suspended, "cancel")
    refusal.value.close()
    with pytest.raises(RunCancelled), client.run(resumes=first.id) as second:
        cancel = operator.send(operator.find(lambda run: not run["waits"]), "cancel")
        operator.until(lambda: second.cancelled)
        second.checkpoint()
    assert (operator.result(cancel), operator.run()["status"]) == (APPLIED, "cancelled")


def test_a_run_that_this_process_does_not_know_refuses(client, operator):
    client.emit("run_start", {"controls": ["cancel"]}, meta={"runId": "old", "agent": "tester"})
    state, reason = operator.do(operator.find(), "cancel")
    assert (state, reason) == ("refused", "the run is no longer going on in this process")


def test_a_killed_hub_loses_no_command_and_doubles_none(start, release, monkeypatch):
    sent = []
    with Hub() as hub, Client(hub.url, agent="tester", control=True) as client:
        operator, commands = Operator(hub, client), client._emitter.sender.commands
        received, receive = [], commands.receive

        def receive_and_crash(command):
            received.append(command["action"])
            if received.count(command["action"]) == 1:
                os.kill(hub.pid, signal.SIGKILL)
            receive(command)

        def command_and_restart(run, action, **fields):
            with suppress(OSError, HTTPException):  # It may die before or while it answers.
                operator.send(run, action, **fields)
            operator.until(lambda: action in received)
            hub.kill()
            hub.start()

        def agent():
            with client.run():
                with suppress(Denied):
                    client.tool(needs_approval=True)(sent.append)("denied")
                client.tool(name="hang")(release.wait)()
                client.tool(sent.append)("after the cancel")

        monkeypatch.setattr(commands, "receive", receive_and_crash)
        done = start(agent)
        run = operator.find(lambda run: run["waits"])
        command_and_restart(run, "deny", waitId=run["waits"][0]["waitId"])
        operator.find(lambda run: [call["toolName"] for call in run["tools"]] == ["hang"])
        command_and_restart(run, "cancel")
        operator.until(lambda: received.count("cancel") > 1)
        release.set()
        with pytest.raises(RunCancelled):
            done()
        stored = operator.run()
        results = [(each["action"], each["state"]) for each in stored["commands"]]
        assert (sent, stored["status"]) == ([], "cancelled")
        assert results == [("deny", "applied"), ("cancel", "applied")]
        events = hub.get(f"/api/runs/{run['id']}/events")["events"]
        assert [each["type"] for each in events].count("command_result") == 2

        monkeypatch.setattr(_sender, "ABSENT_AFTER", 0)
        agent, deployed = deployer(client, "sync")
        done = start(agent)
        operator.find(lambda run: run["waits"])
        hub.kill()
        assert (done(), deployed) == ("deploy was denied: the hub could not be reached", [])


def test_a_forked_child_is_not_held_by_its_parents_commands(shared_hub):
    code = """
        import json, os, sys, time, urllib.request
        from hub.client import Client, Reader
        hub = Client(exit_timeout=60)
        with hub.run() as run:
            hub.flush(60)
            (live,) = Reader().live(source=hub.source)
            url = f"{os.environ['HUB_URL']}/api/runs/{live.id}/commands"
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(url, b'{"action": "cancel"}').close()
            while not run.cancelled:
                time.sleep(0.01)
            if not (child := os.fork()):
                print(hub.tool(len)("abc"), hub.ask_approval("May I?", timeout=0).ok)
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
    """
    assert run_python(shared_hub.url, code=code, HUB_CONTROL="1").stdout == "3 False\n"
