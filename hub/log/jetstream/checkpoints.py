"""The cluster's latest checkpoint, in an object store, for hubs that the stream has left behind."""

import asyncio
import io
import zlib
from collections.abc import Callable

from nats.js import JetStreamContext, api
from nats.js.errors import NotFoundError
from nats.js.object_store import ObjectStore

from hub.log.jetstream.connection import Connection
from hub.log.jetstream.stream import explaining_limits

# A download can stall without failing, so it gets a time that goes with its size.
_MIN_SECONDS = 5
_MIN_BYTES_A_SECOND = 1_000_000
# Some accounts refuse a bucket that has no limit, and NATS sets aside all that a limit allows.
# So the bucket starts at this size, and grows as checkpoints do.
_SPARE_BYTES = 4 * 1024 * 1024


class Checkpoints:
    def __init__(self, connection: Connection, stream: str, log_id: str) -> None:
        self._connection, self._log_id = connection, log_id
        self._bucket = f"{stream}-checkpoint"

    async def open(self, js: JetStreamContext, replicas: int) -> ObjectStore:
        """The checkpoints' bucket, which is made if there is none."""
        try:
            return await js.object_store(self._bucket)
        except NotFoundError:
            with explaining_limits(self._bucket):
                return await js.create_object_store(
                    self._bucket, replicas=replicas, max_bytes=_SPARE_BYTES
                )

    async def put(self, position: int, checkpoint: Callable[[], bytes], replicas: int) -> None:
        packed = await asyncio.to_thread(lambda: zlib.compress(checkpoint(), 1))
        async with self._connection.jetstream() as js:
            store = await self.open(js, replicas)
            before = (await store.status()).stream_info
            wanted = before.config.evolve(num_replicas=replicas)
            # The checkpoint before stays until this one is whole, and each part has a header.
            needed = before.state.bytes + len(packed) * 5 // 4 + _SPARE_BYTES // 2
            if 0 < (wanted.max_bytes or 0) < needed:
                wanted = wanted.evolve(max_bytes=needed + _SPARE_BYTES)
            if wanted != before.config:
                with explaining_limits(self._bucket):
                    await js.update_stream(wanted)
            options = api.ObjectMetaOptions(max_chunk_size=self._connection.part_bytes)
            meta = api.ObjectMeta(description=str(position), options=options)
            await store.put(self._log_id, packed, meta)
            # Also drops what a hub left behind when it died during an upload.
            if before.state.last_seq:
                await js.purge_stream(f"OBJ_{self._bucket}", seq=before.state.last_seq + 1)

    async def get(self, at_least: int) -> tuple[int, bytes] | None:
        """The checkpoint and its position, if there is one at or past a position."""
        packed = io.BytesIO()
        async with self._connection.jetstream() as js:
            try:
                store = await js.object_store(self._bucket)
                info = await store.get_info(self._log_id)
                if int(info.description or 0) < at_least:
                    return None
                timeout = _MIN_SECONDS + (info.size or 0) / _MIN_BYTES_A_SECOND
                async with asyncio.timeout(timeout):
                    info = (await store.get(self._log_id, packed)).info
            except NotFoundError:
                return None
        position = int(info.description or 0)
        if position < at_least or packed.tell() != info.size:
            return None
        return position, await asyncio.to_thread(zlib.decompress, packed.getvalue())
