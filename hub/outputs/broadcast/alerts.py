"""Alert changes, in order, for subscribers that each read at their own pace.

A subscriber is only a cursor: recent changes come from memory and older ones from history, so a
slow one costs nothing and misses nothing. A cursor is `LOG-N`: all up to change N has been sent.
While the alerts firing at N are being sent it is `LOG-N-K`: those announced up to change K have.
"""

import asyncio
import contextlib
import re
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from itertools import islice

from hub.engine.alerts.store import without_content
from hub.engine.changes import AlertChange
from hub.engine.state import State, trim
from hub.wire.alerts import Alert, AlertFrame, AlertHeartbeat, Gap, Incident

_RECENT = 2000
_MAX_DELETED = 100_000
# In a cluster, a cursor may come from a node that was a moment ahead of this one.
_CATCH_UP_SECONDS = 2
_CURSOR = re.compile(r"(.+?)-([0-9]{1,15})(?:-([0-9]{1,15}))?")

Frame = AlertFrame | AlertHeartbeat | Gap


class AlertFeed:
    def __init__(
        self,
        log_id: str,
        state: State,
        clock: Callable[[], int],
        stored_after: Callable[[int], Awaitable[list[AlertChange]]],
        stored_firing: Callable[[int, int], Awaitable[list[AlertChange]]],
        stored_incidents: Callable[[list[str]], Awaitable[list[Incident]]],
        heartbeat_ms: int = 15_000,
    ) -> None:
        self.subscribers = 0
        self._heartbeat_ms = heartbeat_ms
        self._log_id, self._state, self._clock = log_id, state, clock
        self._stored_after, self._stored_firing = stored_after, stored_firing
        self._stored_incidents = stored_incidents
        self._recent: deque[AlertChange] = deque(maxlen=_RECENT)
        # The ids of the runs deleted lately, whose alerts a slow reader may already hold.
        self._deleted: dict[str, None] = {}
        self._changed = asyncio.Event()
        self.closed = False

    @property
    def head(self) -> int:
        """The number of the latest change."""
        return self._state.alert_changes

    def cursor(self, n: int) -> str:
        return f"{self._log_id}-{n}"

    def publish(self, changes: list[AlertChange]) -> None:
        self._recent += changes
        self._changed.set()
        self._changed = asyncio.Event()

    def note_deleted(self, run_ids: Iterable[str]) -> None:
        self._deleted |= dict.fromkeys(run_ids)
        self._recent = deque((AlertChange(n, self.sendable(a)) for n, a in self._recent), _RECENT)
        trim(self._deleted, _MAX_DELETED)

    def sendable(self, alert: Alert) -> Alert:
        """Call this just before sending an alert, since its run may have been deleted."""
        return without_content(alert) if alert.run in self._deleted else alert

    def close(self) -> None:
        """End every subscription."""
        self.closed = True
        self.publish([])

    def firing(self) -> list[AlertChange]:
        """What a new subscriber is told first, by the change that announced each."""
        firing = self._state.firing.values()
        heard = [AlertChange(f.announced, f.alert) for f in firing if f.announced]
        return sorted(heard, key=lambda change: change.n)

    def is_open(self, incident_id: str) -> bool:
        return incident_id in self._state.incidents

    async def incidents(self, ids: set[str]) -> dict[str, Incident]:
        """Those of these incidents that are still known, as they are now."""
        found: dict[str, Incident] = {}
        asked: set[str] = set()
        # More may resolve while history is being read.
        while resolved := [id for id in ids - asked if not self.is_open(id)]:
            asked.update(resolved)
            found |= {each.id: each for each in await self._stored_incidents(resolved)}
        return found | {id: self._state.incidents[id].public for id in ids - asked}

    async def wait_past(self, n: int, timeout: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self.head <= n and not self.closed:
                    await self._changed.wait()

    async def after(self, n: int) -> list[AlertChange] | None:
        """The next changes there are, or None if the very next is no longer kept."""
        if n >= self.head:
            return []
        if self._recent and self._recent[0].n <= n + 1:
            return list(islice(reversed(self._recent), self.head - n))[::-1]
        stored = await self._stored_after(n)
        return stored if stored and stored[0].n == n + 1 else None

    async def subscribe(
        self, cursor: str | None, wanted: Callable[[Alert], bool]
    ) -> AsyncGenerator[Frame, None]:
        self.subscribers += 1
        try:
            place = None if cursor is None else await self._place(cursor)
            if cursor is not None and place is None:
                yield Gap()
            while not self.closed:
                n, owed = place or (self.head, self.firing())
                owed = [change for change in owed if wanted(change.alert)]
                for change in owed:
                    rest = "" if change is owed[-1] else f"-{change.n}"
                    yield AlertFrame(self.cursor(n) + rest, self.sendable(change.alert))
                async for frame in self._follow(n, wanted):
                    yield frame
                place = None
        finally:
            self.subscribers -= 1

    async def _place(self, cursor: str) -> tuple[int, list[AlertChange]] | None:
        match = _CURSOR.fullmatch(cursor)
        if match is None or match[1] != self._log_id:
            return None
        n = int(match[2])
        await self.wait_past(n - 1, _CATCH_UP_SECONDS)
        if n > self.head:
            return None
        return n, [] if match[3] is None else await self._rest_of_firing(int(match[3]), n)

    async def _rest_of_firing(self, sent: int, n: int) -> list[AlertChange]:
        """History has those that have ended since. The others may have changed, or outlived it."""
        stored = await self._stored_firing(sent, n)
        ended = [change for change in stored if change.alert.id not in self._state.firing]
        firing = [change for change in self.firing() if sent < change.n <= n]
        return sorted(ended + firing, key=lambda change: change.n)

    async def _follow(self, n: int, wanted: Callable[[Alert], bool]) -> AsyncGenerator[Frame, None]:
        """Every change after `n`, until a gap."""
        heartbeat_at = 0
        while not self.closed:
            if (changes := await self.after(n)) is None:
                yield Gap()
                return
            for change in changes:
                n = change.n
                if wanted(change.alert):
                    yield AlertFrame(self.cursor(n), self.sendable(change.alert))
            if (now := self._clock()) >= heartbeat_at:
                heartbeat_at = now + self._heartbeat_ms
                yield AlertHeartbeat(self.cursor(n), now)
            # A send need not yield, and a long replay must not hold up the loop.
            await asyncio.sleep(0)
            await self.wait_past(n, (heartbeat_at - self._clock()) / 1000)
