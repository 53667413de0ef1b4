"""A JetStream bucket of which each hub keeps a copy, by reading it as the stream that it is.

As with the log there is no consumer, and so nothing to repair when a server dies.
"""

import asyncio
from collections.abc import Callable

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from hub.log.jetstream.connection import REQUEST_SECONDS, Connection
from hub.log.jetstream.stream import explaining_limits, with_replicas

# Some accounts refuse a bucket that has no limit.
_BYTES = 8 * 1024 * 1024
_WRONG_REVISION = (10071, 10164)
_LAG_SECONDS = 0.02


class Bucket:
    def __init__(
        self,
        connection: Connection,
        name: str,
        replicas: int | None,
        on_value: Callable[[str, bytes, int], None],
    ) -> None:
        """`on_value` gets each key, value and revision that is read, in the order of writing."""
        self._connection, self._name, self._replicas = connection, name, replicas
        self._stream, self._prefix = f"KV_{name}", f"$KV.{name}."
        self._on_value = on_value
        self._read = 0
        self._reading = asyncio.Lock()

    async def open(self) -> None:
        """Make the bucket if there is none."""
        async with self._connection.jetstream() as js:

            async def create(replicas: int) -> None:
                await js.create_key_value(
                    bucket=self._name, replicas=replicas, direct=True, max_bytes=_BYTES
                )

            with explaining_limits(self._name):
                try:
                    config = (await js.stream_info(self._stream)).config
                except NotFoundError:
                    await with_replicas(create, self._replicas, self._connection)
                    return
                if self._replicas not in (None, config.num_replicas):
                    await js.update_stream(config.evolve(num_replicas=self._replicas))

    async def put(self, key: str, value: bytes) -> int:
        """Write a value, and read all that came before it. Returns its revision."""
        async with self._connection.jetstream() as js:
            read = self._read
            revision = (await js.publish(self._prefix + key, value)).seq
            if revision <= read:
                # The bucket has been made anew.
                self._read = 0
            await self._read_through(js, revision)
        return revision

    async def change(self, key: str, changed: Callable[[bytes | None], bytes]) -> None:
        """Replace a value by compare-and-set. `changed` is called again if another hub won."""
        subject = self._prefix + key
        async with self._connection.jetstream() as js:
            while True:
                try:
                    found = await js.get_last_msg(self._stream, subject)
                except NotFoundError:
                    found = api.RawStreamMsg(seq=0)
                value, revision = changed(found.data), found.seq or 0
                if value == found.data:
                    break
                try:
                    expected = {api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(revision)}
                    revision = (await js.publish(subject, value, headers=expected)).seq
                    break
                except APIError as error:
                    if error.err_code not in _WRONG_REVISION:
                        raise
            await self._read_through(js, revision)

    async def remove(self, key: str, revision: int) -> None:
        """Remove a key, unless it has been written since. No hub is told."""
        async with self._connection.jetstream() as js:
            await js.purge_stream(self._stream, seq=revision + 1, subject=self._prefix + key)

    async def catch_up(self) -> None:
        """Read all that has been written so far."""
        async with self._connection.jetstream() as js:
            await self._read_through(js, (await js.stream_info(self._stream)).state.last_seq)

    async def _read_through(self, js: JetStreamContext, revision: int) -> None:
        async with self._reading, asyncio.timeout(REQUEST_SECONDS) as patience:
            while self._read < revision:
                try:
                    found = await js.get_msg(
                        self._stream, self._read + 1, f"{self._prefix}>", direct=True, next=True
                    )
                except NotFoundError:
                    # The replica that answered lags.
                    await asyncio.sleep(_LAG_SECONDS)
                    continue
                self._read = found.seq or 0
                patience.reschedule(asyncio.get_running_loop().time() + REQUEST_SECONDS)
                if found.data:
                    key = (found.subject or "").removeprefix(self._prefix)
                    self._on_value(key, found.data, self._read)
