"""Opens a data folder, and runs a hub on it for the length of a `with` block."""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncIterator

import msgspec

from hub import storage
from hub.history.retention import Retention
from hub.history.schema import FILE
from hub.history.store import Store, read_saved
from hub.log import sqlite
from hub.service.hub import Hub
from hub.settings import Settings


@contextlib.asynccontextmanager
async def open_hub(settings: Settings, *, demo: bool = False) -> AsyncIterator[Hub]:
    folder, retention = settings.folder, Retention(settings.retain, settings.max_size)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(storage.locked(folder))
        # Both files are checked before either is opened for writing.
        saved = read_saved(folder)
        sqlite.check(folder, saved.log_id, saved.checkpoint_position, saved.position)
        try:
            store = stack.enter_context(contextlib.closing(Store(folder, retention)))
            log = sqlite.SqliteLog(folder, saved.position, retention.journal_bytes)
            stack.push_async_callback(log.close)
            if saved.log_id != log.id:
                store.bind(log.id, saved.since_ms)
            hub = Hub(settings, log, store, saved, demo=demo)
        except sqlite3.Error as error:
            raise storage.UnusableDataError(f"cannot write to {folder} ({error})") from None
        except msgspec.DecodeError as error:
            raise storage.damaged(folder / FILE, error) from None
        del saved
        # A task that fails takes the hub down with it: a hub that limps would look healthy.
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(task) for task in hub.tasks()]
            try:
                await _until_ready_or_stuck(hub)
                yield hub
                await hub.close()
            finally:
                for task in tasks:
                    task.cancel()
        await hub.recorder.finish()


async def _until_ready_or_stuck(hub: Hub) -> None:
    """A hub that cannot write starts all the same, to say why and to recover."""
    while not (hub.ready.is_set() or hub.sequencer.problem or hub.recorder.problem):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(hub.ready.wait(), 0.1)
