"""The blocks in force. Each change makes a new version of the set, which sources then confirm.

A rule's alerts about the same thing share one block, which ends with the last of them.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from hub.engine.policy import matches
from hub.engine.state import Confirmed, Source, State, StoredBlock, trim
from hub.engine.timers import BLOCK, Timers
from hub.engine.tracker import ChangeTracker
from hub.wire.base import ConflictError
from hub.wire.blocks import LABEL, BlockSet, Confirmation, HeldBlock, NewBlock

# Of people's blocks and of rules' blocks, each. So neither can leave the other without room.
MAX_BLOCKS = 1000
# The sender of a confirmation that names none.
UNNAMED = ""
_MAX_SENDERS = 1000
_MAX_MODELS = 1000

_Audit = Callable[[str, str, str], None]


class Subject(NamedTuple):
    """What an alert is about, as matchers. In `names`, a `*` stands for itself."""

    names: Mapping[str, str]
    patterns: Mapping[str, str] = {}


class Blocks:
    def __init__(self, state: State, timers: Timers, tracker: ChangeTracker, audit: _Audit) -> None:
        self._state, self._timers, self._tracker, self._audit = state, timers, tracker, audit
        self._own = state.blocks
        of_rules = [block for block in self._own.in_force.values() if block.alerts]
        self._by_subject = {_key(block.by, block.matchers): block for block in of_rules}
        self._by_alert = {id: block for block in of_rules for id in block.alerts}

    @property
    def version(self) -> str:
        """It names the hub too, since a source may have come from one with other data."""
        return f"{self._state.hub_id}-{self._own.version}"

    def in_force(self, now: int) -> list[StoredBlock]:
        """Oldest first. A timer can be late, as after a restart, so this looks at the time."""
        blocks = self._own.in_force.values()
        return [block for block in blocks if block.ends_at is None or block.ends_at > now]

    def add(self, id: str, new: NewBlock, by: str) -> StoredBlock:
        if len(self._own.in_force) - len(self._by_subject) >= MAX_BLOCKS:
            raise ConflictError(f"there are already {MAX_BLOCKS:,} blocks; end some first")
        now = self._state.now
        block = StoredBlock(id, new.matchers, new.effect, new.comment, by, now, self._changed())
        self._own.in_force[id] = block
        if new.duration_ms is not None:
            block.ends_at = now + new.duration_ms
            self._timers.set((BLOCK, 0, id), block.ends_at)
        self._audit(by, "block.add", id)
        return block

    def end(self, id: str, by: str | None = None) -> None:
        """`by` is who ended it, unless its time was up."""
        block = self._own.in_force.pop(id, None)
        if block is None:
            return
        if by is not None:
            self._audit(by, "block.end", id)
        self._changed()
        self._timers.cancel((BLOCK, 0, id))
        self._by_subject.pop(_key(block.by, block.matchers), None)
        for alert_id in block.alerts:
            del self._by_alert[alert_id]

    def add_for_alert(self, alert_id: str, kind: str, run: str, subject: Subject) -> StoredBlock:
        """Block what an alert is about. `run` is the one that the subject's names came from."""
        matchers, by = {**subject.patterns, **subject.names}, f"rule:{kind}"
        self._own.lapsed.pop(alert_id, None)
        block = self._by_subject.get(_key(by, matchers))
        if block is None:
            if len(self._by_subject) >= MAX_BLOCKS:
                raise ConflictError(f"rules have already set {MAX_BLOCKS:,} blocks")
            version = self._changed()
            # Every source may be told the comment, so it holds nothing of the alert's message.
            comment = f"the {kind} rule has blocked this until its alert resolves"
            id = f"{self._state.hub_id}-b{version}"
            block = StoredBlock(id, matchers, "deny", comment, by, self._state.now, version)
            block.literal = tuple(key for key, name in subject.names.items() if "*" in name)
            block.run = run
            self._own.in_force[id] = self._by_subject[_key(by, matchers)] = block
            self._audit(by, "block.add", id)
        block.alerts[alert_id] = None
        self._by_alert[alert_id] = block
        return block

    def on_alert_resolved(self, alert_id: str) -> None:
        self._own.lapsed.pop(alert_id, None)
        block = self._by_alert.pop(alert_id, None)
        if block is not None:
            del block.alerts[alert_id]
            if not block.alerts:
                self.end(block.id, block.by)

    def on_runs_deleted(self, ids: set[str]) -> None:
        """A label is a run's content, and goes with it. Its rule may then block again."""
        for block in list(self._by_subject.values()):
            if block.run in ids and any(key.startswith(LABEL) for key in block.matchers):
                self._own.lapsed |= block.alerts
                self.end(block.id, block.by)

    def has_lapsed(self, alert_id: str) -> bool:
        return alert_id in self._own.lapsed

    def note_answer(self, asked: str, answered: str) -> None:
        """People see the model that answered, such as a dated one, but clients see what they ask.

        So a block on the full name must cover the short one too.
        """
        names = self._own.full_names
        if names.get(asked) == answered or not answered.startswith(asked):
            return
        before = names.get(asked, asked)
        names[asked] = answered
        trim(names, _MAX_MODELS)
        for block in self._own.in_force.values():
            if fits(block, "model", before) != fits(block, "model", answered):
                block.version = self._changed()

    def set_for(self, source: str, now: int) -> BlockSet:
        """What a source needs to know, which is nothing of other sources' blocks or of people."""
        held = []
        for block in self.in_force(now):
            if not fits(block, "source", source):
                continue
            ends_in = None if block.ends_at is None else block.ends_at - now
            rest = block.effect, block.comment, ends_in
            held.append(HeldBlock(block.id, block.matchers, *rest, block.literal))
            for name in self._short_names(block):
                matchers = block.matchers | {"model": name}
                held.append(HeldBlock(block.id, matchers, *rest, (*block.literal, "model")))
        return BlockSet(self.version, held)

    def confirm(self, source: Source, epoch: str | None, said: Confirmation) -> None:
        """`epoch` is that of the socket that it came over, if it came over one."""
        now = self._state.now
        confirmed = Confirmed(self._number_of(said.version), said.enforces, said.except_tools, now)
        if epoch is not None:
            connected = set[str]().union(*source.epochs.values())
            table = {key: each for key, each in source.socket_blocks.items() if key in connected}
            source.socket_blocks = table | {epoch: confirmed}
        else:
            source.posted_blocks.pop(said.sender or UNNAMED, None)
            source.posted_at = None if said.left else now
            if not said.left:
                source.posted_blocks[said.sender or UNNAMED] = confirmed
                trim(source.posted_blocks, _MAX_SENDERS)
        self._tracker.changes.blocks_confirmed = True

    def _number_of(self, version: str | None) -> int | None:
        """Zero for another hub's version, or for one from before a backup was restored."""
        if version is None:
            return None
        hub_id, _, count = version.rpartition("-")
        is_ours = hub_id == self._state.hub_id and count.isdecimal()
        return int(count) if is_ours and int(count) <= self._own.version else 0

    def _short_names(self, block: StoredBlock) -> list[str]:
        if "model" not in block.matchers:
            return []
        return [
            short
            for short, full in self._own.full_names.items()
            if fits(block, "model", full) and not fits(block, "model", short)
        ]

    def _changed(self) -> int:
        self._own.version += 1
        self._tracker.changes.blocks_changed = True
        return self._own.version


def fits(block: StoredBlock, key: str, value: str) -> bool:
    """True also if the block has no such matcher."""
    pattern = block.matchers.get(key)
    if pattern is None:
        return True
    return pattern == value if key in block.literal else matches(pattern, value)


def _key(by: str, matchers: dict[str, str]) -> object:
    return by, frozenset(matchers.items())
