"""The events that the benchmarks send, and how they read a hub's process."""

import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.sockets import Producer
from hub.testing import Hub

# The variable that names a file to which each figure is added, for `compare.py`.
FIGURES_FILE = "BENCHMARK_FIGURES"
_QUERY_ROUNDS = 7
_WORDS = [b"harbour", b"tide", b"ledger", b"orchard", b"invoice", b"compass", b"lantern"]


def event(kind: bytes, run: bytes, payload: bytes = b"") -> bytes:
    return b'{"type":"%b","payload":{%b},"meta":{"runId":"%b","wallClockMs":%d}}' % (
        kind,
        payload,
        run,
        time.time() * 1000,
    )


def begin(run: bytes, agent: bytes = b"bench") -> bytes:
    """A run in its own session, with a turn and a model call open."""
    meta = b'"runId":"%b","agent":"%b","sessionId":"s-%b"' % (run, agent, run)
    prompt = b'{"userPrompt":"Plan the week for %b"}' % run
    turn = b'{"type":"turn_start","payload":%b,"meta":{%b}}' % (prompt, meta)
    return turn + b"," + event(b"llm_start", run, b'"model":"gpt-4o"')


def token(run: bytes, content: bytes = b"word ") -> bytes:
    return event(b"token", run, b'"content":"%b"' % content)


def tool_start(run: bytes, n: int, more: bytes = b"", tools: int = 20) -> bytes:
    fields = b'"toolCallId":"call-%d","toolName":"tool_%d","args":{"query":"%b %d","limit":10}%b'
    return event(b"tool_start", run, fields % (n, n % tools, _WORDS[n % 7], n, more))


def tool_call(run: bytes, n: int, tools: int = 20) -> bytes:
    end = b'"toolCallId":"call-%d","result":"found the %b in record %d","durationMs":%d' % (
        n,
        _WORDS[n % 5],
        n,
        n * 7919 % 2000,
    )
    return tool_start(run, n, tools=tools) + b"," + event(b"tool_end", run, end)


def whole_run(number: int, calls: int = 25, tools: int = 20) -> bytes:
    run = b"run-%d" % number
    work = [tool_call(run, number * calls + n, tools) for n in range(calls)]
    answer = event(b"llm_end", run, b'"content":"The week is planned."')
    ending = [event(b"turn_end", run), event(b"run_end", run)]
    return b",".join([begin(run, b"agent-%d" % (number % 10)), answer, *work, *ending])


async def flood(
    producer: Producer, batch: Callable[[int], bytes], seconds: float, burst: int, most: int = 2**62
) -> float:
    """Send as fast as the hub acknowledges, and return the batches a second."""
    first, began = producer.sent, time.perf_counter()
    while time.perf_counter() - began < seconds and producer.sent - first < most:
        producer.send(*map(batch, range(producer.sent, producer.sent + burst)))
        await producer.settle(8 * burst)
    await producer.settle()
    return (producer.sent - first) / (time.perf_counter() - began)


def cpu_seconds(pid: int) -> float:
    # Linux's id for the clock of a process, as in `clock_getcpuclockid`. /proc counts only ticks.
    return time.clock_gettime(~pid << 3 | 2)


def resident_mb(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def report(what: str, figure: str, target: str = "") -> None:
    print(f"{what:<62} {figure}" + (f"   (target: {target})" if target else ""), flush=True)


def time_query(hub: Hub, what: str, path: str, **query: object) -> dict[str, Any]:
    """Report how long a query takes, and return its answer for the caller to check."""
    times, cpu = [], cpu_seconds(hub.pid)
    for _ in range(_QUERY_ROUNDS):
        began = time.perf_counter()
        answer = hub.get(path, **query)
        times.append(1000 * (time.perf_counter() - began))
    cpu = 1000 * (cpu_seconds(hub.pid) - cpu) / _QUERY_ROUNDS
    took = f"{statistics.median(times):.0f} ms, worst {max(times):.0f} ms, CPU {cpu:.0f} ms"
    report(what, took, "300 ms")
    return answer


def figure(what: str, value: float, unit: str, target: str = "") -> None:
    """Report a number that `--against` can compare."""
    report(what, amount(value, unit), target)
    if FIGURES_FILE in os.environ:
        with Path(os.environ[FIGURES_FILE]).open("a") as file:
            print(json.dumps([what, unit, value]), file=file)


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
