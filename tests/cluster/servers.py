"""Real NATS servers and hubs on loopback, for the tests and the benchmark."""

import contextlib
import http.client
import json
import signal
import socket
import sqlite3
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hub.history.write import checkpoints
from hub.testing import Hub
from tests.support import call, free_ports

PATIENCE = 60
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(probe):
    return Hub.wait_for(probe, PATIENCE)


class Nats:
    def __init__(self, program, folder: Path, config="", name="nats"):
        self.name, self.folder = name, folder
        self.port, self._monitor = free_ports(2)
        self.url = f"nats://127.0.0.1:{self.port}"
        self._program, self._process = program, None
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config").write_text(
            f"""
            server_name: {name}
            listen: 127.0.0.1:{self.port}
            http: 127.0.0.1:{self._monitor}
            jetstream {{ store_dir: "{folder}", max_file_store: 100GB }}
            {config}
            """
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with (self.folder / "output").open("ab") as output:
            command = [self._program, "-c", self.folder / "config"]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)

        def listening():
            assert self._process.poll() is None, (self.folder / "output").read_text()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return True

        until(listening)

    @property
    def pid(self):
        return self._process.pid

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(PATIENCE)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def stream(self, name="livehub"):
        """What this server knows of a stream."""
        accounts = self._ask("jsz?streams=true&config=true").get("account_details", [])
        streams = [stream for account in accounts for stream in account.get("stream_detail", [])]
        return next((stream for stream in streams if stream["name"] == name), None)

    def connections(self):
        return self._ask("connz")["num_connections"]

    def _ask(self, path):
        with _direct.open(f"http://127.0.0.1:{self._monitor}/{path}", timeout=PATIENCE) as response:
            return json.load(response)

    def leads(self):
        return (self.stream() or {}).get("cluster", {}).get("leader") == self.name


@contextlib.contextmanager
def three_servers(program, folder, links=None):
    """With `links`, their routes can be cut, by the names n0, n1 and n2."""
    *ports, unused = free_ports(4)
    with contextlib.ExitStack() as stack:
        servers = []
        for n, port in enumerate(ports):
            peers = {f"n{m}": other for m, other in enumerate(ports) if m != n}
            options = ""
            if links is not None:
                peers = {name: links.add(other, name, f"n{n}") for name, other in peers.items()}
                # Or they would tell each other of a way round the links.
                options = f'advertise: "127.0.0.1:{unused}"'
            routes = ", ".join(f'"nats://127.0.0.1:{other}"' for other in peers.values())
            config = (
                f"cluster {{ name: test, listen: 127.0.0.1:{port}, routes: [{routes}]\n{options} }}"
            )
            servers.append(stack.enter_context(Nats(program, folder / f"n{n}", config, f"n{n}")))
        yield servers


@contextlib.contextmanager
def healthy_hubs(count, *flags):
    """They start at the same moment, as in a deploy."""
    hubs = [Hub(*flags, "--port", port) for port in free_ports(count)]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        for hub in hubs:
            stack.push(hub)
        list(pool.map(Hub.start, hubs))
        yield [healthy(hub) for hub in hubs]


def health(hub):
    """Empty if the hub has hung up or gone."""
    with contextlib.suppress(ConnectionError):
        address = hub.url.removeprefix("http://")
        with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as web:
            web.request("GET", "/healthz")
            return json.load(web.getresponse())
    return {}


def healthy(hub):
    until(lambda: health(hub).get("status") == "ok")
    return hub


def placement(hub):
    """The names of the nodes that hold each project, as a hub sees it."""
    return {each["name"]: each["nodes"] for each in hub.get("/api/projects")["projects"]}


def settled(hubs, copies=2):
    """Wait until these hubs, and no others, share the projects evenly. Returns the placement."""
    names = {health(healthy(hub))["node"] for hub in hubs}

    deadline = time.monotonic() + PATIENCE
    while True:
        first, *others = [placement(hub) for hub in hubs]
        loads = [sum(name in nodes for nodes in first.values()) for name in names]
        is_held = all(len(nodes) == copies and names >= set(nodes) for nodes in first.values())
        if is_held and max(loads) - min(loads) <= 1 and all(view == first for view in others):
            return first
        assert time.monotonic() < deadline, [hub.get("/api/projects") for hub in hubs]
        time.sleep(0.25)


def lease_holder(hubs):
    return until(lambda: next((hub for hub in hubs if health(hub).get("leaseHolder")), None))


def whole_state(hub, scratch: Path):
    """All of the engine's state, except for what moves with every heartbeat or backup."""
    scratch.write_bytes(call(hub, "GET", "/api/backup").content)
    with contextlib.closing(sqlite3.connect(scratch)) as db:
        checkpoint = checkpoints.read(db)[1]
    parts = {key: json.loads(bytes(part)) for key, part in checkpoint.parts.items()}
    state = json.loads(checkpoint.state) | {"parts": parts}
    return {key: state[key] for key in state.keys() - {"now", "writers", "members", "audit_count"}}
