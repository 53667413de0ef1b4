"""Thins the alert changes of an incident down to the few that tell a target about it.

Its first alert goes at once. Later ones are held, and the latest goes when `group-interval` has
passed. The last to resolve goes when the incident has. What is held is saved with the target's
cursor, so a restart neither loses a message nor starts the interval again.
"""

from msgspec.structs import replace

from hub.engine.changes import AlertChange
from hub.engine.records import Held
from hub.outputs.broadcast.alerts import AlertFeed
from hub.wire.alerts import Alert

# Past this many, an incident that has resolved no longer waits for the cursor to catch up.
_MAX_INCIDENTS = 10_000


class Grouping:
    def __init__(self, interval: int, feed: AlertFeed, held: dict[str, Held]) -> None:
        self._interval, self._feed = interval, feed
        self.held = dict(held)
        self._unsaved: dict[str, Held | None] = {}
        # For each incident that has resolved, a change by which all its own had been made.
        self._over_by: dict[str, int] = {}

    def admits(self, change: AlertChange, now: int) -> bool:
        """Whether to send a change now. If not, it is held."""
        id = change.alert.incident_id or ""
        held = self.held.get(id, Held())
        if change.alert.state == "resolved":
            self._set(id, replace(held, resolved=change.n))
        elif held.told_at is not None:
            self._set(id, replace(held, fired=change.n))
        else:
            self._set(id, replace(held, told_at=now))
            return True
        return False

    def note_owed(self, alert: Alert, now: int) -> None:
        """A change is sent because it was owed, as all that is firing is to a new target."""
        id = alert.incident_id or ""
        if alert.state == "firing" and id not in self.held:
            self._set(id, Held(told_at=now))

    def note_told(self, id: str, now: int, through: int) -> None:
        """A message has arrived, with the incident's figures as of this change."""
        if self._feed.is_open(id):
            self._set(id, replace(self.held.get(id, Held()), told_at=now, told_through=through))

    def release(self, now: int, through: int) -> list[int]:
        """The held changes that are due, given the target's cursor."""
        due = []
        for id, held in list(self.held.items()):
            if self._feed.is_open(id):
                has_grown = held.fired > held.told_through
                if has_grown and now >= (held.told_at or 0) + self._interval:
                    due.append(held.fired)
                    self._set(id, replace(held, told_at=now, fired=0))
                continue
            over_by = self._over_by.setdefault(id, self._feed.head)
            if through >= over_by or len(self.held) > _MAX_INCIDENTS:
                due += [held.resolved] if held.resolved else []
                del self.held[id], self._over_by[id]
                self._unsaved[id] = None
        return due

    def take_unsaved(self) -> dict[str, Held | None]:
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def _set(self, id: str, held: Held) -> None:
        self.held[id] = self._unsaved[id] = held
