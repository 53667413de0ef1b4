"""How long an event takes to reach a viewer and a command its agent, and how late an alert is."""

import asyncio
import re
import time
from collections.abc import Callable
from typing import Any

import httpx2
import msgspec

from benchmarks import load, sockets
from benchmarks.sockets import Producer
from hub.testing import Hub

_SECONDS = 15
_WARM_UP = 3
LOAD_SECONDS = _SECONDS + _WARM_UP
_STAMP = re.compile(rb"@(\d+);")


def _measuring(delays: list[float]) -> Callable[[bytes], None]:
    def hear(message: bytes) -> None:
        if message.startswith(b'{"type":"delta"'):
            now = time.perf_counter() * 1000
            delays.extend(now - int(stamp) / 1000 for stamp in _STAMP.findall(message))

    return hear


async def _stream(hub: Hub, source: int, runs: int, seconds: float) -> None:
    """Runs that each stream 50 tokens a second. One token of each batch carries the time."""
    producer = await Producer.open(hub.ws_url, f"stream-{source}")
    names = [b"run-%d-%d" % (source, n) for n in range(runs)]
    producer.send(b",".join(map(load.begin, names)))
    others = [load.token(name) for name in names[1:]]
    began = time.perf_counter() + source * 0.002
    for step in range(int(seconds * 50)):
        await asyncio.sleep(began + step / 50 - time.perf_counter())
        stamp = load.token(names[0], b"@%d;" % (time.perf_counter() * 1e6))
        producer.send(b",".join([*others, stamp]))
    await producer.settle()


async def _measure(hub: Hub, sources: int, runs: int, *series: list[float]) -> None:
    streams = asyncio.gather(*(_stream(hub, n, runs, LOAD_SECONDS) for n in range(sources)))
    await asyncio.sleep(_WARM_UP)
    for values in series:
        values.clear()
    await streams


def report(what: str, values: list[float], target: str = "") -> None:
    load.figure(f"{what}: p50", load.percentile(values, 0.5), "ms")
    load.figure(f"{what}: p99", load.percentile(values, 0.99), "ms", target)


async def time_alerts(ws_url: str, lateness: list[float]) -> None:
    """Start a hanging call every 20 ms. Lateness runs from its sending plus its threshold."""
    due: dict[str, float] = {}

    def hear(message: bytes) -> None:
        alert = msgspec.json.decode(message).get("alert")
        if alert and alert["toolCallId"] in due:
            lateness.append((time.perf_counter() - due.pop(alert["toolCallId"])) * 1000)

    await sockets.connect(f"{ws_url}/ws/alerts", hear)
    producer = await Producer.open(ws_url, "hanging")
    for n in range(int((LOAD_SECONDS - 1) * 45)):
        due[f"call-{n}"] = time.perf_counter() + 0.5
        producer.send(load.tool_start(b"hanging", n, b',"slowAfterMs":500'))
        await asyncio.sleep(0.02)


async def _time_commands(hub: Hub, delays: list[float]) -> None:
    """Answer a wait every 20 ms. A delay runs from the request to the agent's socket."""
    count, agent = int((LOAD_SECONDS - 1) * 45), await Producer.open(hub.ws_url, "asking")
    agent.send(load.event(b"run_start", b"asking", b'"controls":["answer"]'))
    sent_at: dict[str, float] = {}

    def obey(command: dict[str, Any]) -> None:
        delays.append((time.perf_counter() - sent_at.pop(command["waitId"])) * 1000)
        result = b'"commandId":"%b","status":"applied"' % command["id"].encode()
        ending = b'"waitId":"%b"' % command["waitId"].encode()
        agent.send(
            load.event(b"command_result", b"asking", result),
            load.event(b"wait_end", b"asking", ending),
        )

    async def approve(client: httpx2.AsyncClient, n: int) -> None:
        agent.send(load.event(b"wait_start", b"asking", b'"waitId":"w%d","ask":"approval"' % n))
        opened = agent.sent
        while agent.acked < opened:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        sent_at[f"w{n}"] = time.perf_counter()
        body = {"action": "approve", "waitId": f"w{n}"}
        (await client.post(f"/api/runs/{run['id']}/commands", json=body)).raise_for_status()

    agent.on_command = obey
    await agent.settle()
    (run,) = hub.get("/api/live", source="asking")["runs"]
    async with (
        httpx2.AsyncClient(base_url=hub.url, trust_env=False, timeout=60) as client,
        asyncio.TaskGroup() as requests,
    ):
        # None waits for the one before, or a stall would hold back the samples that show it.
        for n in range(count):
            requests.create_task(approve(client, n))
            await asyncio.sleep(0.02)
    await agent.settle()
    if sent_at:
        raise RuntimeError(f"{len(sent_at)} commands never reached the agent")


async def _watch(hub: Hub, count: int, delays: list[float]) -> list[sockets.Socket]:
    return [
        await sockets.connect(f"{hub.ws_url}/ws/live", _measuring(delays)) for _ in range(count)
    ]


async def _arm_timers(hub: Hub) -> None:
    armed = await Producer.open(hub.ws_url, "armed")
    for n in range(100):
        run = b"armed-%d" % n
        armed.send(b",".join([load.begin(run), *(load.tool_start(run, i) for i in range(100))]))
    await armed.settle()


async def many_runs() -> None:
    delays: list[float] = []
    lateness: list[float] = []
    with Hub() as hub:
        await _arm_timers(hub)
        await _watch(hub, 10, delays)
        await asyncio.gather(
            _measure(hub, 10, 100, delays, lateness), time_alerts(hub.ws_url, lateness)
        )
    report("Event to viewer: 1,000 runs at 50 tokens/s, 10 viewers", delays, "p99 25 ms")
    report("Alert lateness under that load, 10,000 timers armed", lateness, "p99 25 ms")


async def commands() -> None:
    delays: list[float] = []
    with Hub() as hub:
        await _arm_timers(hub)
        await _watch(hub, 10, [])
        await asyncio.gather(_measure(hub, 10, 100, delays), _time_commands(hub, delays))
    report("Command to agent: 1,000 runs at 50 tokens/s, 10 viewers", delays, "p99 50 ms")


async def many_viewers() -> None:
    delays: list[float] = []
    with Hub() as hub:
        url = f"{hub.ws_url}/ws/live"
        viewers = []
        for n in range(1000):
            # One in ten stalls. The rest read every frame, and 100 of those time them.
            hear = _measuring(delays) if n % 10 == 1 else len
            viewers.append(await sockets.connect(url, hear, stall=n % 10 == 0))
        await _measure(hub, 2, 10, delays)
        for viewer in viewers:
            viewer.transport.abort()
    report("Event to viewer: 20 runs, 1,000 viewers, 100 stalled", delays, "p99 100 ms")


async def beside_a_flood() -> None:
    delays: list[float] = []
    lateness: list[float] = []
    with Hub() as hub:
        await sockets.connect(f"{hub.ws_url}/ws/live?source=stream-0", _measuring(delays))
        flooder = await Producer.open(hub.ws_url, "flood")
        await asyncio.gather(
            _measure(hub, 1, 20, delays, lateness),
            time_alerts(hub.ws_url, lateness),
            load.flood(flooder, load.whole_run, LOAD_SECONDS, 50),
        )
    report("Event to viewer, while another producer floods tool calls", delays)
    report("Alert lateness, under the same flood", lateness)
