"""Usage, errors, comparisons and label filters over a million stored model calls.

The rows that these queries read are written directly, by the hub's own code. The calls' spans and
events are left out: no such query reads them, and they would take minutes to send.
Given a folder, it builds the history there once, and keeps it.
"""

import contextlib
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks import load
from hub.engine import views
from hub.engine.changes import RunChange
from hub.engine.state import Moment, Run
from hub.history import sql
from hub.history.schema import FILE, SCHEMA
from hub.history.write import rows, usage_rows
from hub.history.write.failure_rows import Failure
from hub.parsing.errors import read_error
from hub.storage import transaction
from hub.testing import Hub
from hub.wire.events import Usage

_RUNS = 100_000
_CALLS_A_RUN = 10
_DAY_MS = 86_400_000
_USAGE, _ERRORS, _LIST = "/api/stats/usage", "/api/stats/errors", "/api/runs"
_FAILING_SHARE = 0.1
_CAUSES = [read_error(f"Error code: {400 + n % 200} - it did not work") for n in range(200)]
# How many runs back each of a session's five runs has its parent.
_PARENTS = (None, 1, 2, 1, None)


def _build(folder: Path, now: int) -> None:
    """29 days of 20 agents and 6 models, with 5 runs a session, 3 versions and 5,000 users.

    Three runs in five are sub-agents, and one call in ten fails, of 200 errors in each model.
    """
    dice = random.Random(1)
    blank = Run(0, "", "bench", "", "", "", "bench", 0, Moment(0, 0), 0, status="completed")
    with contextlib.closing(SCHEMA.open(folder / FILE, 2**22)) as db, transaction(db):
        for first in range(1, _RUNS + 1, 1000):
            changes, calls, failures = {}, [], []
            for n in range(first, first + 1000):
                start, took = now - (_RUNS - n) * 29 * _DAY_MS // _RUNS, dice.randrange(1, 120_000)
                run = replace(blank, n=n, id=f"bench-{n}", run_id=f"r{n}", agent=f"agent-{n % 20}")
                run.session_id, run.prompt, run.output = f"s{n // 5}", "ask " * 60, "say " * 60
                run.labels = {"version": f"v{n // 5 % 3}", "user": f"u{dice.randrange(5000)}"}
                run.labels |= {"beta": "yes"} if n % 10 == 0 else {}
                if back := _PARENTS[n % 5]:
                    run.parent_id = f"bench-{n - back}"
                run.started_at, run.end = start, Moment(start + took, took)
                run.status, run.llm_calls = "failed" if n % 25 == 0 else "completed", _CALLS_A_RUN
                costs = [dice.random() / 50 for _ in range(_CALLS_A_RUN)]
                run.cost, run.usage = sum(costs), Usage(40_000, 3000, 20_000)
                for k, cost in enumerate(costs):
                    at = start + took * k // _CALLS_A_RUN
                    model = f"model-{(n + k % 2) % 6}"
                    calls.append((n, k + 1, model, at, cost, 1, 0, 0, 4000, 300, 2000, *[0] * 6))
                    if dice.random() < _FAILING_SHARE:
                        reason, fingerprint, *_ = _CAUSES[int(200 * dice.random() ** 4)]
                        failures.append(Failure(n, k + 1, at, "", model, fingerprint, reason))
                summary = replace(views.summary(run), total_cost_usd=run.cost)
                changes[n] = replace(views.run_change(run), summary=summary)
            _write(db, changes, calls)
            sql.insert(db, "INSERT INTO failures", failures)
            tools = ((n, f"tool-{(n + k) % 30}") for n in changes for k in range(3))
            sql.insert(db, "INSERT INTO run_tools", tools)


def _write(db: Any, changes: dict[int, RunChange], calls: list[Any]) -> None:
    sql.replace(db, "runs", [rows.run_row(run) for run in changes.values()])
    sql.insert(db, "INSERT INTO model_calls", calls)
    usage_rows.rewrite(db, {n: change.summary for n, change in changes.items()})


def _measure(hub: Hub, what: str, path: str, **query: object) -> None:
    answer = load.time_query(hub, what, path, **query)
    if not any(answer.get(key) for key in ("groups", "runs", "buckets", "models", "measures")):
        raise RuntimeError(f"{what} found nothing")


def main(kept: str | None = None) -> None:
    now = int(time.time() * 1000)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(kept or scratch)
        if not (folder / FILE).exists():
            folder.mkdir(exist_ok=True)
            _build(folder, now)
        with Hub("--retain", "9999d", data=folder) as hub:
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
            _measure(hub, "Errors", _ERRORS)
            _measure(hub, "Errors, for a week", _ERRORS, since=now - 7 * _DAY_MS)
            _measure(hub, "Errors, for a label", _ERRORS, label=label)
            _measure(hub, "Comparing two versions", "/api/stats/compare", a="v1", b="v2")
            _measure(hub, "Runs with an error", _LIST, error=_CAUSES[0].fingerprint)
            _measure(hub, "Runs with a tool", _LIST, tool="tool-1")
            _measure(hub, "Runs with a common label", _LIST, label=label)
            _measure(hub, "Runs with a rare label", _LIST, label="user:u7")
            _measure(hub, "Runs with a label, dearest first", _LIST, label=label, sort="cost")
            _measure(hub, "The same with a rare label", _LIST, label="user:u7", sort="cost")
            _measure(hub, "The histogram for a label", f"{_LIST}/histogram", label=label)
            _measure(hub, "Models and labels", "/api/facets")


if __name__ == "__main__":
    main(*sys.argv[1:])
