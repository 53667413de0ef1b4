"""A run inside a generator keeps its own calls, however the generator is read."""

import asyncio
import gc
from contextlib import ExitStack, asynccontextmanager, contextmanager

import pytest
from starlette.concurrency import iterate_in_threadpool

from tests.client.support import tools


def crossing(client, name):
    with client.run(name), client.turn("Plan the crossing"):
        for _ in range(3):
            client.tool_call(name).end()
            yield name


async def crossing_async(client, name, work=None):
    async with client.run(name):
        for _ in range(3):
            await (work(name) if work else asyncio.sleep(0))
            client.tool_call(name).end()
            yield name


def shape(view):
    return sorted(
        (run["agent"], [name for name, _ in tools(run)], bool(run["parentId"]))
        for run in view.runs()
    )


TWO_RUNS = [("a", ["a"] * 3, False), ("b", ["b"] * 3, False)]


async def test_each_step_in_a_new_context_as_a_web_server_reads_it(client, view):
    assert [each async for each in iterate_in_threadpool(crossing(client, "a"))] == ["a"] * 3
    assert shape(view) == TWO_RUNS[:1]
    view.assert_settled()


def test_two_read_in_turns(client, view):
    list(zip(crossing(client, "a"), crossing(client, "b"), strict=True))
    assert shape(view) == TWO_RUNS


async def test_two_async_ones_read_in_turns(client, view):
    a, b = crossing_async(client, "a"), crossing_async(client, "b")
    for _ in range(4):
        await anext(a, None)
        await anext(b, None)
    assert shape(view) == TWO_RUNS


def test_the_readers_calls_stay_in_the_readers_run(client, view):
    with client.run("reader"):
        steps = crossing(client, "a")
        next(steps)
        with client.tool_call("outer"):
            next(steps)
            client.tool_call("inner").end()
        list(steps)
        client.tool_call("last").end()
    assert shape(view) == [("a", ["a"] * 3, True), ("reader", ["outer", "inner", "last"], False)]


def test_a_turn_alone_and_an_exit_stack(client, view):
    def turn_alone():
        with client.turn("Plan"):
            yield
            client.tool_call("tester").end()

    def stacked():
        with ExitStack() as stack:
            stack.enter_context(client.run("stacked"))
            yield
            client.tool_call("stacked").end()

    list(zip(turn_alone(), stacked(), strict=True))
    assert shape(view) == [("stacked", ["stacked"], False), ("tester", ["tester"], False)]


async def test_a_task_that_it_starts_is_in_its_run(client, view):
    async def call(name):
        client.tool_call(name).end()

    async for _ in crossing_async(client, "a", lambda name: asyncio.create_task(call(name))):
        pass
    assert shape(view) == [("a", ["a"] * 6, False)]


async def test_tasks_of_two_read_in_turns_are_never_in_the_wrong_run(client, view, caplog):
    async def call(name):
        client.tool_call(name).end()

    a, b = (crossing_async(client, n, lambda name: asyncio.create_task(call(name))) for n in "ab")
    for _ in range(4):
        await anext(a, None)
        await anext(b, None)
    assert [set(names) for agent, names, _ in shape(view) if agent != "tester"] == [{"a"}, {"b"}]
    assert caplog.text.count("run.tool_call") == 1


async def test_a_context_manager_covers_its_caller(client, view):
    @contextmanager
    def traced(name):
        with client.run(name):
            yield

    @asynccontextmanager
    async def traced_async(name):
        async with client.run(name):
            yield

    with traced("a"):
        client.tool_call("a").end()
    async with traced_async("b"):
        client.tool_call("b").end()
    assert shape(view) == [("a", ["a"], False), ("b", ["b"], False)]


@pytest.fixture
def fixture_run(client):
    with client.run("a"):
        yield


def test_a_fixture_covers_its_test(client, view, fixture_run):
    client.tool_call("a").end()
    assert shape(view) == [("a", ["a"], False)]


def test_one_that_is_dropped_in_a_cycle_is_still_closed(client, view):
    def steps(holder):
        with client.run():
            yield

    holder = []
    holder.append(steps(holder))
    next(holder[0])
    del holder
    gc.collect()
    assert view.run()["status"] == "cancelled"
