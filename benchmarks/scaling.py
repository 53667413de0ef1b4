"""What an event costs the hub's process when something grows tenfold, and history at size."""

import statistics
import time
from collections.abc import Callable

from benchmarks import load
from benchmarks.sockets import Producer
from hub.testing import Hub

_CALLS_A_RUN = 25


async def _microseconds(
    hub: Hub, producer: Producer, batch: Callable[[int], bytes], batches: int, events: int
) -> float:
    """CPU time for an event, over all of the hub's threads, with history written."""
    hub.get("/api/runs", limit=1)
    first, before = producer.sent, load.cpu_seconds(hub.pid)
    await load.flood(producer, batch, 600, 4, most=batches)
    hub.get("/api/runs", limit=1)
    return (load.cpu_seconds(hub.pid) - before) * 1e6 / ((producer.sent - first) * events)


def _report(what: str, small: float, large: float) -> None:
    figure = f"{small:.1f} to {large:.1f} µs an event, {large / small - 1:+.0%}"
    load.report(what, figure, "under +50%")


async def _with_live_runs(count: int) -> float:
    with Hub() as hub:
        producer = await Producer.open(hub.ws_url, "bench")
        runs = [b"run-%d" % n for n in range(count)]
        producer.send(*map(load.begin, runs))
        await producer.settle()
        tokens = [b",".join([load.token(run)] * 20) for run in runs]

        def batch(n: int) -> bytes:
            some = [(n * 5 + i) % count for i in range(5)]
            return b",".join(tokens[i] + b"," + load.tool_call(runs[i], n) for i in some)

        await load.flood(producer, batch, 2, 4)
        return await _microseconds(hub, producer, batch, 6000, 110)


async def _with_answers_of(length: int) -> float:
    with Hub() as hub:
        producer = await Producer.open(hub.ws_url, "bench")
        tokens, start = b",".join([load.token(b"run")] * 100), load.event(b"llm_start", b"run")

        def batch(n: int) -> bytes:
            return start + b"," + tokens if n % (length // 100) == 0 else tokens

        await load.flood(producer, batch, 2, 4)
        return await _microseconds(hub, producer, batch, 10_000, 100)


async def growth() -> None:
    _report("1,000 to 10,000 live runs", await _with_live_runs(1000), await _with_live_runs(10_000))
    small, large = await _with_answers_of(20_000), await _with_answers_of(200_000)
    _report("20,000 to 200,000 tokens in one answer", small, large)


async def _milliseconds_to_read_a_call(calls: int) -> float:
    with Hub() as hub:
        producer = await Producer.open(hub.ws_url, "bench")
        producer.send(*(load.tool_call(b"run", n) for n in range(calls)))
        await producer.settle()
        (run,) = hub.get("/api/runs")["runs"]
        times = []
        for n in range(calls - 100, calls):
            began = time.perf_counter()
            hub.get(f"/api/runs/{run['id']}/calls/{n + 1}")
            times.append((time.perf_counter() - began) * 1000)
        return statistics.median(times)


def _turn(run: bytes, turn: int, first: int) -> bytes:
    """A model call that adds two messages to the input before it. The first is sent whole."""
    kept = 0 if turn == first else 2 * turn - 2
    said = (b'{"role":"user","content":"%b says %d"}' % (run, n) for n in range(kept, 2 * turn))
    ref = b'"id":"%b-%d"' % (run, turn)
    if kept:
        ref += b',"base":"%b-%d","ranges":[[0,0,%d]]' % (run, turn - 1, kept)
    start = b'"input":{"messages":[%b]},"inputRef":{%b}' % (b",".join(said), ref)
    return load.event(b"llm_start", run, start) + b"," + load.event(b"llm_end", run)


async def _milliseconds_to_store_a_turn(first: int) -> float:
    """CPU time, over the 100 turns that follow this one in each of five conversations."""
    runs, last = [b"talk-%d" % n for n in range(5)], first + 100
    with Hub() as hub:
        producer = await Producer.open(hub.ws_url, "bench")
        producer.send(*(_turn(run, first, first) for run in runs))
        await producer.settle()
        newest = hub.get("/api/runs")["runs"][0]["id"]
        before = load.cpu_seconds(hub.pid)
        for turn in range(first + 1, last + 1):
            producer.send(*(_turn(run, turn, first) for run in runs))
            await producer.settle()
        hub.get("/api/runs", limit=1)
        took = load.cpu_seconds(hub.pid) - before
        kept = hub.get(f"/api/runs/{newest}/calls/101")
        if not kept["inputComplete"] or len(kept["input"]["messages"]) != 2 * last:
            raise RuntimeError("the last input is not whole")
        return took * 1000 / (100 * len(runs))


async def long_runs() -> None:
    for what, measure, few, many in (
        ("Reading a call in a run of {:,}", _milliseconds_to_read_a_call, 100, 20_000),
        ("Storing a turn that follows turn {:,}", _milliseconds_to_store_a_turn, 1, 2000),
    ):
        small, large = await measure(few), await measure(many)
        load.figure(what.format(few), small, "ms")
        load.figure(what.format(many), large, "ms")
        load.figure(what.format(many) + ", against the small case", large / small, "times", "1.5")


async def history() -> None:
    with Hub() as hub:
        producer = await Producer.open(hub.ws_url, "bench")
        costs = []
        for calls in (100_000, 1_000_000):
            missing = calls // _CALLS_A_RUN - producer.sent
            await load.flood(producer, load.whole_run, 900, 4, most=missing)
            costs.append(await _microseconds(hub, producer, load.whole_run, 2000, 55))
        _report("100,000 to 1,000,000 stored calls", *costs)
        # The index falls behind under a flood. Its own speed is measured in `search.py`.
        hub.wait_for(lambda: not hub.get("/api/runs", q="tide").get("indexBehind"), 600)
        middle = hub.get("/api/runs", runId="run-20000")["runs"][0]
        for name, path, query in [
            ("list", "/api/runs", {}),
            (
                "list by agent and time",
                "/api/runs",
                {"agent": "agent-3", "until": middle["endedAtMs"]},
            ),
            ("detail", f"/api/runs/{middle['id']}", {}),
            ("tool statistics", "/api/stats/tools", {}),
            ("executions", "/api/tool-executions", {}),
            ("histogram", "/api/runs/histogram", {}),
        ]:
            times = []
            for _ in range(5):
                began = time.perf_counter()
                hub.get(path, **query)
                times.append((time.perf_counter() - began) * 1000)
            figure = f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms"
            load.report(f"With a million calls: {name}", figure, "100 ms")
        size = sum(path.stat().st_size for path in hub.data.iterdir())
        load.report("With a million calls: the data folder", f"{size / 1e6:,.0f} MB")
        for name, stop in (("kill -9", hub.kill), ("a clean stop", hub.stop)):
            stop()
            began = time.perf_counter()
            hub.start()
            hub.get("/healthz")
            figure = f"{time.perf_counter() - began:.2f} s"
            load.report(f"With a million calls: start after {name}", figure, "2 s")
