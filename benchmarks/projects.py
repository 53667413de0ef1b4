"""What a project costs, and how much one that floods holds up another."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import latency, load
from benchmarks.sockets import Producer
from hub.testing import Hub

_MANY = 100
_IDLE_SECONDS = 5


@contextlib.contextmanager
def _settings(names: list[str]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hub.toml")
        path.write_text("".join(f"[projects.{name}]\n" for name in names))
        yield str(path)


async def _beside_a_flood(producers: int) -> None:
    lateness: list[float] = []
    with _settings(["calm", "loud"]) as config, Hub("--config", config) as hub:
        loud = [await Producer.open(f"{hub.ws_url}/p/loud", f"flood-{n}") for n in range(producers)]
        burst = 50 // producers
        floods = [load.flood(each, load.whole_run, latency.LOAD_SECONDS, burst) for each in loud]
        timing = latency.time_alerts(f"{hub.ws_url}/p/calm", lateness)
        await asyncio.gather(timing, *floods)
    what = f"Alert lateness, while another project floods on {producers} socket(s)"
    latency.report(what, lateness, "p99 100 ms")


async def _many() -> None:
    with Hub() as hub:
        await asyncio.sleep(1)
        alone_mb = load.resident_mb(hub.pid)
    with _settings([f"team-{n}" for n in range(1, _MANY)]) as config:
        began = time.perf_counter()
        with Hub("--config", config) as hub:
            first = time.perf_counter() - began
            hub.stop()
            began = time.perf_counter()
            hub.start()
            again = time.perf_counter() - began
            await asyncio.sleep(1)
            before = load.cpu_seconds(hub.pid)
            await asyncio.sleep(_IDLE_SECONDS)
            share = (load.cpu_seconds(hub.pid) - before) / _IDLE_SECONDS
            each_mb = (load.resident_mb(hub.pid) - alone_mb) / (_MANY - 1)
    load.report(f"Start with {_MANY} projects", f"{first:.1f} s new, {again:.1f} s again", "3 s")
    load.report("Memory of an idle project", f"{each_mb:.2f} MB", "2 MB")
    load.report(f"CPU of {_MANY} idle projects", f"{share:.1%} of a core")


async def projects() -> None:
    await _many()
    await _beside_a_flood(1)
    await _beside_a_flood(10)
