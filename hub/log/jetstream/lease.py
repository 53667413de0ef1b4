"""Lets one hub at a time do a job, through compare-and-set on a JetStream key.

The holder rewrites the key every second. Another hub takes it once it has watched the same
revision for longer than the holder may work without renewing, so no two clocks are compared.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from nats.js import JetStreamContext
from nats.js.errors import NotFoundError
from nats.js.kv import KeyValue

from hub.log.jetstream.connection import Connection
from hub.log.jetstream.stream import explaining_limits
from hub.wire.base import UnavailableError

logger = logging.getLogger(__name__)

Job = Callable[[], Coroutine[Any, Any, None]]
_KEY = "holder"
# Far more than its one key needs. Some accounts refuse a bucket that has no limit.
_BUCKET_BYTES = 1024 * 1024
# As fractions of the term: how long a claim holds, and how often to renew or to try again.
_VALID, _RENEW, _POLL = 0.8, 0.2, 0.05
_WARN_EVERY_SECONDS = 60


class Lease:
    def __init__(
        self,
        connection: Connection,
        stream: str,
        node: str,
        replicas: Callable[[], int],
        term: float = 5,
    ) -> None:
        self._connection, self._replicas, self._term = connection, replicas, term
        self._bucket, self._node = f"{stream}-lease", node.encode()
        self._bound: tuple[object, KeyValue] | None = None
        self._revision = 0
        self._seen = (0, 0.0)
        self._valid_until = self._answered_at = self._warn_at = 0.0
        self._now = asyncio.get_running_loop().time

    @property
    def held(self) -> bool:
        return self._now() < self._valid_until

    async def run(self, job: Job, eligible: Callable[[], bool]) -> None:
        """For ever: seek the lease while `eligible`, and run the job only while it is held."""
        while True:
            if eligible() and await self._claim(self._node):
                await self._hold(job, eligible)
            await asyncio.sleep(self._term * _POLL)

    async def _hold(self, job: Job, eligible: Callable[[], bool]) -> None:
        async with asyncio.TaskGroup() as group:
            working = group.create_task(job())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._valid_until) as term:
                    renewed = True
                    while True:
                        await asyncio.sleep(self._term * (_RENEW if renewed else _POLL))
                        renewed = eligible() and await self._claim(self._node)
                        if renewed:
                            term.reschedule(self._valid_until)
            working.cancel()

    async def _claim(self, holder: bytes) -> bool:
        """Write the holder's name, if the lease is free or this hub's."""
        try:
            async with self._connection.jetstream() as js:
                bucket = await self.open(js)
                revision = self._revision or await self._free_revision(bucket)
                if revision is None:
                    self._answered_at = self._now()
                    return False
                asked_at, self._revision = self._now(), 0
                self._revision = await bucket.update(_KEY, holder, revision)
        except UnavailableError as error:
            # The bucket may be gone. Looking is slow during an election, so that comes last.
            if self._now() - self._answered_at > 2 * self._term:
                self._bound = None
                self._warn(error)
            return False
        self._answered_at = asked_at
        self._valid_until = asked_at + self._term * _VALID
        return self.held

    def _warn(self, error: UnavailableError) -> None:
        if self._now() > self._warn_at:
            self._warn_at = self._now() + _WARN_EVERY_SECONDS
            logger.warning("Cannot take the lease, so this hub delivers no alerts: %s.", error)

    async def _free_revision(self, bucket: KeyValue) -> int | None:
        try:
            entry = await bucket.get(_KEY)
            holder, revision = entry.value, entry.revision or 0
        except NotFoundError as error:
            # A key that someone deleted leaves a marker, which has a revision.
            holder, revision = None, getattr(getattr(error, "entry", None), "revision", 0)
        if self._seen[0] != revision:
            self._seen = revision, self._now()
        lapsed = self._now() - self._seen[1] > self._term
        return revision if lapsed or not holder or holder == self._node else None

    async def open(self, js: JetStreamContext) -> KeyValue:
        """The lease's bucket, which is made if there is none."""
        client, replicas = self._connection.client, self._replicas()
        if self._bound is None or self._bound[0] is not client:
            try:
                bucket = await js.key_value(self._bucket)
            except NotFoundError:
                with explaining_limits(self._bucket):
                    bucket = await js.create_key_value(
                        bucket=self._bucket, replicas=replicas, direct=True, max_bytes=_BUCKET_BYTES
                    )
            config = (await bucket.status()).stream_info.config
            if (config.num_replicas or 1) < replicas:
                await js.update_stream(config.evolve(num_replicas=replicas))
            self._bound = client, bucket
        return self._bound[1]

    async def give_up(self) -> None:
        """Once `run` has ended, spare the next holder its wait."""
        if self.held:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._claim(b"")
        self._valid_until = 0
