"""The log protocol, on a stream that several hubs share.

Every hub sees the same entries in the same order. `append` returns once a majority of the stream's
replicas have the entry; whether they have synced it is NATS's `sync_interval` setting. A hub never
appends to a stream that is not its data folder's, or that has lost entries which the folder holds.
If the stream has dropped entries that a hub still needs, the hub goes on from a shared checkpoint.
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

from hub.log.jetstream.checkpoints import Checkpoints
from hub.log.jetstream.connection import Broker, Connection
from hub.log.jetstream.lease import Lease
from hub.log.jetstream.reader import PART, EntryReader, ExpiredError
from hub.log.jetstream.stream import StreamPlan, explaining_limits
from hub.storage import UnusableDataError
from hub.wire.base import UnavailableError

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.1
_RETRY_SECONDS = 0.25
_CHECK_SECONDS = 2
# Longer than an election: past this, the fault may lie with the server that this hub uses.
_STUCK_SECONDS = 12
# Every hub pays for each entry, so under load they should be few and large.
_BETWEEN_APPENDS_SECONDS = 0.004
_SYNC_SECONDS = 5
_LEFT_BEHIND = "the stream has dropped entries that this hub needs; it is waiting for a checkpoint"


class Rejoin(NamedTuple):
    """The data folder must take up this log, from a checkpoint if there is one."""

    log_id: str
    position: int = 0
    checkpoint: bytes | None = None


class JetStreamLog:
    """`log_id` and `position` are the data folder's. It works while `run` does."""

    def __init__(self, broker: Broker, plan: StreamPlan, log_id: str, position: int) -> None:
        self.id, self.node = log_id, secrets.token_hex(4)
        # Set when this log can go no further with the data folder as it is.
        self.rejoin: Rejoin | None = None
        self.max_bytes = plan.max_bytes or plan.least_bytes
        self._plan, self._replicas, self._start = plan, 1, position
        self._connection = Connection(broker, f"livehub-{self.node}")
        self._reader = EntryReader(self._connection, plan.name, plan.subject(log_id))
        self._checkpoints = Checkpoints(self._connection, plan.name, log_id)
        self.lease = Lease(self._connection, plan.name, self.node, lambda: self._replicas)
        self._problem: str | None = None
        self._attached = asyncio.Event()
        self._verified = self._left_behind = False
        self._failing_since: float | None = None
        self._appended_at = 0.0
        self._to_upload: tuple[int, Callable[[], bytes]] | None = None

    @property
    def problem(self) -> str | None:
        return self._problem or (_LEFT_BEHIND if self._left_behind else None)

    async def run(self) -> None:
        """Stay connected. Raises `UnusableDataError` if the stream is not this folder's."""
        checked_at = 0.0
        while self.rejoin is None:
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
                await asyncio.sleep(_WATCH_SECONDS)
            except UnavailableError as error:
                if not self._attached.is_set():
                    self._problem = str(error)
                    self._failing_since = self._failing_since or now
                await asyncio.sleep(_RETRY_SECONDS)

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
                        alone = self._connection.client.is_lone_server
                        await self._plan.create(js, on_lone_server=alone)
                    except APIError:
                        if await self._plan.find(js) is None:
                            raise
                # Hubs that start together each propose an id: the next look sees which won.
                return
            if info is None:
                self._attached.clear()
                raise UnavailableError(
                    f"NATS has no stream {self._plan.name}, which this hub's data folder follows"
                )
            if not self.id:
                self.rejoin = Rejoin(self._plan.log_id(info.config))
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
        if info.state.last_seq < self._start:
            # A leader that has just been elected may not have applied everything yet.
            await asyncio.sleep(_CHECK_SECONDS)
            if (await js.stream_info(self._plan.name)).state.last_seq < self._start:
                raise self._rewound()
        config = await self._plan.adjust(js, info.config)
        self._replicas = config.num_replicas or 1
        self.max_bytes = max(config.max_bytes or 0, self._plan.least_bytes)
        # Without these no alert is delivered and no hub can join later, so the hub is not healthy.
        await self.lease.open(js)
        await self._checkpoints.open(js, self._replicas)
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
                reached = max(self._start, self._reader.position)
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
            self._left_behind = True
            while self.rejoin is None:
                with contextlib.suppress(UnavailableError):
                    found = await self._checkpoints.get(at_least=expired.position)
                    if found:
                        self.rejoin = Rejoin(self.id, *found)
                await asyncio.sleep(_RETRY_SECONDS)
        await asyncio.Event().wait()

    async def sync(self) -> None:
        """Wait, though not for long, until all that the stream holds now has been followed."""
        with contextlib.suppress(UnavailableError, TimeoutError):
            async with self._connection.jetstream() as js:
                info = await js.stream_info(self._plan.name)
            async with asyncio.timeout(_SYNC_SECONDS):
                await self._reader.reach(info.state.last_seq)

    async def release(self, position: int, checkpoint: Callable[[], bytes]) -> None:
        self._to_upload = position, checkpoint

    async def erase_released(self) -> None:
        """The entries are on the NATS servers, and never in the data folder."""

    async def share_checkpoints(self) -> None:
        """Upload the latest checkpoint, for ever. One hub is enough: the lease holder."""
        warned = False
        while True:
            await asyncio.sleep(_CHECK_SECONDS if warned else _WATCH_SECONDS)
            try:
                latest = self._to_upload
                if latest is not None:
                    await self._checkpoints.put(*latest, self._replicas)
                    if self._to_upload is latest:
                        self._to_upload = None
                warned = False
            except UnavailableError as error:
                if not warned:
                    logger.warning("Cannot share a checkpoint: %s. Retrying.", error)
                warned = True

    async def close(self) -> None:
        await self.lease.give_up()
        await self._connection.close()
