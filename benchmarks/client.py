"""What the client costs the agent's thread, connected to a real hub: `python -m benchmarks.client`.

Times are medians of rounds, by the wall clock, so they include waiting for the sender's thread.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from benchmarks.load import figure
from hub.client import Client
from hub.testing import Hub

ROUNDS = 15
ARGS = {"query": "high tide in Brest tomorrow", "limit": 5}
RESULT = {"results": [{"time": "06:12", "metres": 6.8}, {"time": "18:37", "metres": 6.6}]}
ROWS = [{"id": n, "title": "High tide in Brest", "tags": ["sea", "moon"]} for n in range(500)]


def microseconds_each(client: Client, work: Callable[[int], None], count: int) -> float:
    rounds = []
    for _ in range(ROUNDS):
        with client.run():
            started = time.perf_counter()
            work(count)
            rounds.append((time.perf_counter() - started) / count * 1e6)
        if not client.flush(60) or client.dropped:
            raise RuntimeError("the hub did not store every event")
    return statistics.median(rounds)


def start_milliseconds(statement: str) -> float:
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has bytecode. The first run makes it, and is not counted.
        env = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", code]
        seconds = [float(subprocess.check_output(command, env=env)) for _ in range(8)]
    return statistics.median(seconds[1:]) * 1000


def main() -> None:
    with Hub() as hub, Client(hub.url, token="") as client:

        def tokens(count: int) -> None:
            with client.model_call("model") as call:
                for _ in range(count):
                    call.token(" tide")
                call.usage(input=1, output=count)

        def tool_calls(count: int, result: object = RESULT) -> None:
            for n in range(count):
                with client.tool_call("search", {**ARGS, "page": n}) as call:
                    call.result = result

        @client.tool
        def search(query: str, limit: int, page: int) -> object:
            return RESULT

        def decorated(count: int) -> None:
            for n in range(count):
                search(**ARGS, page=n)

        figure("A token", microseconds_each(client, tokens, 20_000), "µs", "5 µs")
        figure("A tool call", microseconds_each(client, tool_calls, 1000), "µs", "50 µs")
        figure("A decorated tool call", microseconds_each(client, decorated, 1000), "µs", "50 µs")
        with_rows = partial(tool_calls, result=ROWS)
        figure("A tool call that gives 500 rows", microseconds_each(client, with_rows, 20), "µs")
    figure("import hub.client", start_milliseconds("import hub.client"), "ms", "100 ms")
    # This client sends nothing, so it never connects.
    ready = start_milliseconds("import hub.client; hub.client.Client()")
    figure("The import and the first Client()", ready, "ms")


if __name__ == "__main__":
    main()
