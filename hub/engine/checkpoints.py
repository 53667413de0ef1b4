"""Reads a checkpoint of any released version as today's state.

A new field with a default needs nothing here. Only state that has moved does.
"""

from typing import Any

import msgspec

from hub.engine.index import MAX_ANCESTORS
from hub.engine.state import Link, Run, State, Totals

_VERSION = 2
# By the flags `attached` and `stranded` of version 1.
_LINKS = {
    (True, False): Link.SOCKET,
    (False, False): Link.HTTP,
    (False, True): Link.DISCONNECTED,
    (True, True): Link.RECONNECTED,
}


def load(checkpoint: bytes | None) -> State:
    state = State() if checkpoint is None else msgspec.json.decode(checkpoint, type=State)
    if checkpoint is not None and state.version == 1:
        _from_version_1(state, msgspec.json.decode(checkpoint))
    state.version = _VERSION
    return state


def _from_version_1(state: State, old: dict[str, Any]) -> None:
    for n, run in state.runs.items():
        _run_from_version_1(state, run, old["runs"][str(n)])
    _add_totals(state)
    for failures in old.get("failures", {}).values():
        for id, run_count in failures.items():
            state.firing[id].run_count = run_count
    for name, source in old.get("sources", {}).items():
        if firing := state.firing.get(source.get("lost_alert")):
            firing.group = name


def _add_totals(state: State) -> None:
    """Version 1 kept no count of unpriced calls, so only a run with no cost at all shows any."""
    ended = {key: msgspec.json.decode(raw, type=Run) for key, raw in state.ended.items()}
    runs = {run.id: run for run in (*state.runs.values(), *ended.values())}
    for run in runs.values():
        own = Totals(run.cost, run.usage, run.llm_calls, run.tool_calls)
        finished = max(0, run.llm_calls - len(run.llm))
        own.unpriced = finished if run.cost is None else 0
        own.without_usage = 0 if run.usage.input or run.usage.output else finished
        counted: set[str] = set()
        owner: Run | None = run
        while owner is not None and owner.id not in counted and len(counted) <= MAX_ANCESTORS:
            owner.totals += own
            counted.add(owner.id)
            owner = runs.get(owner.parent_id or "")
    state.ended = {key: msgspec.Raw(msgspec.json.encode(run)) for key, run in ended.items()}
    state.ended_bytes = sum(map(len, state.ended.values()))


def _run_from_version_1(state: State, run: Run, old: dict[str, Any]) -> None:
    run.link = _LINKS[old.get("attached", False), old.get("stranded", False)]
    for key, wait in run.waits.items():
        wait.id, wait.scope = f"~{wait.n}", key
        run.waits_by_scope[key] = [key]
    marks, loops = old.get("fingerprints", []), {}
    for slot in [slot for slot in run.alerts if slot.startswith("tool_loop:")]:
        mark = slot.partition(":")[2]
        id = run.alerts[f"tool_loop/{mark}"] = run.alerts.pop(slot)
        # Version 1 kept only as many fingerprints as the window held, and 30 is its default.
        loops[mark] = state.firing[id].alert.evidence["repeats"], max(len(marks), 30)
    run.rule_state["tool_loop"] = {"recent": marks, "window": len(marks), "loops": loops}
