"""What belongs to the process: the settings, access, and the care of its project.

The node outlives its project. One that fails, or must rejoin its cluster, is opened again from
disk, and requests wait for it. No request goes on using a project that has been closed.
"""

import asyncio
import contextlib
import gc
import logging
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from hub.node.access.checks import Access
from hub.project import Project, open_project
from hub.project.interrupts import Interrupts
from hub.settings import Settings
from hub.wire.base import InvalidInputError, UnavailableError

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1
# How long a request waits for the project to open, and may go on once it is closing.
_OPENING_SECONDS = 10
_CLOSING_SECONDS = 1
# SQLite needs about this much for its journals before it can even read.
_NEEDED_BYTES = 1024 * 1024
_DISK_FULL = "the disk of the data folder is full; the hub will start when it has room"


class Node:
    def __init__(self, settings: Settings, access: Access, *, demo: bool = False) -> None:
        self.settings, self.access, self._demo = settings, access, demo
        # Set once the first attempt to open the project has given requests something to hear.
        self.started = asyncio.Event()
        # The project, or why there is none. It is pending while the project opens.
        self._project: asyncio.Future[Project | str] = asyncio.Future()
        self._requests = Interrupts(lambda: UnavailableError("the hub is restarting"))

    @contextlib.asynccontextmanager
    async def use_project(self, *, socket: bool = False) -> AsyncIterator[Project]:
        """Raises `UnavailableError` if there is no project, or if it closes during the block."""
        if not self._project.done():
            await asyncio.wait([self._project], timeout=_OPENING_SECONDS)
        project = self._project.result() if self._project.done() else "the hub is starting"
        if isinstance(project, str):
            raise UnavailableError(project)
        async with self._requests.block("socket" if socket else "request"):
            yield project

    async def run(self, stop: asyncio.Event) -> None:
        """Keep the project open until `stop`. Raises only what a person must mend."""
        try:
            while not stop.is_set():
                try:
                    await self._hold_project(stop)
                except InvalidInputError as error:
                    if not _is_full(self.settings.folder):
                        raise
                    logger.error("The disk is full, so the hub waits for room: %s", error)
                    await self._wait_for_room(stop)
        finally:
            self._offer("the hub is stopping")

    async def _hold_project(self, stop: asyncio.Event) -> None:
        async with open_project(self.settings.project, demo=self._demo) as project:
            self.access.open(project.id)
            gc.freeze()
            self._offer(project)
            self.started.set()
            try:
                await _first_of(stop, project.needs_reopen)
            finally:
                self._project = asyncio.Future()
                project.begin_closing()
                await self._end_requests()
                gc.unfreeze()
        if project.failed:
            await _first_of(stop, seconds=_RETRY_SECONDS)

    async def _wait_for_room(self, stop: asyncio.Event) -> None:
        self._offer(_DISK_FULL)
        self.started.set()
        while _is_full(self.settings.folder) and not stop.is_set():
            await _first_of(stop, seconds=_RETRY_SECONDS)

    def _offer(self, project: Project | str) -> None:
        if self._project.done():
            self._project = asyncio.Future()
        self._project.set_result(project)

    async def _end_requests(self) -> None:
        self._requests.interrupt("socket")
        await self._requests.ended(_CLOSING_SECONDS)
        self._requests.interrupt("request")
        await self._requests.ended(_CLOSING_SECONDS)


def _is_full(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free < _NEEDED_BYTES


async def _first_of(*events: asyncio.Event, seconds: float | None = None) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
