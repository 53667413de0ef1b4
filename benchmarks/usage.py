"""Usage queries and label filters over a million stored model calls.

The rows that these queries read are written directly, by the hub's own code. The calls' spans and
events are left out: no such query reads them, and they would take minutes to send.
"""

import contextlib
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks import load
from hub.engine import views
from hub.engine.changes import RunChange
from hub.engine.state import Moment, Run
from hub.history.keys import QUARTER_MS
from hub.history.schema import FILE, SCHEMA
from hub.history.sql import insert
from hub.history.write import rows, usage_rows
from hub.storage import transaction
from hub.testing import Hub
from hub.wire.events import Usage

_RUNS = 100_000
_CALLS_A_RUN = 10
_DAY_MS = 86_400_000
_ROUNDS = 7
_USAGE, _LIST = "/api/stats/usage", "/api/runs"


def _build(folder: Path, now: int) -> None:
    """29 days of 20 agents and 6 models, with 5 runs a session, 3 versions and 5,000 users."""
    dice = random.Random(1)
    blank = Run(0, "", "bench", "", "", "", "bench", 0, Moment(0, 0), 0, status="completed")
    with contextlib.closing(SCHEMA.open(folder / FILE, 2**22)) as db, transaction(db):
        for first in range(1, _RUNS + 1, 1000):
            changes, calls = {}, []
            for n in range(first, first + 1000):
                start, took = now - (_RUNS - n) * 29 * _DAY_MS // _RUNS, dice.randrange(1, 120_000)
                run = replace(blank, n=n, id=f"bench-{n}", run_id=f"r{n}", agent=f"agent-{n % 20}")
                run.session_id, run.prompt, run.output = f"s{n // 5}", "ask " * 60, "say " * 60
                run.labels = {"version": f"v{n % 3}", "user": f"u{dice.randrange(5000)}"}
                run.labels |= {"beta": "yes"} if n % 10 == 0 else {}
                run.started_at, run.end = start, Moment(start + took, took)
                run.status, run.llm_calls = "failed" if n % 25 == 0 else "completed", _CALLS_A_RUN
                costs = [dice.random() / 50 for _ in range(_CALLS_A_RUN)]
                run.cost, run.usage = sum(costs), Usage(40_000, 3000, 20_000)
                for k, cost in enumerate(costs):
                    quarter = (start + took * k // _CALLS_A_RUN) // QUARTER_MS
                    model = f"model-{(n + k % 2) % 6}"
                    calls.append((n, k, model, quarter, cost, 1, 0, 0, 4000, 300, 2000, 0, 0, 0))
                summary = replace(views.summary(run), total_cost_usd=run.cost)
                changes[n] = replace(views.run_change(run), summary=summary)
            _write(db, changes, calls)


def _write(db: Any, changes: dict[int, RunChange], calls: list[Any]) -> None:
    insert(db, "INSERT INTO runs", map(rows.run_row, changes.values()))
    insert(db, "INSERT INTO model_calls", calls)
    usage_rows.rewrite(db, {n: change.summary for n, change in changes.items()})


def _measure(hub: Hub, what: str, path: str, **query: object) -> None:
    times, cpu = [], load.cpu_seconds(hub.pid)
    for _ in range(_ROUNDS):
        began = time.perf_counter()
        answer = hub.get(path, **query)
        times.append(1000 * (time.perf_counter() - began))
    if not any(answer.get(key) for key in ("groups", "runs", "buckets", "models")):
        raise RuntimeError(f"{what} found nothing")
    cpu = 1000 * (load.cpu_seconds(hub.pid) - cpu) / _ROUNDS
    figure = f"{statistics.median(times):.0f} ms, worst {max(times):.0f} ms, CPU {cpu:.0f} ms"
    load.report(what, figure, "200 ms")


def main() -> None:
    now = int(time.time() * 1000)
    with tempfile.TemporaryDirectory() as folder:
        _build(Path(folder), now)
        with Hub(data=folder) as hub:
            if hub.get(_USAGE)["total"]["llmCalls"] != _RUNS * _CALLS_A_RUN:
                raise RuntimeError("the hub does not count a million calls")
            for by in ("agent", "model", "sessionId", "day"):
                _measure(hub, f"Usage by {by}", _USAGE, by=by, tz="Europe/Paris")
            for name in ("version", "user", "beta"):
                _measure(hub, f"Usage by the label {name}", _USAGE, by=f"label:{name}")
            label = "version:v1"
            _measure(hub, "Usage by model, for a label", _USAGE, by="model", label=label)
            _measure(hub, "Usage by day, for a model", _USAGE, by="day", model="model-1")
            _measure(hub, "Usage by agent, for a week", _USAGE, since=now - 7 * _DAY_MS)
            _measure(hub, "Runs with a common label", _LIST, label=label)
            _measure(hub, "Runs with a rare label", _LIST, label="user:u7")
            _measure(hub, "Runs with a label, dearest first", _LIST, label=label, sort="cost")
            _measure(hub, "The same with a rare label", _LIST, label="user:u7", sort="cost")
            _measure(hub, "The histogram for a label", f"{_LIST}/histogram", label=label)
            _measure(hub, "Models and labels", "/api/facets")


if __name__ == "__main__":
    main()
