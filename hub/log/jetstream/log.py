"""The log protocol, on a stream that several hubs share.

Every hub sees the same entries in the same order. `append` returns once a majority of the stream's
replicas have the entry; whether they have synced it is NATS's `sync_interval` setting. A hub never
appends to a stream that is not its data folder's, or that has lost entries which the folder holds.
If the stream has dropped entries that a hub still needs, the hub goes on from a snapshot.
"""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from nats.js import JetStreamContext, api
from nats.js.errors import APIError

from hub.log import LeftBehindError
from hub.log.jetstream.connection import Broker, Connection
from hub.log.jetstream.lease import Lease
from hub.log.jetstream.reader import PART, EntryReader, ExpiredError
from hub.log.jetstream.snapshots import Snapshots
from hub.log.jetstream.stream import StreamPlan, explaining_limits
from hub.storage import UnusableDataError
from hub.wire.base import UnavailableError

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.25
_RETRY_SECONDS = 0.25
_CHECK_SECONDS = 2
# Longer than an election: past this, the fault may lie with the server that this hub uses.
_STUCK_SECONDS = 12
# Every hub pays for each entry, so under load they should be few and large.
_BETWEEN_APPENDS_SECONDS = 0.004
_SYNC_SECONDS = 5
NO_STREAM = "NATS has no stream"
_LEFT_BEHIND = "the stream has dropped entries that this hub needs; it is waiting for a snapshot"


class Extent(NamedTuple):
    """The positions that a stream holds."""

    first: int
    last: int
    is_half_full: bool


class JetStreamLog:
    """`log_id` and `position` are the data folder's. It works while `run` does."""

    def __init__(self, broker: Broker, plan: StreamPlan, log_id: str, position: int) -> None:
        self.id, self.node = log_id, secrets.token_hex(4)
        # Set when the stream has dropped something that is needed to get past `needs_through`.
        self.left_behind = asyncio.Event()
        self.needs_through = 0
        # Told of each checkpoint, and of the position through which entries must leave the stream.
        self.on_release: Callable[[], None] = lambda: None
        self.on_erase: Callable[[int], None] = lambda _: None
        self.max_bytes = plan.max_bytes or plan.least_bytes
        self._plan, self._replicas, self.opened_at = plan, 1, position
        self._connection = Connection(broker, f"livehub-{self.node}")
        self._reader = EntryReader(self._connection, plan.name, plan.subject(log_id))
        self.snapshots = Snapshots(self._connection, plan.name, log_id)
        self.lease = Lease(self._connection, plan.name, self.node, lambda: self._replicas)
        self._problem: str | None = None
        self._attached = asyncio.Event()
        self._verified = False
        self._found_id: str | None = None
        self._failing_since: float | None = None
        self._appended_at = 0.0
        self._released = position

    @property
    def problem(self) -> str | None:
        return self._problem or (_LEFT_BEHIND if self.left_behind.is_set() else None)

    async def run(self) -> str:
        """Stay connected. Raises `UnusableDataError` if the stream is not this folder's.

        It returns only for a folder that follows no log yet, with the id of the stream's.
        """
        checked_at = 0.0
        while self._found_id is None:
            now, failing_since = time.monotonic(), self._failing_since
            stuck = failing_since is not None and now - failing_since > _STUCK_SECONDS
            try:
                if stuck or not self._connection.is_open:
                    self._attached.clear()
                    self._failing_since = None
                    await self._connect()
                check_is_due = self._failing_since and now - checked_at > _CHECK_SECONDS
                if check_is_due or not self._attached.is_set():
                    checked_at = now
                    await self._attach()
                if self._attached.is_set():
                    await asyncio.sleep(_WATCH_SECONDS)
            except UnavailableError as error:
                if not self._attached.is_set():
                    self._problem = str(error)
                    self._failing_since = self._failing_since or now
                await asyncio.sleep(_RETRY_SECONDS)
        return self._found_id

    async def _connect(self) -> None:
        await self._connection.open()
        if self.id:
            async with self._connection.jetstream():
                subject = self._plan.stored_subject(self.id)
                await self._connection.client.subscribe(subject, cb=self._reader.on_stored)
        # Until the stream is known to be ours, nothing may be appended. After that, appends are
        # not kept waiting for the answer, which needs another of NATS's elections than they do.
        if self._verified:
            self._problem = None
            self._attached.set()

    async def _attach(self) -> None:
        async with self._connection.jetstream() as js:
            info = await self._plan.find(js)
            if info is None and not self.id:
                with explaining_limits(self._plan.name):
                    try:
                        await self._plan.create(js, self._connection)
                    except APIError:
                        if await self._plan.find(js) is None:
                            raise
                # The next look finds its id.
                return
            if info is None:
                # A new connection must not make it look well again.
                self._verified = False
                self._attached.clear()
                raise UnavailableError(
                    f"{NO_STREAM} {self._plan.name}, which a node's data folder follows"
                )
            if not self.id:
                self._found_id = self._plan.log_id(info.config)
                return
            await self._verify(js, info)
        self._reader.note_head(info.state.last_seq)
        self._problem = None
        self._attached.set()

    async def _verify(self, js: JetStreamContext, info: api.StreamInfo) -> None:
        """Check that the stream goes with the data folder. The first time, also set up NATS."""
        if self._plan.log_id(info.config) != self.id:
            raise UnusableDataError(
                f"the data folder belongs to another log than the NATS stream {self._plan.name}; "
                "check --nats and --nats-stream, or give this hub an empty folder with --data"
            )
        if self._verified:
            return
        if info.state.last_seq < self.opened_at:
            # A leader that has just been elected may not have applied everything yet.
            await asyncio.sleep(_CHECK_SECONDS)
            if (await js.stream_info(self._plan.name)).state.last_seq < self.opened_at:
                raise self._rewound()
        config = await self._plan.adjust(js, info.config)
        self._replicas = config.num_replicas or 1
        self.max_bytes = max(config.max_bytes or 0, self._plan.least_bytes)
        # Without these no alert is delivered and no hub can join later, so the hub is not healthy.
        await self.lease.open(js)
        await self.snapshots.open(js, self._replicas)
        self._verified = True

    def _rewound(self) -> UnusableDataError:
        return UnusableDataError(
            f"the NATS stream {self._plan.name} has lost entries that the data folder holds; "
            "give this hub an empty folder with --data"
        )

    async def append(self, data: bytes) -> None:
        if not self._attached.is_set() and self._problem is None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._attached.wait()
        if self.problem == _LEFT_BEHIND:
            raise LeftBehindError(_LEFT_BEHIND)
        if self.problem or not self._attached.is_set():
            raise UnavailableError(self.problem or "cannot reach NATS: still connecting")
        pause = self._appended_at + _BETWEEN_APPENDS_SECONDS - time.monotonic()
        if pause > 0:
            await asyncio.sleep(pause)
        self._appended_at = time.monotonic()
        try:
            await self._publish(data)
        except UnavailableError:
            self._failing_since = self._failing_since or time.monotonic()
            raise
        self._failing_since = None

    async def _publish(self, data: bytes) -> None:
        subject, previous = self._plan.subject(self.id), 0
        async with self._connection.jetstream() as js:
            size = self._connection.part_bytes
            for start in range(0, len(data) or 1, size):
                message = PART.pack(start + size < len(data), previous) + data[start : start + size]
                reached = max(self.opened_at, self._reader.position)
                previous = (await js.publish(subject, message)).seq
                if previous <= reached:
                    raise self._rewound()
                self._reader.offer(previous, message)

    async def follow(self, after: int) -> AsyncIterator[tuple[int, bytes]]:
        await self._attached.wait()
        try:
            async for entry in self._reader.entries(after):
                yield entry
        except ExpiredError as expired:
            logger.info("This hub needs a snapshot, since the stream has dropped older entries.")
            self.needs_through = expired.position
            self.left_behind.set()
        await asyncio.Event().wait()

    async def sync(self) -> None:
        """Wait until all that the stream holds now has been followed, or raise."""
        last = (await self.extent()).last
        try:
            async with asyncio.timeout(_SYNC_SECONDS):
                await self._reader.reach(last)
        except TimeoutError:
            raise UnavailableError("this node is behind its stream") from None

    async def extent(self) -> Extent:
        async with self._connection.jetstream() as js:
            state = (await js.stream_info(self._plan.name)).state
        return Extent(state.first_seq, state.last_seq, state.bytes > self.max_bytes // 2)

    async def release(self, position: int) -> None:
        self._released = position
        self.on_release()

    async def erase_released(self) -> None:
        """They can go only once a snapshot stands for them, so this passes the job on."""
        self.on_erase(self._released)

    async def drop_through(self, position: int) -> None:
        async with self._connection.jetstream() as js:
            await self._plan.drop_through(js, position)

    async def close(self) -> None:
        await self.lease.give_up()
        await self._connection.close()
