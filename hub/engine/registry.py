"""Finds runs: by source and run id, by runner, by parent, and among those that have ended."""

from itertools import islice
from typing import TypeVar

import msgspec

from hub.engine.state import Run, State, pair, trim

MAX_RETIRED = 20_000
_MAX_RETIRED_BYTES = 32 * 1024 * 1024
_MAX_BYTES_A_RUN = 1024 * 1024
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Run).decode
K = TypeVar("K")


def runner_of(source: str, agent: str, session_id: str | None) -> str:
    return "s" + pair(agent, session_id) if session_id else "p" + pair(source, agent)


def names_of(run: Run) -> list[tuple[str, str]]:
    """Each source and run id that the run has gone by."""
    return [(run.source, run.run_id), *run.aliases]


class Registry:
    """Indexes over the state. They are rebuilt from a checkpoint, so their order means nothing."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.by_source: dict[str, dict[str, Run]] = {}
        self.by_host: dict[str, dict[int, Run]] = {}
        self.by_parent: dict[str, dict[int, Run]] = {}
        # The run that each runner is doing.
        self.current: dict[str, Run] = {}
        # Waiting runs by runner, since a resume may come from another source.
        self.waiting: dict[str, dict[int, Run]] = {}
        self.lost: dict[int, Run] = {}
        for run in state.runs.values():
            self.index(run)
        # Or each would pin the whole checkpoint in memory.
        state.retired = {key: raw.copy() for key, raw in state.retired.items()}

    def index(self, run: Run) -> None:
        for source, run_id in names_of(run):
            self.by_source.setdefault(source, {})[run_id] = run
        if run.waiting is not None:
            self.waiting.setdefault(run.runner, {})[run.n] = run
        self.by_host.setdefault(run.host, {})[run.n] = run
        if run.parent_key is not None:
            self.by_parent.setdefault(run.parent_key, {})[run.n] = run
        if run.guarded:
            self.current[run.runner] = run
        if run.status == "lost":
            self.lost[run.n] = run

    def unindex(self, run: Run) -> None:
        """Call before changing what a run is indexed by, and `index` after."""
        for source, run_id in names_of(run):
            _discard(self.by_source, source, run_id)
        _discard(self.waiting, run.runner, run.n)
        _discard(self.by_host, run.host, run.n)
        _discard(self.by_parent, run.parent_key or "", run.n)
        if self.current.get(run.runner) is run:
            del self.current[run.runner]
        self.lost.pop(run.n, None)

    def find(self, source: str, run_id: str) -> Run | None:
        """An ended run comes as a copy: `retire` it again to keep a change."""
        runs = self.by_source.get(source)
        if runs is not None and (run := runs.get(run_id)) is not None:
            return run
        key = pair(source, run_id)
        raw = self._state.retired.get(self._state.retired_aliases.get(key, key))
        return None if raw is None else _decode(raw)

    def hosted_by(self, source: str) -> list[Run]:
        return [run for _, run in sorted(self.by_host.get(source, {}).items())]

    def children_of(self, run: Run) -> list[Run]:
        found: dict[int, Run] = {}
        for name in names_of(run):
            found |= self.by_parent.get(pair(*name), {})
        return [child for _, child in sorted(found.items())]

    def family_of(self, run: Run) -> list[Run]:
        """The run and all its live descendants, once each even if they name each other."""
        family, seen = [run], {run.n}
        for member in family:
            unseen = [child for child in self.children_of(member) if child.n not in seen]
            seen.update(child.n for child in unseen)
            family += unseen
        return family

    def parent_of(self, run: Run) -> Run | None:
        """Its parent, if that has not ended."""
        if run.parent_id is None:
            return None
        return self._state.runs.get(int(run.parent_id.rpartition("-")[2]))

    def retire(self, run: Run) -> None:
        state, key = self._state, pair(run.source, run.run_id)
        self.forget(key)
        # Rather than push out many other runs, a huge one gives up waiting for late ends.
        while len(data := _encode(run)) > _MAX_BYTES_A_RUN and (run.interrupted or run.early_ends):
            run.early_ends = {}
            run.interrupted = dict(list(run.interrupted.items())[len(run.interrupted) // 2 + 1 :])
        raw = state.retired[key] = msgspec.Raw(data)
        state.retired_bytes += len(raw)
        for alias in run.aliases:
            state.retired_aliases[pair(*alias)] = key
        trim(state.retired_aliases, MAX_RETIRED)
        while len(state.retired) > MAX_RETIRED or state.retired_bytes > _MAX_RETIRED_BYTES:
            for oldest in list(islice(state.retired, len(state.retired) // 10 + 1)):
                self.forget(oldest)

    def forget(self, key: str) -> None:
        self._state.retired_bytes -= len(self._state.retired.pop(key, b""))


def _discard(index: dict[str, dict[K, Run]], group: str, key: K) -> None:
    members = index.get(group)
    if members is not None and members.pop(key, None) is not None and not members:
        del index[group]
