"""Finds runs: by source and run id, by runner, by parent, and among those that have ended.

The indexes always agree with the state, provided that indexed fields are changed through `update`.
They are rebuilt from a checkpoint in another order, so every list that leaves here is sorted.

Ended runs are many and seldom needed again, so the state holds them encoded. One that ends or is
found during a record stays an object until `store_ended` runs at the end of that record.
"""

import hashlib
from itertools import islice
from typing import Any, TypeVar

import msgspec

from hub.engine import views
from hub.engine.changes import RunRef
from hub.engine.state import Run, State, join_key, keepable, trim
from hub.engine.tracker import ChangeTracker
from hub.wire.events import Control

MAX_ENDED_RUNS = 20_000
_MAX_ENDED_BYTES = 32 * 1024 * 1024
_MAX_BYTES_A_RUN = 1024 * 1024
# Bounds the work for one event in a chain of runs that has no end.
MAX_ANCESTORS = 64
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Run).decode
K = TypeVar("K")


def digest_key(key: str) -> str:
    """A key that can outlive the text that it was made from."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:24]


def runner_of(source: str, agent: str, session_id: str | None) -> str:
    return "s" + join_key(agent, session_id) if session_id else "p" + join_key(source, agent)


class RunIndex:
    def __init__(self, state: State, tracker: ChangeTracker) -> None:
        self._state, self._tracker = state, tracker
        self.refs: dict[int, RunRef] = {}
        self.by_source: dict[str, dict[str, Run]] = {}
        self.by_host: dict[str, dict[int, Run]] = {}
        self._by_parent: dict[str, dict[int, Run]] = {}
        # The run that each runner is doing.
        self.current: dict[str, Run] = {}
        # By runner, since a run may be resumed from another source.
        self.waiting: dict[str, dict[int, Run]] = {}
        self.lost: dict[int, Run] = {}
        self.lost_by_host: dict[str, dict[int, Run]] = {}
        self.unstored: dict[str, Run] = {}
        for run in state.runs.values():
            self._index(run)

    def add(self, run: Run) -> None:
        self._state.runs[run.n] = run
        self._index(run)
        self._tracker.mark(run)

    def update(self, run: Run, **fields: Any) -> None:
        """Set some of a run's fields, and file it under its new values."""
        if run.end is None:
            self._unindex(run)
        for name, value in fields.items():
            setattr(run, name, value)
        self._tracker.mark(run)
        if run.end is None:
            self._index(run)
        elif self._state.runs.pop(run.n, None):
            self.remember(run)

    def remember(self, run: Run) -> None:
        """Keep an ended run for its late events."""
        key = join_key(run.source, run.run_id)
        self.unstored[key] = run
        self._state.ended_aliases |= {join_key(*alias): key for alias in run.aliases}

    def forget(self, run: Run) -> None:
        """Free the names of an ended run that has been found during this record."""
        key = join_key(run.source, run.run_id)
        del self.unstored[key]
        self._drop(key)
        for alias in run.aliases:
            self._state.ended_aliases.pop(join_key(*alias), None)

    def _index(self, run: Run) -> None:
        self.refs[run.n] = views.ref(run)
        for source, run_id in run.names:
            self.by_source.setdefault(source, {})[run_id] = run
        self.by_host.setdefault(run.host, {})[run.n] = run
        if run.parent_key is not None:
            self._by_parent.setdefault(run.parent_key, {})[run.n] = run
        if run.guarded:
            self.current[run.runner] = run
        if run.status == "waiting":
            self.waiting.setdefault(run.runner, {})[run.n] = run
        if run.status == "lost":
            self.lost[run.n] = self.lost_by_host.setdefault(run.host, {})[run.n] = run

    def _unindex(self, run: Run) -> None:
        for source, run_id in self.refs.pop(run.n).names:
            _discard(self.by_source, source, run_id)
        _discard(self.by_host, run.host, run.n)
        _discard(self._by_parent, run.parent_key or "", run.n)
        if self.current.get(run.runner) is run:
            del self.current[run.runner]
        _discard(self.waiting, run.runner, run.n)
        _discard(self.lost_by_host, run.host, run.n)
        self.lost.pop(run.n, None)

    def find(self, source: str, run_id: str) -> Run | None:
        """The run with this name, even if it has ended. Only the fold may call this."""
        runs = self.by_source.get(source)
        if runs is not None and run_id in runs:
            return runs[run_id]
        return self._find_ended(join_key(source, run_id))

    def _find_ended(self, key: str) -> Run | None:
        key = self._state.ended_aliases.get(key, key)
        if key not in self.unstored and key in self._state.ended:
            self.unstored[key] = _decode(self._state.ended[key])
        return self.unstored.get(key)

    def by_id(self, id: str | None) -> Run | None:
        """The run with this id of the hub's, if it has not ended."""
        digits = (id or "").rpartition("-")[2]
        run = self._state.runs.get(int(digits)) if digits.isdecimal() and len(digits) < 19 else None
        return run if run is not None and run.id == id else None

    def ancestors_of(self, run: Run) -> list[Run]:
        """Its parent, that one's parent and so on, ended or not. Only the fold may call this."""
        line = [run]
        while line[-1].parent_id is not None and len(line) <= MAX_ANCESTORS:
            child = line[-1]
            parent = self.by_id(child.parent_id) or self._find_ended(child.parent_key or "")
            if parent is None or parent.id != child.parent_id or any(parent is r for r in line):
                break
            line.append(parent)
        return line[1:]

    def hosted_by(self, source: str) -> list[Run]:
        hosted = self.by_host.get(source, {})
        return list(map(hosted.__getitem__, sorted(hosted)))

    def children_of(self, run: Run) -> list[Run]:
        found: dict[int, Run] = {}
        for name in run.names:
            found |= self._by_parent.get(join_key(*name), {})
        # An earlier run of the same name may have children that are still live.
        return [child for _, child in sorted(found.items()) if child.parent_id in (None, run.id)]

    def family_of(self, run: Run) -> list[Run]:
        """The run and all its live descendants, once each even if they name each other."""
        family, seen = [run], {run.n}
        for member in family:
            unseen = [child for child in self.children_of(member) if child.n not in seen]
            seen.update(child.n for child in unseen)
            family += unseen
        return family

    def store_ended(self) -> None:
        state = self._state
        for key, run in self.unstored.items():
            # A huge run stops waiting for late ends, or it would push out many other runs.
            data = _encode(run)
            while len(data) > _MAX_BYTES_A_RUN and (
                run.interrupted or run.early_ends or run.provisional
            ):
                newer_half = list(run.interrupted.items())[len(run.interrupted) // 2 + 1 :]
                run.interrupted = dict(newer_half)
                run.early_ends, run.provisional = {}, {}
                data = _encode(run)
            self._drop(key)
            state.ended[key] = keepable(data)
            state.ended_bytes += len(data)
        self.unstored.clear()
        trim(state.ended_aliases, MAX_ENDED_RUNS)
        while len(state.ended) > MAX_ENDED_RUNS or state.ended_bytes > _MAX_ENDED_BYTES:
            for oldest in list(islice(state.ended, len(state.ended) // 10 + 1)):
                self._drop(oldest)

    def delete(self, run: Run) -> None:
        """Forget an ended run but for its names' digests: its late events must reset no run."""
        self.forget(run)
        for name in run.names:
            self.note_deleted(name, run.controls if run.end_reason else ())

    def note_deleted(self, name: tuple[str, str], controls: tuple[Control, ...]) -> None:
        self._state.deleted[digest_key(join_key(*name))] = controls or None
        trim(self._state.deleted, MAX_ENDED_RUNS)

    def _drop(self, key: str) -> None:
        self._state.ended_bytes -= len(self._state.ended.pop(key, b""))


def _discard(index: dict[str, dict[K, Run]], group: str, key: K) -> None:
    members = index.get(group)
    if members is not None and members.pop(key, None) is not None and not members:
        del index[group]
