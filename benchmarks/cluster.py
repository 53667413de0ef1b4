"""How a cluster shares work, what an event costs, and failover: `python -m benchmarks.cluster`.

Hubs and three NATS servers run on loopback. It needs `nats-server`, and Linux for the CPU times,
which are each process's own and so depend little on what else the machine is doing.
"""

import contextlib
import itertools
import json
import logging
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from websockets import ConnectionClosed, InvalidStatus

from hub.client import Client
from hub.testing import Hub
from tests.cluster.servers import (
    Nats,
    health,
    healthy,
    healthy_hubs,
    lease_holder,
    placement,
    settled,
    three_servers,
    until,
)
from tests.hubs import InProject
from tests.outputs.notify.receiver import SECRET, Receiver, failure
from tests.support import call, event, receive, socket, tool_end, tool_start

Batch = list[dict[str, Any]]
RUNS = 100
BATCHES_IN_FLIGHT = 20
PROJECTS = ["default", *(f"p{n}" for n in range(1, 8))]
BATCHES_A_PROJECT = 120
# With eight projects at once, more than this only makes a node's heartbeats late.
IN_FLIGHT_A_PROJECT = 4


def tokens(n: int) -> Batch:
    """One token for each run."""
    if n == 0:
        return [event("llm_start", f"r{run}", {"concurrent": True}) for run in range(RUNS)]
    return [event("token", f"r{run}", content="word ") for run in range(RUNS)]


def tool_calls(n: int) -> Batch:
    """A start and an end for half of the runs."""
    return [
        each
        for run in range(RUNS // 2)
        for each in (
            tool_start(f"c{n}", "search", f"r{run}", {"concurrent": True}, args={"page": n}),
            tool_end(f"c{n}", f"r{run}", result=f"Page {n} of the tide tables"),
        )
    ]


def cpu_seconds(process: Hub | Nats) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def send(hubs: Sequence[Hub], source: str, frames: list[str], in_flight: int) -> None:
    """To the first hub. Returns once every hub has written it all to history.

    A node that a busy machine has put out of step turns producers away, so this tries again.
    """
    acknowledged = 0

    def send_the_rest() -> bool:
        nonlocal acknowledged
        with (
            contextlib.suppress(ConnectionClosed, InvalidStatus),
            socket(hubs[0], f"/ws/ingest?source={source}") as ws,
        ):
            for seq, frame in enumerate(frames[acknowledged:], acknowledged + 1):
                ws.send(frame)
                while acknowledged < (seq if seq == len(frames) else seq - in_flight + 1):
                    acknowledged = receive(ws, "ack")["seq"]
        return acknowledged == len(frames)

    until(send_the_rest)
    for hub in hubs:
        # A query waits for history to have all that was acknowledged.
        until(lambda hub=hub: call(hub, "GET", "/api/runs?limit=1").is_success)


def numbered(batches: list[Batch]) -> list[str]:
    return [
        json.dumps({"epoch": "e", "seq": seq, "events": batch})
        for seq, batch in enumerate(batches, 1)
    ]


def cpu_during(hubs: list[Hub], work: Callable[[], object]) -> list[float]:
    before = [cpu_seconds(hub) for hub in hubs]
    work()
    return [cpu_seconds(hub) - earlier for hub, earlier in zip(hubs, before, strict=True)]


def measure_sharing(flags: list[str], copies: int) -> float:
    """Eight equal projects on four nodes. Returns the CPU seconds of the busiest node."""
    frames = numbered([tool_calls(n) for n in range(BATCHES_A_PROJECT)])
    with healthy_hubs(4, *flags, "--copies", str(copies), "--nats-stream", f"c{copies}") as hubs:
        by_name = {health(hub)["node"]: hub for hub in hubs}
        placed = settled(hubs, copies)
        holders = {project: [by_name[name] for name in names] for project, names in placed.items()}

        def load(project: str, nodes: list[Hub], source: str) -> None:
            send([InProject(hub, project) for hub in nodes], source, frames, BATCHES_IN_FLIGHT)

        def load_all() -> None:
            """Clients spread over a project's holders, so each takes an equal part of its work."""
            with ThreadPoolExecutor(len(PROJECTS)) as pool:
                list(pool.map(load_evenly, PROJECTS))

        def load_evenly(project: str) -> None:
            nodes = [InProject(hub, project) for hub in holders[project]]
            for turn in range(copies):
                part = numbered([tool_calls(n) for n in range(BATCHES_A_PROJECT // copies)])
                send(nodes[turn:] + nodes[:turn], f"shared{turn}", part, IN_FLIGHT_A_PROJECT)

        used = cpu_during(hubs, load_all)
        print(
            f"CPU s of each node, {copies} copies:", *(f"{each:.1f}" for each in used), flush=True
        )
        if placement(hubs[0]) != placed:
            print("Projects moved meanwhile, so these figures are off. Is the machine busy?")
        if copies < len(hubs):
            busy = holders["p1"]
            others = [hub for hub in hubs if hub not in busy]
            started = time.monotonic()
            one = cpu_during([*busy, *others], lambda: load("p1", busy, "alone"))
            seconds = time.monotonic() - started
            idle = cpu_during(others, lambda: time.sleep(seconds))
            print(
                f"One busy project, {seconds:.1f} s: {max(one[:copies]):.2f} s on a holder,",
                end=" ",
            )
            print(f"{max(one[copies:]):.2f} s on another node, {max(idle):.2f} s when all is idle")
            (forwarding,) = cpu_during(others[:1], lambda: load("p1", others[:1], "forwarded"))
            print(f"The node that forwards the same load: {forwarding:.2f} s", flush=True)
    return max(used)


def measure_cpu(hubs: list[Hub], servers: list[Nats]) -> None:
    single_tokens = [tokens(0), *([each] for each in tokens(1) * 8)]
    loads = [
        ("token, 100 a batch", [tokens(n) for n in range(2000)], BATCHES_IN_FLIGHT),
        ("tool event, 100 a batch", [tool_calls(n) for n in range(200)], BATCHES_IN_FLIGHT),
        ("token, alone in its entry", single_tokens, 1),
    ]
    print(f"{'CPU µs an event':28}{'takes':>9}{'follows':>9}{'NATS':>9}{'stream bytes':>14}")
    for number, (name, batches, in_flight) in enumerate(loads):
        frames = numbered(batches)
        count, size = sum(map(len, batches)), servers[0].stream()["state"]["bytes"]
        before = [cpu_seconds(process) for process in (*hubs, *servers)]
        send(hubs, f"load{number}", frames, in_flight)
        used = [
            (cpu_seconds(process) - earlier) / count * 1e6
            for process, earlier in zip((*hubs, *servers), before, strict=True)
        ]
        size = (servers[0].stream()["state"]["bytes"] - size) / count
        following, broker = sum(used[1:3]) / 2, sum(used[3:]) / 3
        print(f"{name:28}{used[0]:9.1f}{following:9.1f}{broker:9.1f}{size:14.0f}", flush=True)


def timed(name: str, started: float, done: Callable[[], object]) -> None:
    until(done)
    print(f"  {name:44}{time.monotonic() - started:6.1f} s", flush=True)


def measure_failover(hubs: list[Hub], servers: list[Nats], receiver: Receiver) -> None:
    numbers = itertools.count()

    @contextlib.contextmanager
    def failing(title: str, first: Hub) -> Iterator[None]:
        """Times what an agent on `first` sees of the failure that the block causes."""
        urls = [first.url, *(hub.url for hub in hubs if hub is not first)]
        with Client(urls) as client:
            client.emit("run_end", meta={"runId": "connected"})
            until(client.flush)
            print(title, flush=True)
            yield
            started, failed = time.monotonic(), failure(name := f"failure{next(numbers)}")
            client.emit(failed["type"], failed["payload"], meta=failed["meta"])
            timed("until the next event is acknowledged", started, client.flush)
            timed(
                "until its alert reaches the webhook",
                started,
                lambda: any(r.json["alert"]["agent"] == name for r in list(receiver.requests)),
            )

    for title, end in (("The lease holder stops", Hub.stop), ("The lease holder dies", Hub.kill)):
        with failing(title, holder := lease_holder(hubs)):
            end(holder)
        holder.start()
        healthy(holder)

    holder = lease_holder(hubs)
    try:
        with failing("The lease holder freezes", holder):
            os.kill(holder.pid, signal.SIGSTOP)
    finally:
        os.kill(holder.pid, signal.SIGCONT)
    healthy(holder)

    with failing("The stream's leader dies", lease_holder(hubs)):
        until(lambda: next((server for server in servers if server.leads()), None)).kill()


def main() -> None:
    program = shutil.which("nats-server", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if program is None:
        sys.exit("This benchmark needs nats-server on PATH.")
    logging.getLogger("hub.client").setLevel(logging.ERROR)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        receiver = stack.enter_context(Receiver())
        servers = stack.enter_context(three_servers(program, folder))
        flags = ["--nats", ",".join(server.url for server in servers)]
        settings = folder / "hub.toml"
        settings.write_text("".join(f"[projects.{name}]\n" for name in PROJECTS[1:]))
        shared, whole = (measure_sharing([*flags, "--config", str(settings)], n) for n in (2, 4))
        print(
            f"The busiest node, 2 copies against 4: {shared / whole:.2f} (target 0.6)", flush=True
        )
        flags += ["--copies", "3", "--webhook", receiver.url, "--webhook-secret", SECRET]
        hubs = stack.enter_context(healthy_hubs(3, *flags))
        measure_cpu(hubs, servers)
        measure_failover(hubs, servers, receiver)


if __name__ == "__main__":
    main()
