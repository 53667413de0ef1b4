"""How long it takes to erase many runs, and what ingest feels of that."""

import asyncio
import time

from benchmarks import load
from benchmarks.sockets import Producer
from hub.cli.remote import Remote
from hub.testing import Hub
from hub.wire.history import Deletion

_RUNS = 20_000
_CALLS_A_RUN = 5
_RUNS_A_SECOND = 100


def _run_of_a_customer(number: int) -> bytes:
    labels = b'"meta":{"labels":{"userId":"u%d"},' % (number % 2)
    return load.whole_run(number, _CALLS_A_RUN).replace(b'"meta":{', labels, 1)


async def _ack_delays(producer: Producer, until: asyncio.Future[object]) -> list[float]:
    delays = []
    while not until.done():
        began = time.perf_counter()
        producer.send(load.whole_run(_RUNS + producer.sent, _CALLS_A_RUN))
        await producer.settle()
        delays.append((time.perf_counter() - began) * 1000)
        await asyncio.sleep(1 / _RUNS_A_SECOND)
    return delays


def _report_delays(what: str, delays: list[float], target: str = "") -> None:
    median, p99 = load.percentile(delays, 0.5), load.percentile(delays, 0.99)
    load.report(
        what, f"median {median:.0f} ms, p99 {p99:.0f} ms, worst {max(delays):.0f} ms", target
    )


async def erasure() -> None:
    with Hub() as hub:
        remote = Remote(url=hub.url)
        producer = await Producer.open(hub.ws_url, "bench")
        await load.flood(producer, _run_of_a_customer, 900, 4, most=_RUNS)
        hub.get("/api/runs", limit=1)
        size = sum(path.stat().st_size for path in hub.data.iterdir())
        load.report(f"The data folder, with {_RUNS:,} runs", f"{size / 1e6:,.0f} MB")
        pause = asyncio.ensure_future(asyncio.sleep(5))
        _report_delays("Event to ack, with nothing to erase", await _ack_delays(producer, pause))
        for query in ({"label": "userId:u1"}, {"runId": "run-0"}):
            began = time.perf_counter()
            erasing = asyncio.ensure_future(
                asyncio.to_thread(remote.request, "DELETE", "/api/runs", Deletion, **query)
            )
            delays = await _ack_delays(producer, erasing)
            count = erasing.result().deleted
            load.report(f"Erasing {count:,} of them", f"{time.perf_counter() - began:.1f} s")
            _report_delays("Event to ack meanwhile", delays, "worst under 1 s")
