"""Which nodes are alive, what each holds, and what each should hold.

Every node writes a report to a bucket each second, and reads the others'. A node is alive while its
reports keep coming, so no clocks are compared. Any node that finds the placement out of date
replaces it, by compare-and-set. Nothing here decides what is in a log: a wrong view costs a
needless copy at worst.
"""

import secrets
import time
from dataclasses import dataclass
from typing import Literal

import msgspec

from hub.log.jetstream import NO_STREAM, Bucket
from hub.node.cluster.placement import Placed, place

_SILENT_SECONDS = 5
# While this node cannot report, perhaps none can. So a longer gap counts as no more than this.
_LONGEST_GAP_SECONDS = 1.5
_REPORT = "node."
_PLACEMENT = "placement"
_FIRST = "first."
# A report that is this old by the writer's clock is dead at first sight.
_STALE_MS = 30_000
_FORGET_SECONDS = 600

# `leaving` is as whole as `whole`, but no other node may let go on the strength of it.
CopyState = Literal["none", "copying", "whole", "leaving", "failed"]


class Copy(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a node has of a project in its settings."""

    state: CopyState = "none"
    log_id: str = ""
    # If its history is not whole, the time from which it is.
    since_ms: int = 0
    problem: str | None = None

    @property
    def serves(self) -> bool:
        return self.state in ("whole", "leaving")


class Report(msgspec.Struct, omit_defaults=True):
    name: str
    version: str
    at_ms: int
    copies: int
    projects: dict[str, Copy]
    url: str | None = None
    # The id of the process that last used this node's folder.
    replaces: str | None = None
    has_left: bool = False


class Placement(msgspec.Struct):
    # Tells this cluster's cookie from another's.
    cluster: str = ""
    # The ids of the nodes that it was made for.
    nodes: list[str] = []
    projects: Placed = {}


class _Turn(msgspec.Struct):
    """The node that is opening a project which has no holder, and its latest report by then."""

    node: str
    revision: int


@dataclass
class Member:
    id: str
    report: Report
    revision: int
    is_alive: bool
    silent_seconds: float = 0

    def copy_of(self, project: str) -> Copy:
        return self.report.projects.get(project, Copy())


class Roster:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.placement = Placement()
        self._reported_at = time.monotonic()
        self._placed_for: object = None

    def on_value(self, key: str, value: bytes, revision: int) -> None:
        if key == _PLACEMENT:
            self.placement = msgspec.json.decode(value, type=Placement)
        elif key.startswith(_REPORT):
            id, report = key.removeprefix(_REPORT), msgspec.json.decode(value, type=Report)
            is_stale = id not in self.members and time.time() * 1000 - report.at_ms > _STALE_MS
            self.members[id] = Member(id, report, revision, not (report.has_left or is_stale))

    @property
    def alive(self) -> list[Member]:
        return [member for member in self.members.values() if member.is_alive]

    def holders(self, project: str) -> list[Member]:
        return [member for member in self.alive if member.copy_of(project).serves]

    def placed(self, project: str) -> list[str]:
        return self.placement.projects.get(project, [])

    async def report(self, bucket: Bucket, id: str, report: Report) -> int:
        """Write this node's report, and read the others'. Returns its revision."""
        before = list(self.members.values())
        revision = await bucket.put(_REPORT + id, msgspec.json.encode(report))
        now = time.monotonic()
        gap, self._reported_at = now - self._reported_at, now
        # A new report has replaced its node's `Member`, so this reaches only the silent.
        for member in before:
            member.silent_seconds += min(gap, _LONGEST_GAP_SECONDS)
        replaced = {member.report.replaces for member in self.members.values()}
        for member in self.alive:
            member.is_alive = member.silent_seconds < _SILENT_SECONDS and member.id not in replaced
        return revision

    async def update_placement(self, bucket: Bucket) -> None:
        alive = sorted(self.alive, key=lambda member: member.id)
        inputs = self.placement, [(member.id, member.report.projects) for member in alive]
        if inputs == self._placed_for:
            return

        def changed(stored: bytes | None) -> bytes:
            before = msgspec.json.decode(stored or b"{}", type=Placement)
            return msgspec.json.encode(self._next(before))

        if self._next(self.placement) != self.placement:
            await bucket.change(_PLACEMENT, changed)
        self._placed_for = inputs

    def _next(self, before: Placement) -> Placement:
        if any(id not in self.members for id in before.nodes) and before != self.placement:
            # It was made for a node whose first report this one has yet to read.
            return before
        alive = sorted(self.alive, key=lambda member: member.id)
        able: Placed = {}
        stored = set()
        for member in alive:
            for project, copy in member.report.projects.items():
                if copy.state != "failed":
                    able.setdefault(project, []).append(member.id)
                if copy.state != "none":
                    stored.add((project, member.id))
        heirs = {member.report.replaces: member.id for member in alive}
        inherited = {
            project: list(dict.fromkeys(heirs.get(id, id) for id in ids))
            for project, ids in before.projects.items()
        }
        copies = max((member.report.copies for member in alive), default=1)
        return Placement(
            before.cluster or secrets.token_hex(3),
            [member.id for member in alive],
            place(inherited, able, stored, copies),
        )

    async def may_open(self, bucket: Bucket, project: str, id: str, revision: int) -> bool:
        """Whether a node may take up a project now. With no holder, one node goes first.

        That node may have to make the stream, and NATS 2.9 tells each of several that try at once
        that its own configuration has won. None goes while another has the files of a stream that
        is missing, or an empty project would take the place of that one.
        """
        if self.holders(project):
            return True
        if any(NO_STREAM in (member.copy_of(project).problem or "") for member in self.alive):
            return False
        own = turn = _Turn(id, revision)

        def changed(stored: bytes | None) -> bytes:
            nonlocal turn
            turn = msgspec.json.decode(stored, type=_Turn) if stored else own
            if turn.node == id or self._is_over(turn, project, revision):
                turn = own
            return msgspec.json.encode(turn)

        await bucket.change(_FIRST + project, changed)
        return turn is own

    def _is_over(self, turn: _Turn, project: str, read_through: int) -> bool:
        member = self.members.get(turn.node)
        if member is None:
            return turn.revision < read_through
        has_ended = member.copy_of(project).state in ("none", "failed")
        return not member.is_alive or (has_ended and member.revision > turn.revision)

    async def forget_the_dead(self, bucket: Bucket) -> None:
        for member in list(self.members.values()):
            if member.silent_seconds > _FORGET_SECONDS:
                await bucket.remove(_REPORT + member.id, member.revision)
                if self.members[member.id] is member:
                    del self.members[member.id]
