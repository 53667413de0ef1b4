"""How soon a fleet confirms a block, and what blocks cost a call: `python -m benchmarks.blocks`."""

import multiprocessing
import statistics
import sys
import time
from contextlib import ExitStack
from functools import partial
from multiprocessing.synchronize import Barrier, Event

from hub.client import Client, Operator
from hub.testing import Hub

PROCESSES, SOURCES = 10, 200
BLOCKS = 100
ROUNDS = 21
CALLS_A_ROUND = 300


def hold_clients(url: str, ready: Barrier, done: Event) -> None:
    """Real clients, each with its own thread and socket. A process each would not fit in memory."""
    with ExitStack() as stack:
        for _ in range(SOURCES // PROCESSES):
            client = stack.enter_context(Client(url, token="", control=True))
            # One at a time, since this does not measure how fast a hub accepts them.
            client.run().end()
            client.flush(60)
        ready.wait(300)
        done.wait(300)


def milliseconds_to_confirm(operator: Operator) -> float:
    """From before the request until the hub lists every source as enforcing the block."""
    began = time.perf_counter()
    operator.block(tool="deploy")
    while operator.blocks()[0].enforcing < SOURCES:
        if time.perf_counter() - began > 60:
            raise RuntimeError("not every source confirmed the block")
        time.sleep(0.005)
    return (time.perf_counter() - began) * 1000


def confirmation_times(hub: Hub) -> list[float]:
    operator, context = Operator(hub.url, token=""), multiprocessing.get_context("spawn")
    ready, done = context.Barrier(PROCESSES + 1), context.Event()
    given = hub.url, ready, done
    workers = [context.Process(target=hold_clients, args=given) for _ in range(PROCESSES)]
    for worker in workers:
        worker.start()
    try:
        ready.wait(300)
        times = []
        for _ in range(ROUNDS):
            times.append(milliseconds_to_confirm(operator))
            operator.end_block(operator.blocks()[0].id)
            time.sleep(0.25)
        return times
    finally:
        done.set()
        for worker in workers:
            worker.join()


def microseconds_a_call(client: Client) -> float:
    """The agent thread's CPU time. Each call is another customer's, so nothing could be cached."""
    spent = []
    for n in range(CALLS_A_ROUND):
        with client.run("shop", labels={"customer": f"other-{n}", "plan": "pro"}):
            began = time.thread_time_ns()
            with client.tool_call("search", {"page": n}):
                pass
            spent.append(time.thread_time_ns() - began)
    if not client.flush(60):
        raise RuntimeError("the hub did not store every event")
    return statistics.median(spent) / 1000


def cost_of_blocks(hub: Hub) -> float:
    """Two clients take turns, and only one of them has blocks."""
    block = partial(Operator(hub.url, token="").block, source="blocked")
    for n in range(BLOCKS // 4):
        block(tool=f"tool-{n}")
        block(tool=f"*-{n}-*", agent="shop")
        block(tool="search", labels={"customer": f"customer-{n}"})
        block(labels={"customer": f"trial-{n}*"}, effect="ask")
    with (
        Client(hub.url, token="", control=True, source="blocked") as blocked,
        Client(hub.url, token="", control=True, source="free") as free,
    ):
        hub.wait_for(lambda: hub.get("/api/blocks")["blocks"][0]["enforcing"])
        added = [microseconds_a_call(blocked) - microseconds_a_call(free) for _ in range(ROUNDS)]
    return statistics.median(added)


def main() -> int:
    with Hub() as hub:
        times = confirmation_times(hub)
        added = cost_of_blocks(hub)
    figures = [
        (f"{SOURCES} sources confirm a block", statistics.median(times), 100, "ms"),
        (f"{BLOCKS} blocks add to a call", added, 20, "µs"),
    ]
    for name, value, target, unit in figures:
        verdict = "within" if value <= target else "OVER"
        print(f"{name:<30} {value:7.1f} {unit}   {verdict} the target of {target} {unit}")
    print(f"{'the slowest confirmation':<30} {max(times):7.1f} ms")
    return int(any(value > target for _, value, target, _ in figures))


if __name__ == "__main__":
    sys.exit(main())
