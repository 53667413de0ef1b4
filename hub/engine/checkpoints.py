"""Takes checkpoints of the state, and reads those of any released version.

A checkpoint costs in proportion to what has changed. Each live run, each ended run and each call's
large arguments are a part of their own, which is encoded again only if it has changed. An unchanged
part is the very same object in the next checkpoint, so that storage can skip it.

A new field with a default needs nothing here. Only state that has moved does.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from hub.engine.runs.index import MAX_ANCESTORS, digest_key
from hub.engine.state import Link, Run, State, TimerKey, Totals, join_key, keepable

_VERSION = 2
_encode, _decode_run = msgspec.json.Encoder().encode, msgspec.json.Decoder(Run).decode
# By the flags `attached` and `stranded` of version 1.
_LINKS = {
    (True, False): Link.SOCKET,
    (False, False): Link.HTTP,
    (False, True): Link.DISCONNECTED,
    (True, True): Link.RECONNECTED,
}


Parts = dict[str, msgspec.Raw]


class Checkpoint(msgspec.Struct, frozen=True):
    """It is immutable, so it can be compressed and written on another thread."""

    # All of `State` but its runs.
    state: bytes
    # Live runs as `r` and their `n`, arguments as `a` and their call's serial, and ended runs
    # under their keys, which start with a digit.
    parts: Parts
    # How many bytes had to be encoded to take it.
    cost: int = 0

    def packed(self) -> bytes:
        """As one JSON text, for another node."""
        return msgspec.json.encode({"state": msgspec.Raw(self.state), "parts": self.parts})

    @classmethod
    def unpack(cls, data: bytes) -> "Checkpoint":
        fields = msgspec.json.decode(data, type=Parts)
        if "parts" not in fields:
            return cls(data, {})
        parts = msgspec.json.decode(fields["parts"], type=Parts)
        return cls(bytes(fields["state"]), {key: part.copy() for key, part in parts.items()})


class Checkpointer:
    def __init__(self, state: State) -> None:
        self._state = state
        self._live: Parts = {}
        self._keys_of: dict[int, list[str]] = {}
        # The runs that have changed since they were last encoded.
        self.changed: set[int] = set(state.runs)
        self._cost = 0

    def encode_runs(self, numbers: Iterable[int]) -> None:
        """Do part of the next checkpoint's work. Like `take`, it is for between entries."""
        for n in self.changed.intersection(numbers):
            self.changed.remove(n)
            for key in self._keys_of.pop(n, ()):
                del self._live[key]
            if (run := self._state.runs.get(n)) is not None:
                self._live |= (parts := _parts_of(run))
                self._keys_of[n] = list(parts)
                self._cost += len(parts[f"r{n}"])

    def take(self, timers: list[tuple[int, TimerKey]]) -> Checkpoint:
        self.encode_runs(self.changed)
        state, cost, self._cost = self._state, self._cost, 0
        rest = replace(state, runs={}, ended={}, ended_order=list(state.ended), timers=timers)
        encoded = _encode(rest)
        return Checkpoint(encoded, state.ended | self._live, cost + len(encoded))


def _parts_of(run: Run) -> Parts:
    large = [call for call in run.tools.values() if type(call.args) is msgspec.Raw]
    parts = {f"a{call.serial}": call.args for call in large}
    if large:
        run = replace(run, tools=run.tools | {call.key: replace(call, args=None) for call in large})
    return parts | {f"r{run.n}": keepable(_encode(run))}


def load(checkpoint: Checkpoint | None) -> State:
    if checkpoint is None:
        return State(version=_VERSION)
    state, parts = msgspec.json.decode(checkpoint.state, type=State), checkpoint.parts
    _digest_plain_keys(state)
    if state.version == 1:
        _from_version_1(state, msgspec.json.decode(checkpoint.state))
        return replace(state, version=_VERSION)
    for n in sorted(int(key[1:]) for key in parts if key[0] == "r"):
        run = state.runs[n] = _decode_run(parts[f"r{n}"])
        for call in run.tools.values():
            call.args = parts.get(f"a{call.serial}", call.args)
    state.ended, state.ended_order = {key: parts[key] for key in state.ended_order}, []
    return state


def _digest_plain_keys(state: State) -> None:
    """Formats 1 and 2 kept these keys as text, which holds run ids and labels."""

    def digested(key: str) -> str:
        return key if key.isalnum() else digest_key(key)

    for index, refused in enumerate(state.refused):
        if join_key(refused.source, refused.run_id or "") in state.deleted:
            state.refused[index] = replace(refused, run_id=None, excerpt=None)
    state.deleted = dict.fromkeys(map(digested, state.deleted))
    spending = state.rule_state.get("spend_exceeded", {})
    if "spent" in spending:
        spending["spent"] = {digested(key): steps for key, steps in spending["spent"].items()}
    for firing in state.firing.values():
        if firing.alert.kind == "spend_exceeded" and firing.group is not None:
            firing.group = digested(firing.group)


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
