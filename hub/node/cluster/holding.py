"""Takes up the projects that are placed on this node, and lets go of the others.

A node lets go in two steps. It reports that it is leaving, and then waits until each node that the
project is placed on has reported, after that, a copy with as much history as its own. Reports are
in one order, so two nodes can never both let go on the strength of each other's copy.
"""

from hub.log.jetstream import Bucket
from hub.node.cluster.roster import Copy, Roster
from hub.node.supervisor import Supervisor


class Holding:
    def __init__(self, roster: Roster, id: str) -> None:
        self._roster, self._id = roster, id
        # The revision of the first report which said that this node is leaving each project.
        self._leaving_since: dict[str, int] = {}

    def describe(self, supervisor: Supervisor) -> Copy:
        project = supervisor.project
        if not supervisor.is_held:
            return Copy("failed", problem=supervisor.problem) if supervisor.has_failed else Copy()
        if project is None:
            return Copy(
                "failed" if supervisor.has_failed else "copying", problem=supervisor.problem
            )
        health = project.queries.health()
        if health.error is not None:
            return Copy("failed" if project.cannot_store else "copying", problem=health.error)
        is_placed = self._id in self._roster.placed(supervisor.settings.name)
        return Copy("whole" if is_placed else "leaving", project.id, health.history_since_ms or 0)

    async def take_up(
        self, supervisors: dict[str, Supervisor], bucket: Bucket, revision: int
    ) -> None:
        """Call this, and `let_go`, once the report of that revision has been written."""
        for name, supervisor in supervisors.items():
            is_wanted = self._id in self._roster.placed(name) and not supervisor.is_held
            if is_wanted and await self._roster.may_open(bucket, name, self._id, revision):
                supervisor.hold()

    def let_go(
        self, supervisors: dict[str, Supervisor], reported: dict[str, Copy], revision: int
    ) -> None:
        self._leaving_since = {
            name: self._leaving_since.get(name, revision)
            for name, copy in reported.items()
            if copy.state == "leaving"
        }
        for name, supervisor in supervisors.items():
            if name in self._leaving_since and self._is_safe_elsewhere(name, reported[name]):
                supervisor.let_go()

    def _is_safe_elsewhere(self, name: str, own: Copy) -> bool:
        placed = self._roster.placed(name)
        confirmed = {
            member.id
            for member in self._roster.alive
            if member.revision > self._leaving_since[name] and _covers(member.copy_of(name), own)
        }
        return bool(placed) and confirmed.issuperset(placed)


def _covers(other: Copy, own: Copy) -> bool:
    return other.state == "whole" and other.log_id == own.log_id and other.since_ms <= own.since_ms
