"""Work that is handed to another thread stays in its run, and nothing else changes."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from multiprocessing.pool import ThreadPool

import pytest

from hub.client import Client
from tests.client.support import PATIENT, tools


def use(client, name):
    with client.tool_call(name):
        pass


def used(view):
    return [(run["agent"], sorted(name for name, _ in tools(run))) for run in view.runs()]


def finish(thread):
    thread.start()
    thread.join()


def test_a_pools_calls_count_in_the_run(client, view):
    def summarise(page):
        with client.model_call("summariser") as call:
            call.cost_usd = 0.25

    with client.run("digest"), ThreadPoolExecutor(2) as pool:
        list(pool.map(summarise, range(4)))
    assert view.run()["totalCostUsd"] == 1.0


def test_each_way_to_start_a_thread_stays_in_the_run(client, view):
    class Worker(threading.Thread):
        def run(self):
            use(client, "subclass")
            finish(threading.Thread(target=use, args=[client, "nested"]))

    async def on_a_loop():
        await asyncio.get_running_loop().run_in_executor(None, use, client, "executor")

    with client.run("planner"):
        finish(Worker())
        finish(threading.Timer(0, use, [client, "timer"]))
        asyncio.run(on_a_loop())
    assert used(view) == [("planner", ["executor", "nested", "subclass", "timer"])]


def test_a_shared_pool_never_mixes_runs(client, view):
    with ThreadPoolExecutor(1) as pool, client.run("first"):
        pool.submit(use, client, "a").result()
        with client.run("second", parent=None):
            pool.submit(use, client, "b").result()
        pool.submit(use, client, "c").result()
    assert used(view) == [("first", ["a", "c"]), ("second", ["b"])]


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ThreadPool])
def test_a_pools_thread_does_not_belong_to_the_run_that_started_it(client, view, kind):
    run = client.run("first")
    run.attach()
    with kind(1) as pool:
        list(pool.map(str, [1]))
        run.detach()
        list(pool.map(lambda name: use(client, name), ["outside"]))
    run.end()
    assert used(view) == [("first", []), ("tester", ["outside"])]


def test_a_thread_outlives_its_call_and_then_its_run(client, view):
    step = threading.Barrier(2, timeout=PATIENT)

    def work():
        for name in ("after the call", "after the run"):
            step.wait()
            use(client, name)
            step.wait()

    thread = threading.Thread(target=work)
    with client.run("planner"):
        with client.tool_call("spawn"):
            thread.start()
        step.wait()
        step.wait()
    step.wait()
    step.wait()
    thread.join()
    assert used(view) == [("planner", ["after the call", "spawn"]), ("tester", ["after the run"])]


def test_generators_that_are_read_in_turns_hand_over_their_own_runs(client, view):
    def agent(name, pool):
        with client.run(name, parent=None):
            yield
            pool.submit(use, client, name).result()

    with ThreadPoolExecutor(1) as pool:
        list(zip(agent("a", pool), agent("b", pool), strict=True))
    assert used(view) == [("a", ["a"]), ("b", ["b"])]


def test_the_programs_own_context_arguments_and_errors_are_untouched(client):
    mine, seen = ContextVar("mine", default="unset"), []
    thread = threading.Thread(target=lambda: seen.append(mine.get()))
    pool = ThreadPoolExecutor(1, initializer=mine.set, initargs=["the worker's"])
    with client.run(), pool:
        mine.set("the caller's")
        finish(thread)
        assert pool.submit(mine.get).result() == "the worker's"
        pool.submit(mine.set, "a task's").result()
        assert pool.submit(mine.get).result() == "a task's"
        assert pool.submit(dict, work=1, pool=2, fn=3).result() == {"work": 1, "pool": 2, "fn": 3}
        assert isinstance(pool.submit(int, "x").exception(), ValueError)
        with pytest.raises(RuntimeError, match="only be started once"):
            thread.start()
    assert seen == ["unset"]
    assert "run" not in vars(thread)


def test_a_client_that_starts_inside_a_run_does_not_keep_that_run_alive(client, shared_hub):
    with client.run() as run:
        other = Client(shared_hub.url, token="", control=True)
    reference = weakref.ref(run)
    del run
    gc.collect()
    with other:
        assert reference() is None
