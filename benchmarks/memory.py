"""The hub's resident memory."""

import asyncio
import time

from benchmarks import load, sockets
from benchmarks.sockets import Producer
from hub.testing import Hub

_SOAK_MINUTES = 15
_RUNS_A_SOURCE = 20


async def memory() -> None:
    with Hub() as hub:
        await asyncio.sleep(3)
        hub.get("/api/runs")
        load.report("Memory, idle", f"{load.resident_mb(hub.pid):.0f} MB", "80 MB")
        await sockets.connect(f"{hub.ws_url}/ws/live", len)
        producer = await Producer.open(hub.ws_url, "bench")
        for n in range(10_000):
            run = b"run-%d" % n
            tokens = [load.token(run)] * 100
            producer.send(b",".join([load.begin(run), *tokens, load.tool_start(run, n)]))
            await producer.settle(50)
        await producer.settle()
        if len(hub.get("/api/live")["runs"]) != 10_000:
            raise RuntimeError("the runs are not all live")
        load.report("Memory, 10,000 live runs", f"{load.resident_mb(hub.pid):.0f} MB", "300 MB")


async def soak() -> None:
    """200 runs a second, each with a new session and new tool names, from ever new sources."""
    with Hub("--max-size", "200MB") as hub:
        await sockets.connect(f"{hub.ws_url}/ws/live", len)
        began, readings = time.perf_counter(), []
        for step in range(_SOAK_MINUTES * 600):
            await asyncio.sleep(began + step / 10 - time.perf_counter())
            producer = await Producer.open(hub.ws_url, f"source-{step}")
            numbers = range(step * _RUNS_A_SOURCE, (step + 1) * _RUNS_A_SOURCE)
            producer.send(*(load.whole_run(n, calls=2, tools=10**9) for n in numbers))
            await producer.settle()
            producer.socket.close()
            if step % 600 == 599:
                readings.append(f"{load.resident_mb(hub.pid):.0f}")
        size = sum(path.stat().st_size for path in hub.data.iterdir())
    load.report("Memory over the soak, MB at each minute", " ".join(readings), "flat")
    load.report("The data folder after it, under --max-size 200MB", f"{size / 1e6:.0f} MB")
