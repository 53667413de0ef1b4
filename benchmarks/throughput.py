"""Events a second from one producer that floods, beside the baseline."""

import contextlib
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks import load
from benchmarks.sockets import Producer
from hub.testing import Hub

_RUNS = [b"run-%d" % n for n in range(100)]
_SECONDS = 2
_ROUNDS = 5


@contextlib.contextmanager
def _baseline() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as port:
        command = [sys.executable, "-m", "benchmarks.baseline", str(port.fileno()), folder]
        with subprocess.Popen(command, pass_fds=[port.fileno()]) as server:
            try:
                yield f"ws://127.0.0.1:{port.getsockname()[1]}"
            finally:
                server.kill()


async def _tokens_a_second(url: str, a_frame: int) -> float:
    producer = await Producer.open(url, "bench")
    producer.send(b",".join(map(load.begin, _RUNS)))
    tokens = [load.token(run) for run in _RUNS]
    batches = tokens if a_frame == 1 else [b",".join(tokens)]
    burst = max(10, 500 // a_frame)
    await load.flood(producer, lambda n: batches[n % len(batches)], 0.5, burst)
    return a_frame * await load.flood(
        producer, lambda n: batches[n % len(batches)], _SECONDS, burst
    )


async def tokens() -> None:
    for a_frame in (100, 1):
        hub_rates, base_rates = [], []
        for _ in range(_ROUNDS):
            with _baseline() as url:
                base_rates.append(await _tokens_a_second(url, a_frame))
            with Hub() as hub:
                hub_rates.append(await _tokens_a_second(hub.ws_url, a_frame))
        own, base = statistics.median(hub_rates), statistics.median(base_rates)
        load.figure(f"Tokens acknowledged, {a_frame} a frame", own, "a second")
        load.figure(f"Tokens, {a_frame} a frame, against the baseline", own / base, "times", "0.7")


async def tool_calls() -> None:
    with Hub() as hub:
        producer = await Producer.open(hub.ws_url, "bench")
        await load.flood(producer, load.whole_run, 1.5, 4)
        hub.wait_for(lambda: hub.get("/api/runs", q=f"record {producer.sent * 25 - 1}")["runs"])
        first, began = producer.sent, time.perf_counter()
        await load.flood(producer, load.whole_run, 6, 4)
        calls, last = 25 * (producer.sent - first), producer.sent * 25 - 1
        if hub.get("/api/stats/tools")["totalExecutions"] != last + 1:
            raise RuntimeError("the calls were acknowledged, but are not all in history")
        stored_after = time.perf_counter() - began
        # Under a flood, the search index falls behind.
        hub.wait_for(lambda: hub.get("/api/runs", q=f"record {last}")["runs"], 120)
        searchable_after = time.perf_counter() - began
    load.figure("Finished tool calls stored", calls / stored_after, "a second")
    load.figure("Finished tool calls stored and searchable", calls / searchable_after, "a second")
