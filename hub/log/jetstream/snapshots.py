"""A project's latest snapshot, in an object store. With the stream, it is the whole project."""

import asyncio
import io
import os
from typing import IO, cast

import msgspec
from nats.js import JetStreamContext, api
from nats.js.errors import NotFoundError
from nats.js.object_store import ObjectStore

from hub.log.jetstream.connection import Connection
from hub.log.jetstream.stream import explaining_limits
from hub.wire.base import UnavailableError

# A download can stall without failing, so it gets a time that goes with its size.
_MIN_SECONDS = 5
_MIN_BYTES_A_SECOND = 1_000_000
# Some accounts refuse a bucket that has no limit, and NATS sets aside all that a limit allows.
# So the bucket starts at this size, and grows as snapshots do.
_SPARE_BYTES = 4 * 1024 * 1024


class Snapshot(msgspec.Struct, frozen=True):
    position: int
    # If its history is not whole, the time from which it is.
    since_ms: int | None = None
    # False for what the second format stored here: a checkpoint of live state alone.
    has_history: bool = True


def _described(info: api.ObjectInfo) -> Snapshot:
    found = msgspec.json.decode(info.description or "0", type=Snapshot | int)
    return Snapshot(found, has_history=False) if isinstance(found, int) else found


class Snapshots:
    def __init__(self, connection: Connection, stream: str, log_id: str) -> None:
        self._connection, self._log_id = connection, log_id
        self._bucket = f"{stream}-checkpoint"
        self._stream = f"OBJ_{self._bucket}"
        self._replicas = 1

    async def open(self, js: JetStreamContext, replicas: int) -> ObjectStore:
        """The bucket, which is made if there is none."""
        self._replicas = replicas
        try:
            return await js.object_store(self._bucket)
        except NotFoundError:
            with explaining_limits(self._bucket):
                return await js.create_object_store(
                    self._bucket, replicas=replicas, max_bytes=_SPARE_BYTES
                )

    async def put(self, snapshot: Snapshot, content: IO[bytes]) -> None:
        """Store a file, and remove all that was stored before."""
        size = content.seek(0, os.SEEK_END)
        content.seek(0)
        async with self._connection.jetstream() as js:
            store = await self.open(js, self._replicas)
            before = (await store.status()).stream_info
            wanted = before.config.evolve(num_replicas=self._replicas)
            # The snapshot before stays until this one is whole, and each part has a header.
            needed = before.state.bytes + size * 21 // 20 + _SPARE_BYTES // 2
            if 0 < (wanted.max_bytes or 0) < needed:
                wanted = wanted.evolve(max_bytes=needed + _SPARE_BYTES)
            if wanted != before.config:
                with explaining_limits(self._bucket):
                    await js.update_stream(wanted)
            options = api.ObjectMetaOptions(max_chunk_size=self._connection.part_bytes)
            description = msgspec.json.encode(snapshot).decode()
            meta = api.ObjectMeta(description=description, options=options)
            await store.put(self._log_id, cast(io.BufferedIOBase, content), meta)
            # Also drops what a hub left behind when it died during an upload.
            if before.state.last_seq:
                await js.purge_stream(self._stream, seq=before.state.last_seq + 1)

    async def find(self) -> Snapshot | None:
        """What is stored, unless parts of it are missing."""
        async with self._connection.jetstream() as js:
            try:
                info = await (await js.object_store(self._bucket)).get_info(self._log_id)
            except NotFoundError:
                return None
            parts = f"$O.{self._bucket}.C.{info.nuid}"
            counts = (await js.stream_info(self._stream, parts)).state.subjects or {}
        return _described(info) if counts.get(parts) == info.chunks else None

    async def get(self, expected: Snapshot, content: IO[bytes]) -> None:
        """Write the snapshot to a file. Raises `UnavailableError` if it has been replaced."""
        async with self._connection.jetstream() as js:
            store = await js.object_store(self._bucket)
            size = (await store.get_info(self._log_id)).size or 0
            async with asyncio.timeout(_MIN_SECONDS + size / _MIN_BYTES_A_SECOND):
                found = await store.get(self._log_id, cast(io.BufferedIOBase, content))
        if _described(found.info) != expected:
            raise UnavailableError("the snapshot has been replaced")
        content.seek(0)
