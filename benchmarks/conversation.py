"""What a 200-call conversation takes on the wire and on disk, against its distinct content.

The text is the standard library's source, which compresses about as well as a coding agent's. Each
call gets the whole conversation so far, answers, and has a tool read a file.
"""

import json
import select
import socket
import sysconfig
import threading
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import load
from hub.client import Client
from hub.testing import Hub

_CALLS = 200
Json = dict[str, Any]


class _CountingProxy(threading.Thread):
    """Passes one connection on to the hub, and counts the bytes that go to it."""

    def __init__(self, hub: Hub) -> None:
        super().__init__(daemon=True)
        self._server, self._port = socket.create_server(("127.0.0.1", 0)), hub.url.split(":")[-1]
        self.url, self.sent = f"http://127.0.0.1:{self._server.getsockname()[1]}", 0

    def run(self) -> None:
        with self._server, self._server.accept()[0] as near:
            far = socket.create_connection(("127.0.0.1", int(self._port)))
            while True:
                for side in select.select([near, far], [], [])[0]:
                    if not (data := side.recv(65_536)):
                        return far.close()
                    (far if side is near else near).sendall(data)
                    self.sent += len(data) if side is near else 0


def _steps() -> Iterator[tuple[Json, str, str]]:
    """Each call's input and answer, and the result of the tool that it calls."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    text, at = "".join(file.read_text("utf-8") for file in files), 0

    def take(size: int) -> str:
        nonlocal at
        at += size
        return text[at - size : at]

    tools = [{"name": f"tool_{n}", "description": take(600)} for n in range(15)]
    fixed, talk = {"system": take(8000), "tools": tools}, [{"role": "user", "content": take(500)}]
    for n in range(_CALLS):
        answer, result = take(200 + n * 37 % 400), take(500 + n * 7919 % 6000)
        yield {**fixed, "messages": list(talk)}, answer, result
        talk.append({"role": "assistant", "content": answer})
        talk.append({"role": "tool", "content": result, "toolCallId": f"c{n}"})


def _through_client(hub: Hub, calls_a_run: int, outputs: bool) -> int:
    proxy, steps = _CountingProxy(hub), list(_steps())
    proxy.start()
    with Client(proxy.url, token="") as client:
        for first in range(0, _CALLS, calls_a_run):
            with client.run(session_id="s") as run:
                for input, answer, result in steps[first : first + calls_a_run]:
                    with run.model_call("m", input=input) as call:
                        call.output = answer if outputs else None
                        call.usage(input=1, output=1)
                    if outputs:
                        with run.tool_call("read", {"path": "a.py"}) as tool:
                            tool.result = result
                    client.flush(30)
    return proxy.sent


def _whole_each_time(hub: Hub) -> None:
    meta = {"runId": "r"}
    for input, _, _ in _steps():
        hub.send([{"type": "llm_start", "payload": {"input": input}, "meta": meta}])
    hub.send([{"type": "run_end", "meta": meta}])


def _size_at_rest(hub: Hub) -> int:
    hub.stop()
    size = sum(file.stat().st_size for file in hub.data.iterdir())
    hub.start()
    return size


def _size_once_deleted(hub: Hub) -> int:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for run in hub.get("/api/runs", limit=_CALLS)["runs"]:
        direct.open(
            urllib.request.Request(f"{hub.url}/api/runs/{run['id']}", method="DELETE")
        ).close()
    # Space goes back to the system at the next round of expiry.
    threading.Event().wait(3)
    return _size_at_rest(hub)


def main() -> None:
    *_, (last, _, _) = _steps()
    distinct = len(json.dumps(last))
    repeated = sum(len(json.dumps(input)) for input, _, _ in _steps())
    load.report(
        "Distinct content", f"{distinct:,} bytes; {repeated / distinct:.0f} times that if whole"
    )
    for what, calls_a_run, outputs in (
        ("Inputs, in one run", _CALLS, False),
        ("Inputs, in 200 runs of a session", 1, False),
        ("Inputs, each sent whole over HTTP", 0, False),
        ("Inputs, answers and tool calls, in one run", _CALLS, True),
    ):
        with Hub() as hub:
            empty, wire = _size_at_rest(hub), repeated
            if calls_a_run:
                wire = _through_client(hub, calls_a_run, outputs)
            else:
                _whole_each_time(hub)
            newest = hub.get(f"/api/runs/{hub.get('/api/runs')['runs'][0]['id']}")
            n = max(call["n"] for call in newest["calls"] if call["kind"] == "llm")
            kept = hub.get(f"/api/runs/{newest['id']}/calls/{n}")
            if not kept["inputComplete"] or len(kept["input"]["messages"]) != 2 * _CALLS - 1:
                raise RuntimeError("the last input is not whole")
            disk, left = _size_at_rest(hub) - empty, _size_once_deleted(hub) - empty
        sizes = (f"{size / distinct:.2f}" for size in (wire, disk, left))
        load.report(what, "wire {}, disk {}, once deleted {}".format(*sizes), "3")


if __name__ == "__main__":
    main()
