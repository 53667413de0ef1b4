"""How the Live view holds up under a streaming fleet, or under a storm of alerts.

python -m benchmarks.page [--seconds 600] [--runs 1000] [--alerts 100]
"""

import argparse
import gzip
import itertools
import shutil
import statistics
import threading
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from playwright.sync_api import Page, Request
from websockets.sync.client import connect

from hub.testing import Hub
from tests.browser.chromium import launch, retained

Event = dict[str, Any]

BATCHES_A_SECOND = 50
TOKENS_A_SECOND = 10
WARM_UP_SECONDS = 15
HEAP_SAMPLES = 10

# The probe's tokens are the times at which they were sent. The page changes its text inside an
# animation frame, so a message posted then is handled once that frame has been painted.
WATCH = """() => {
  const seen = (window.seen = { delays: [], longTasks: [], paused: false });
  new PerformanceObserver((list) => {
    if (!seen.paused) seen.longTasks.push(...list.getEntries().map((task) => task.duration));
  }).observe({ type: "longtask" });
  const painted = new MessageChannel();
  painted.port1.onmessage = ({ data }) => {
    if (!seen.paused) seen.delays.push(...data.map((sentAt) => Date.now() - sentAt));
  };
  let latest = Date.now();
  const row = document.querySelector("[aria-label='Live runs'] li");
  new MutationObserver(() => {
    const times = [...row.textContent.matchAll(/@(\\d{13})/g)].map((match) => Number(match[1]));
    const fresh = times.filter((sentAt) => sentAt > latest);
    latest = fresh.at(-1) ?? latest;
    painted.port2.postMessage(fresh);
  }).observe(row, { subtree: true, characterData: true, childList: true });
}"""
TAKE = """() => {
  seen.paused = true;
  return [seen.delays.splice(0), seen.longTasks.splice(0)];
}"""


def event(kind: str, agent: str, run: int, **payload: Any) -> Event:
    return {"type": kind, "payload": payload, "meta": {"runId": f"{agent}-{run}", "agent": agent}}


def career(number: int) -> Iterator[Event]:
    """One agent's events for ever: mostly tokens, with calls and runs that start and end."""
    agent = f"worker-{number}"
    for run in itertools.count():
        yield event("turn_start", agent, run, userPrompt=f"Summarise report {run}")
        for call in range(3):
            yield event("llm_start", agent, run, model="small")
            for token in range(60 + number % 90):
                yield event("token", agent, run, content=f" word{token}")
            yield event("llm_end", agent, run, usage={"input": 900, "output": 100})
            yield event("tool_start", agent, run, toolCallId="c", toolName="read", args=[call])
            yield event("tool_end", agent, run, toolCallId="c")
        yield event("run_end", agent, run)


def storm() -> Iterator[list[Event]]:
    """Each step starts a call that is slow at once, and ends the run of an earlier one."""
    for n in itertools.count():
        start = event("tool_start", f"x-{n % 200}", n, toolCallId="c", toolName="t", slowAfterMs=1)
        yield [start] if n < 100 else [start, event("run_end", f"x-{(n - 100) % 200}", n - 100)]


def produce(hub: Hub, runs: int, alerts: int, stop: threading.Event) -> None:
    careers, failures = itertools.cycle([career(n) for n in range(runs)]), storm()
    with connect(f"{hub.ws_url}/ws/ingest?source=bench", max_queue=None) as socket:
        socket.send(msgspec.json.encode(event("llm_start", "a-probe", 0)))
        started = time.monotonic()
        for step in itertools.count():
            if stop.wait(started + step / BATCHES_A_SECOND - time.monotonic()):
                return
            batch = [next(next(careers)) for _ in range(share(runs * TOKENS_A_SECOND, step))]
            for _ in range(share(alerts, step)):
                batch += next(failures)
            if share(TOKENS_A_SECOND, step):
                batch.append(event("token", "a-probe", 0, content=f"@{time.time() * 1000:.0f}"))
            socket.send(msgspec.json.encode(batch))


def share(per_second: int, step: int) -> int:
    return per_second * (step + 1) // BATCHES_A_SECOND - per_second * step // BATCHES_A_SECOND


def measure(page: Page, seconds: float) -> None:
    page.evaluate(WATCH)
    delays: list[float] = []
    long_tasks: list[float] = []
    samples = []
    for _ in range(HEAP_SAMPLES):
        page.wait_for_timeout(seconds * 1000 / HEAP_SAMPLES)
        # The collection that a sample forces is no part of the page's own work.
        new_delays, new_tasks = page.evaluate(TAKE)
        delays += new_delays
        long_tasks += new_tasks
        samples.append(retained(page))
        page.wait_for_timeout(300)
        page.evaluate("seen.paused = false")

    cuts = statistics.quantiles(delays, n=100)
    print(
        f"Token sent to painted: p50 {cuts[49]:.0f} ms, p95 {cuts[94]:.0f} ms, "
        f"p99 {cuts[98]:.0f} ms, over {len(delays):,} tokens"
    )
    longest = f", the longest {max(long_tasks):.0f} ms" if long_tasks else ""
    print(f"Main-thread tasks over 50 ms: {len(long_tasks)}{longest}")
    print("Heap, MB:", *(f"{heap / 1e6:.1f}" for heap, _ in samples))
    print("DOM nodes:", *(nodes for _, nodes in samples))


def report_assets(requests: list[Request], hub: Hub) -> None:
    responses = [request.response() for request in requests if "/api/" not in request.url]
    assets = [response.body() for response in responses if response]
    size = sum(len(gzip.compress(body)) for body in assets)
    outside = [request for request in requests if not request.url.startswith((hub.url, "data:"))]
    print(f"Assets: {len(assets)} files, {size / 1000:.1f} KB with each gzipped alone")
    print(f"Outside requests: {len(outside)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600, help="how long to measure")
    parser.add_argument("--runs", type=int, default=1000, help="runs that stream at once")
    parser.add_argument("--alerts", type=int, default=0, help="alerts to fire each second")
    options = parser.parse_args()
    chromium = shutil.which("chromium") or parser.error("this needs chromium on PATH")

    stop = threading.Event()
    with Hub() as hub, launch(chromium) as browser:
        producer = threading.Thread(target=produce, args=(hub, options.runs, options.alerts, stop))
        producer.start()
        try:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            requests: list[Request] = []
            page.on("request", lambda request: requests.append(request))
            page.goto(f"{hub.url}/?layout=table")
            page.wait_for_timeout(WARM_UP_SECONDS * 1000)
            report_assets(requests, hub)
            print(
                f"{len(hub.get('/api/live')['runs']):,} live runs, "
                f"{options.runs * TOKENS_A_SECOND:,} events and {options.alerts} alerts a second, "
                f"for {options.seconds:.0f} s"
            )
            measure(page, options.seconds)
        finally:
            stop.set()
            producer.join()


if __name__ == "__main__":
    main()
