"""How long it takes to try a rule on a million calls, and what live alerts feel of that."""

import asyncio
import time
from typing import Any

from benchmarks import load
from benchmarks.sockets import Producer
from hub.cli.remote import Remote
from hub.testing import Hub
from hub.wire.rules import ReplayResult, RuleToTry

_CALLS_A_RUN = 25
_RUNS = 40_000
_SLOW_AFTER_MS = 20
# Each with the alerts that it must find.
_RULES: list[tuple[dict[str, Any], int]] = [
    ({"kind": "tool_slow", "tool": "tool_3", "after": "1h"}, 0),
    ({"kind": "budget_exceeded", "tool-calls": _CALLS_A_RUN - 1}, _RUNS),
    ({"kind": "error_rate", "rate": 0.1}, 0),
    ({"kind": "tool_loop", "repeats": 2}, 0),
]


async def _alert_lateness(hub: Hub, producer: Producer, until: asyncio.Future[Any]) -> str:
    """Hang one call after another, and say how long after its threshold each alert fired."""
    since, slow = int(time.time() * 1000), b',"slowAfterMs":%d' % _SLOW_AFTER_MS
    while not until.done():
        run = b"probe-%d" % producer.sent
        producer.send(load.tool_start(run, 0, slow))
        await asyncio.sleep(0.2)
        producer.send(load.event(b"run_end", run))
    await producer.settle()
    alerts = hub.get("/api/alerts", kind="tool_slow", since=since, limit=500)["alerts"]
    late = [alert["evidence"]["elapsedMs"] - _SLOW_AFTER_MS for alert in alerts]
    return f"median {load.percentile(late, 0.5)} ms, worst {max(late)} ms, of {len(late)}"


async def rules() -> None:
    with Hub() as hub:
        remote = Remote(url=hub.url)
        producer = await Producer.open(hub.ws_url, "bench")
        await load.flood(producer, load.whole_run, 900, 4, most=_RUNS)
        hub.get("/api/runs", limit=1)
        pause = asyncio.ensure_future(asyncio.sleep(10))
        load.report("An alert's lateness, at rest", await _alert_lateness(hub, producer, pause))
        for rule, at_least in _RULES:
            began = time.perf_counter()
            request = "POST", "/api/rules/try", ReplayResult, RuleToTry(rule)
            trying = asyncio.ensure_future(asyncio.to_thread(remote.request, *request))
            lateness = await _alert_lateness(hub, producer, trying)
            result, took = trying.result(), time.perf_counter() - began
            if result.runs_in_period < _RUNS or result.fired < at_least:
                raise RuntimeError(f"{rule} was not tried on all of history: {result}")
            what = f"Trying {rule['kind']} on {_RUNS * _CALLS_A_RUN:,} calls"
            load.report(what, f"{took:.1f} s", "30 s")
            load.report("An alert's lateness meanwhile", lateness, "25 ms")
