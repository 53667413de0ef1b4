"""What coding agents and tracing libraries send: large values, and spans in bulk."""

import asyncio
import http.client
import itertools
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from benchmarks import load, sockets
from benchmarks.sockets import Producer
from hub.testing import Hub

_RESULT_CHARS = 50_000
_SPANS_A_REQUEST = 200
_SPANS_A_TRACE = 10


def _source_code(chars: int) -> list[bytes]:
    """The standard library's top-level modules, in pieces, each as a JSON string."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = "".join(path.read_text(errors="replace") for path in files)
    return [msgspec.json.encode(text[at : at + chars]) for at in range(0, len(text) - chars, chars)]


async def _megabytes_a_second(*flags: str) -> float:
    results = _source_code(_RESULT_CHARS)

    def call(n: int) -> bytes:
        run, end = b"run-%d" % (n // 25), b'"toolCallId":"call-%d","result":%b'
        ending = [load.event(b"run_end", run)] if n % 25 == 24 else []
        result = load.event(b"tool_end", run, end % (n, results[n % len(results)]))
        return b",".join([load.tool_start(run, n), result, *ending])

    with Hub(*flags) as hub:
        producer = await Producer.open(hub.ws_url, "bench")
        began = time.perf_counter()
        await load.flood(producer, call, 8, 4)
        if hub.get("/api/stats/tools")["totalExecutions"] != producer.sent:
            raise RuntimeError("the calls were acknowledged, but are not all in history")
        return producer.sent * _RESULT_CHARS / 1e6 / (time.perf_counter() - began)


async def results() -> None:
    masked, plain = await _megabytes_a_second(), await _megabytes_a_second("--no-redact")
    load.figure("Tool results of source code, 50 KB each", masked, "MB/s", "15 MB/s")
    load.report("What masking adds to their cost", f"{plain / masked - 1:+.0%}", "+50%")


def _export(number: int) -> bytes:
    """Traces of an agent, each with model calls and tool calls in turn."""
    data = TracesData()
    spans = data.resource_spans.add().scope_spans.add().spans
    for n in range(number * _SPANS_A_REQUEST, (number + 1) * _SPANS_A_REQUEST):
        trace, place = divmod(n, _SPANS_A_TRACE)
        span = spans.add(trace_id=(trace + 1).to_bytes(16), span_id=(place + 1).to_bytes(8))
        span.start_time_unix_nano = time.time_ns()
        span.end_time_unix_nano = span.start_time_unix_nano + (10**6 if place else 10**9)
        if not place:
            facts = {"operation.name": "invoke_agent", "agent.name": "bench"}
        elif place % 2:
            facts = {"operation.name": "chat", "request.model": "gpt-4o"}
            span.attributes.add(key="gen_ai.usage.input_tokens").value.int_value = 900
        else:
            facts = {"operation.name": "execute_tool", "tool.name": f"tool_{place}"}
            facts["tool.call.result"] = f"found record {n}"
        span.parent_span_id = (1).to_bytes(8) if place else b""
        for key, value in facts.items():
            span.attributes.add(key=f"gen_ai.{key}").value.string_value = value
    return data.SerializeToString()


def _connect(hub: Hub) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(hub.url.removeprefix("http://"), timeout=60)


async def otlp() -> None:
    first, *bodies = map(_export, range(151))
    with Hub() as hub, ThreadPoolExecutor(4) as exporters:

        def post(body: bytes) -> None:
            connection = _connect(hub)
            connection.request(
                "POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"}
            )
            if reply := connection.getresponse().read():
                raise RuntimeError(f"the hub refused spans: {reply!r}")
            connection.close()

        post(first)
        began = time.perf_counter()
        list(exporters.map(post, bodies))
        stored = hub.get("/api/stats/tools")["totalExecutions"]
        rate = len(bodies) * _SPANS_A_REQUEST / (time.perf_counter() - began)
    if stored != (len(bodies) + 1) * _SPANS_A_REQUEST * 4 // _SPANS_A_TRACE:
        raise RuntimeError("the spans were acknowledged, but are not all in history")
    load.figure("OTLP spans stored, 200 a request", rate, "a second")


def _longest_answer_ms(hub: Hub, until: threading.Event) -> float:
    """The slowest of back-to-back health checks, which no pause of the event loop can escape."""
    connection, longest = _connect(hub), 0.0
    while not until.wait(0.002):
        began = time.perf_counter()
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        longest = max(longest, time.perf_counter() - began)
    connection.close()
    return longest * 1000


async def state() -> None:
    """10,000 runs with 30 KB of arguments each, then ten stalled viewers and steady tokens."""
    with Hub() as hub:
        producer = await Producer.open(hub.ws_url, "bench")
        start = b'"toolCallId":"c","toolName":"write","slowAfterMs":3600000,"args":{"text":%b}'
        for n, text in zip(range(10_000), itertools.cycle(_source_code(30_000))):
            run = b"run-%d" % n
            producer.send(load.begin(run) + b"," + load.event(b"tool_start", run, start % text))
            await producer.settle(50)
        await producer.settle()
        done, peak = threading.Event(), 0.0
        pause = asyncio.create_task(asyncio.to_thread(_longest_answer_ms, hub, done))
        # Long enough to include a checkpoint.
        for step in range(700):
            if step % 50 == 0 and step < 500:
                await sockets.connect(f"{hub.ws_url}/ws/live", len, stall=True)
            producer.send(b",".join(load.token(b"run-%d" % (step * 10 + n)) for n in range(10)))
            await asyncio.sleep(0.1)
            peak = max(peak, load.resident_mb(hub.pid))
        done.set()
        load.report("Longest pause at 10,000 large runs", f"{await pause:.0f} ms", "50 ms")
        load.report("Memory there, with ten stalled viewers", f"{peak:.0f} MB", "800 MB")


async def departure() -> None:
    """The source of 10,000 runs drops its socket, and stays away until they are all lost."""
    with Hub("--lost-after", "2s") as hub:
        producer = await Producer.open(hub.ws_url, "bench")
        for n in range(10_000):
            run = b"run-%d" % n
            start = load.tool_start(run, n, b',"slowAfterMs":3600000')
            producer.send(load.begin(run) + b"," + start)
            await producer.settle(50)
        await producer.settle()
        await sockets.connect(f"{hub.ws_url}/ws/live", len)
        await asyncio.sleep(1.5)
        done = threading.Event()
        pause = asyncio.create_task(asyncio.to_thread(_longest_answer_ms, hub, done))
        producer.socket.transport.abort()
        await asyncio.sleep(5)
        while hub.get("/api/runs", status="running", limit=1)["runs"]:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        done.set()
        load.figure("Longest pause as the source of 10,000 runs leaves", await pause, "ms")
