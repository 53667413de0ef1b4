import asyncio
import contextvars
import inspect
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from hub.client import Client
from tests.client.support import PATIENT, View, calls, tools


def test_a_whole_run(client, view):
    with client.run("planner", session_id="s1", name="tides", labels={"try": 2}) as run:
        with client.turn("When is high tide?") as turn:
            with client.model_call("m", provider="p") as call:
                call.token("Hmm", thinking=True)
                for piece in ("Let ", None, "", "me"):
                    call.token(piece)
                (live,) = view.live()
                assert (live.llm_in_flight, live.partial, live.turn_index) == (True, "Let me", 0)
                call.usage(input=90, output=4, cache_read=80)
                call.cost_usd = 0.5
            with client.tool_call("search", {"q": "tides"}, id="c1", slow_after=60) as tool:
                tool.progress("page 1")
                (live,) = view.live()
                assert (live.llm_in_flight, live.tool_names) == (False, ["search"])
                assert (live.tools[0].progress, live.tools[0].threshold_ms) == ("page 1", 60_000)
                tool.result = ["06:12"]
            turn.output = "06:12"
        run.outcome = "answered"

    stored = view.run()
    assert (stored["agent"], stored["sessionId"], stored["name"]) == ("planner", "s1", "tides")
    assert (stored["status"], stored["outcome"]) == ("completed", "answered")
    assert (stored["labels"], stored["costUsd"]) == ({"try": "2"}, 0.5)
    assert (stored["prompt"], stored["output"]) == ("When is high tide?", "06:12")
    model, tool = stored["calls"]
    assert (model["content"], model["thinking"], model["tokens"]) == ("Let me", "Hmm", 3)
    assert (model["usage"]["input"], model["usage"]["cacheRead"]) == (90, 80)
    assert (tool["toolCallId"], tool["args"], tool["result"]) == ("c1", {"q": "tides"}, ["06:12"])
    view.assert_settled()


def test_an_exception_passes_through_and_fails_what_it_crosses(client, view):
    error = KeyError("port")
    with pytest.raises(KeyError) as caught, client.run() as run, client.turn():
        run.outcome = "gave up"
        with pytest.raises(OSError, match="busy"), client.model_call():
            raise OSError("busy")
        with client.tool_call("search"):
            raise error
    assert caught.value is error
    stored = view.run()
    assert (stored["status"], stored["error"]) == ("failed", "KeyError: 'port'")
    assert stored["outcome"] == "gave up"
    assert [call["error"] for call in stored["calls"]] == ["OSError: busy", "KeyError: 'port'"]
    view.assert_settled()


@pytest.mark.parametrize(
    ("error", "status"),
    [(KeyboardInterrupt(), "cancelled"), (SystemExit(0), "completed"), (SystemExit(3), "failed")],
)
def test_leaving_the_program(client, view, error, status):
    with pytest.raises(type(error)), client.run():
        raise error
    assert view.run()["status"] == status


async def test_cancellation_closes_only_what_it_crosses(client, view):
    @client.tool
    async def hang():
        await asyncio.Event().wait()

    async def agent():
        async with client.run():
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(hang(), 0.01)
            assert not view.live()[0].tool_executing
            asyncio.current_task().cancel()
            await hang()

    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(agent())
    assert view.run()["status"] == "cancelled"
    assert [call["error"] for call in view.run()["calls"]] == ["cancelled"] * 2
    view.assert_settled()


def test_a_run_inside_a_tool_is_its_child(client, view):
    with client.run("outer", session_id="s"):
        with client.tool_call("delegate", id="c1"), client.run("inner"):
            client.tool_call("deep").end()
        client.run("apart", parent=None).end()
        client.tool_call("after").end()
    outer, inner, apart = view.runs()
    assert (inner["parentId"], inner["parentToolCallId"]) == (outer["id"], "c1")
    assert (inner["sessionId"], apart["parentId"]) == ("s", None)
    assert (tools(inner), tools(outer)) == ([("deep", "ok")], [("delegate", "ok"), ("after", "ok")])


async def test_concurrent_tasks_do_not_reset_each_other(client, view):
    together = asyncio.Barrier(5)

    async def agent(n):
        with client.run("same", session_id="same"), client.model_call() as call:
            await together.wait()
            call.token(str(n))

    await asyncio.gather(*map(agent, range(5)))
    found = sorted((run["calls"][0]["content"], run["status"]) for run in view.runs())
    assert found == [(str(n), "completed") for n in range(5)]


def test_threads_share_a_run_and_may_share_an_id(client, view):
    together = threading.Barrier(4, timeout=PATIENT)

    def work(opener, n):
        with opener.tool_call("work", n, id="same") as tool, opener.model_call() as call:
            together.wait()
            call.token(str(n))
            tool.result = n

    with client.run() as run, ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(work, run, n) for n in (0, 1)]
        jobs += [pool.submit(contextvars.copy_context().run, work, client, n) for n in (2, 3)]
    assert [job.result() for job in jobs] == [None] * 4
    stored = view.run()
    pairs = sorted((call["args"], call["result"]) for call in calls(stored, "tool"))
    assert pairs == [(n, n) for n in range(4)]
    assert sorted(call["content"] for call in calls(stored, "llm")) == list("0123")


def test_work_outside_a_run_gets_its_own(client, view):
    with client.run("over"):
        outliving = contextvars.copy_context()
    outliving.run(client.tool(len), "abc")
    with client.turn("hello"):
        client.tool_call("inside").end()
    assert [tools(run) for run in view.runs()] == [[], [("len", "ok")], [("inside", "ok")]]
    view.assert_settled()


def test_waits(client, view):
    with client.run():
        with client.wait("go on?"):
            assert (view.live()[0].status, view.live()[0].wait_reason) == ("waiting", "go on?")
        with client.tool_call("deploy"):
            with client.wait("really?"):
                assert view.live()[0].tools[0].state == "waiting"
            assert view.live()[0].tools[0].state == "executing"
    view.assert_settled()


@pytest.mark.parametrize("content", [True, False])
def test_each_wait_ends_alone(shared_hub, content):
    with Client(shared_hub.url, content=content) as client, client.run() as run:
        view = View(shared_hub, client)

        def state():
            (live,) = view.live()
            return live.status, len(live.waits), live.tools[0].state

        call = run.tool_call("deploy")
        first, second = run.wait("first?"), run.wait("second?")
        approval = run.wait("deploy?", tool_call_id=call.id)
        assert state() == ("waiting", 3, "waiting")
        first.end()
        assert state() == ("waiting", 2, "waiting")
        second.end()
        assert state()[1:] == (1, "waiting")
        approval.end()
        assert state() == ("running", 0, "executing")


def test_a_wait_that_is_open_at_a_pause_ends_when_the_run_is_resumed(client, view):
    with client.run(session_id="s") as run, run.wait("go on?"):
        run.pause("go on?")
    with client.run(session_id="s", resumes=run.id), client.tool_call("deploy"):
        assert [(live.status, live.waits) for live in view.live()] == [("running", [])]


def test_a_wait_that_is_left_open_ends_with_its_tool_call(client, view):
    with client.run() as run:
        with run.tool_call("deploy"):
            run.wait("really?")
        assert view.live()[0].waits == []


def test_another_process_resumes_a_paused_run(shared_hub, client, view):
    session = str(uuid.uuid4())
    earlier = Client(shared_hub.url, exit_timeout=PATIENT)
    with earlier, earlier.run("a", session_id=session) as paused:
        earlier.tool_call("before").end()
        paused.pause("approve?")
    (listed,) = shared_hub.get("/api/runs", sessionId=session)["runs"]
    assert listed["status"] == "waiting"

    with client.run("a", session_id=session, resumes=paused.id):
        client.tool_call("after").end()
    assert client.flush(PATIENT)
    stored = shared_hub.get(f"/api/runs/{listed['id']}")
    assert (stored["status"], tools(stored)) == ("completed", [("before", "ok"), ("after", "ok")])


def test_decisions(client, view):
    with client.run():
        decision = client.decision(
            "tool_selection", "tides", "local", tools=["a"], alternatives={"b": "old"}, confidence=1
        )
        client.tool_call("a", decision=decision).end()
        decision.outcome("failure")
    decision.outcome("success", result={"n": 1}, notes="on a second look")
    stored = view.run()
    (logged,) = stored["decisions"]
    assert (logged["outcome"], logged["actualResult"]) == ("success", {"n": 1})
    assert logged["alternatives"] == [{"option": "b", "reason": "old"}]
    assert stored["calls"][0]["decisionId"] == logged["id"]


def test_a_refused_event_is_logged_and_costs_nothing_else(client, view, caplog):
    with client.run():
        client.decision("guess", "task", "why")
    assert view.run()["status"] == "completed"
    assert "decisionType" in caplog.text


def test_values_of_the_wrong_type_cost_no_event(client, view):
    with client.run(7, session_id=uuid.UUID(int=1), labels={"a": None}, id="100%") as run:
        with client.turn(["hi"]) as turn, client.model_call(object()) as call:
            for piece in (5, "\ud83d", "\ude00"):
                call.token(piece)
            call.usage(input=None, output="many", thinking=-1)
            call.cost_usd = float("nan")
            turn.output = {"a": 1}
        client.tool_call("", slow_after="soon", id="x" * 5000).end(404)
        run.outcome = 1
    assert view.run()["calls"][0]["content"] == "5😀"
    assert tools(view.run()) == [("tool", "error")]
    view.assert_settled()


def test_later_changes_do_not_change_what_was_sent(client, view):
    args = {"items": [1]}
    with client.tool_call("append", args) as call:
        args["items"].append(2)
        call.result = args
    args["items"].append(3)
    (stored,) = view.run()["calls"]
    assert (stored["args"], stored["result"]) == ({"items": [1]}, {"items": [1, 2]})


def test_a_200_mb_result_is_visibly_cut_and_the_call_closes(client, view):
    with client.tool_call("dump") as call:
        call.result = "x" * 200_000_000
    (stored,) = view.run()["calls"]
    assert stored["outcome"] == "ok"
    assert stored["result"].endswith("[cut: 200000000 bytes in all]")


def test_without_content_only_names_and_numbers_leave(shared_hub):
    with Client(shared_hub.url, content=False) as client:
        with pytest.raises(ValueError, match="private"), client.run("quiet") as run:
            run.outcome = "private"
            with client.turn("private") as turn, client.model_call("m") as call:
                call.token("private")
                call.usage(input=3)
                turn.output = call.output = "private"
            client.decision("rollback", "private", "private", metadata="private").outcome(
                "success", result="private", notes="private"
            )
            client.emit("custom", {"text": "private"}, meta={"runId": run.id})
            with client.tool_call("search", "private") as tool, client.wait("private"):
                tool.progress("private")
                tool.result = "private"
                raise ValueError("private")
        view = View(shared_hub, client)
        stored = view.run()
        view.assert_settled()
    events = shared_hub.get(f"/api/runs/{stored['id']}/events")
    assert "private" not in json.dumps([stored, events])
    assert (stored["calls"][0]["tokens"], stored["usage"]["input"]) == (1, 3)
    assert (tools(stored), stored["decisions"][0]["outcome"]) == ([("search", "error")], "success")


def test_raw_events(client, view):
    meta = {"runId": "r", "agent": "raw", "branch": None}
    client.emit("tool_start", {"toolCallId": "c", "toolName": "t", "args": {1}}, meta=meta)
    client.emit("tool_end", ["not a mapping"], meta=meta)
    assert view.live()[0].tools[0].args == [1]
    assert client.dropped == 1


async def test_the_decorator_keeps_each_kind_of_function(client, view):
    class Shelf:
        @client.tool(name="shelf.find", slow_after=60)
        def find(self, title, *more, exact=False):
            """Find a book."""
            return title

    @client.tool
    def pages(count):
        client.run("inside").end()
        sent = yield 1
        return sent

    @client.tool
    async def lines():
        yield "a"
        yield "b"

    with client.run():
        assert Shelf().find("Emma", 2, exact=True) == "Emma"
        reading = pages(1)
        assert next(reading) == 1
        client.run("beside").end()
        with pytest.raises(StopIteration, match="done"):
            reading.send("done")
        assert [line async for line in lines()] == ["a", "b"]
        abandoned, broken = lines(), lines()
        await anext(abandoned), await anext(broken)
        await abandoned.aclose()
        with pytest.raises(OSError, match="gone"):
            await broken.athrow(OSError("gone"))

    assert Shelf.find.__doc__ == "Find a book."
    assert list(inspect.signature(pages).parameters) == ["count"]
    assert inspect.isgeneratorfunction(pages)
    assert inspect.isasyncgenfunction(lines)
    outer, inside, beside = view.runs()
    assert outer["calls"][0]["args"] == {"title": "Emma", "*": [2], "exact": True}
    assert [call["outcome"] for call in outer["calls"]] == ["ok"] * 4 + ["error"]
    assert inside["parentToolCallId"] == outer["calls"][1]["toolCallId"]
    assert beside["parentToolCallId"] is None
