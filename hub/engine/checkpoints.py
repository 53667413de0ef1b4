"""Takes checkpoints of the state, and reads those of any released version.

A checkpoint costs in proportion to what has changed. Each live run, each ended run and each call's
large arguments are a part of their own, which is encoded again only if it has changed. An unchanged
part is the very same object in the next checkpoint, so that storage can skip it.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from hub.engine.state import Run, State, TimerKey, keepable
from hub.engine.upgrades.state import upgrade_state

_VERSION = 3
_encode = msgspec.json.Encoder().encode
_decode_run = msgspec.json.Decoder(Run).decode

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

    @classmethod
    def unpack(cls, data: bytes) -> "Checkpoint":
        """Read the one JSON text that an earlier release kept in NATS."""
        fields = msgspec.json.decode(data, type=Parts)
        if "parts" not in fields:
            return cls(data, {})
        parts = msgspec.json.decode(fields["parts"], type=Parts)
        return cls(bytes(fields["state"]), {key: part.copy() for key, part in parts.items()})


class Checkpointer:
    def __init__(self, state: State) -> None:
        self._state = state
        self._live: Parts = {}
        # For each run, the keys of its large arguments.
        self._arguments_of: dict[int, list[str]] = {}
        # The runs that have changed since they were last encoded.
        self.changed: set[int] = set(state.runs)
        self._cost = 0

    def encode_runs(self, numbers: Iterable[int]) -> None:
        """Do part of the next checkpoint's work. Like `take`, it is for between entries."""
        for n in self.changed.intersection(numbers):
            self.changed.remove(n)
            run = self._state.runs.get(n)
            for key in self._arguments_of.pop(n, ()):
                del self._live[key]
            if run is None:
                self._live.pop(f"r{n}", None)
                continue
            if run.tools:
                run = self._without_large_arguments(run)
            part = self._live[f"r{n}"] = keepable(_encode(run))
            self._cost += len(part)

    def _without_large_arguments(self, run: Run) -> Run:
        """They become parts of their own."""
        large = [call for call in run.tools.values() if type(call.args) is msgspec.Raw]
        if not large:
            return run
        parts = {f"a{call.serial}": call.args for call in large}
        self._live |= parts
        self._arguments_of[run.n] = list(parts)
        return replace(run, tools=run.tools | {c.key: replace(c, args=None) for c in large})

    def take(self, timers: list[tuple[int, TimerKey]]) -> Checkpoint:
        self.encode_runs(self.changed)
        state, cost = self._state, self._cost
        self._cost = 0
        rest = replace(state, runs={}, ended={}, ended_order=list(state.ended), timers=timers)
        encoded = _encode(rest)
        return Checkpoint(encoded, state.ended | self._live, cost + len(encoded))


def load(checkpoint: Checkpoint | None) -> State:
    if checkpoint is None:
        return State(version=_VERSION)
    state = msgspec.json.decode(checkpoint.state, type=State)
    parts = checkpoint.parts
    for n in sorted(int(key[1:]) for key in parts if key[0] == "r"):
        run = state.runs[n] = _decode_run(parts[f"r{n}"])
        for call in run.tools.values():
            call.args = parts.get(f"a{call.serial}", call.args)
    state.ended = {key: parts[key] for key in state.ended_order}
    if state.version < _VERSION:
        upgrade_state(state, msgspec.json.decode(checkpoint.state), parts)
    return replace(state, version=_VERSION, ended_order=[])
