"""Keeps one project open.

A project that fails, or must rejoin its cluster, is opened again from disk, and requests wait for
it. No request goes on using a project that has been closed. In a cluster it is open only while this
node holds it, which a node that has its files does until it is told to let go.
"""

import asyncio
import contextlib
import logging
import shutil
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from hub import storage
from hub.node.threads import working_for
from hub.project import CATCHING_UP, PeersSince, Project, has_files, open_project, remove_files
from hub.project.interrupts import Interrupts
from hub.settings import ProjectSettings
from hub.settings.tokens import DEFAULT_PROJECT
from hub.wire.base import InvalidInputError, UnavailableError

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1
# How often a project tries again when a person must mend its data.
_MEND_SECONDS = 5
# How long a request waits for the project to open, and may go on once it is closing.
_OPENING_SECONDS = 10
_CLOSING_SECONDS = 1
# SQLite needs about this much for its journals before it can even read.
_NEEDED_BYTES = 1024 * 1024
_STARTING = "the hub is starting"
STOPPING = "the hub is stopping"
# What a project says while it is on its way to being ready.
OPENING = (_STARTING, CATCHING_UP)
_ELSEWHERE = "this project has moved to another node"
_DISK_FULL = "the disk of the data folder is full; the hub will start when it has room"
_UNUSABLE = "this project's files cannot be used; the hub's log says why"


class ClosingError(UnavailableError):
    """The project closed while it was in use."""


class Supervisor:
    def __init__(
        self,
        settings: ProjectSettings,
        *,
        on_locked: Callable[["Supervisor"], None],
        on_open: Callable[["Supervisor", Project], None],
        on_fault: Callable[["Supervisor", Exception], None],
        peers_since: PeersSince,
        is_alone: Callable[[], bool],
        demo: bool = False,
    ) -> None:
        """`on_fault` hears of what a person must mend. If it raises, so does `run`."""
        self.settings, self._demo = settings, demo
        self._on_locked, self._on_open, self._on_fault = on_locked, on_open, on_fault
        self._peers_since, self._is_alone = peers_since, is_alone
        self.project: Project | None = None
        # Why there is no project, in words that anyone may read.
        self.problem = _STARTING
        self.holds_lock = False
        # Clear while the project opens. Otherwise it is open, or `problem` will last a while.
        self.settled = asyncio.Event()
        self.stop = asyncio.Event()
        self._held, self._letting_go = asyncio.Event(), asyncio.Event()
        self._fault: str | None = None
        self._requests = Interrupts(lambda: ClosingError("the hub is restarting"))

    @property
    def is_held(self) -> bool:
        return self._held.is_set() and not self._letting_go.is_set()

    @property
    def has_failed(self) -> bool:
        return self.problem in (_DISK_FULL, _UNUSABLE)

    def hold(self) -> None:
        self._held.set()

    def let_go(self) -> None:
        """Close the project, and remove its files."""
        self._letting_go.set()

    async def wait_until_settled(self) -> None:
        if not self.settled.is_set():
            await first_of(self.settled, seconds=_OPENING_SECONDS)

    @contextlib.asynccontextmanager
    async def use(self, *, socket: bool = False) -> AsyncIterator[Project]:
        """Raises `UnavailableError` if there is no project, or if it closes during the block."""
        await self.wait_until_settled()
        if self.project is None:
            raise UnavailableError(self.problem)
        before = working_for.set(self.settings.name)
        try:
            async with self._requests.block("socket" if socket else "request"):
                yield self.project
        finally:
            working_for.reset(before)

    def reconfigure(self, settings: ProjectSettings) -> None:
        self.settings = settings
        if self.project is None:
            return
        try:
            self.project.reconfigure(settings)
        except InvalidInputError:
            # Its folder cannot be written to. Opening it again says so, and keeps trying.
            self.project.needs_reopen.set()

    async def run(self) -> None:
        """Keep the project open until `stop`. Give this a task of its own."""
        working_for.set(self.settings.name)
        lock = contextlib.ExitStack()
        try:
            while not self.stop.is_set():
                try:
                    if not self.holds_lock:
                        lock.enter_context(storage.locked(self.settings.folder))
                        self.holds_lock = True
                        if not self.settings.nats or has_files(self.settings):
                            self.hold()
                        self._on_locked(self)
                    if self._letting_go.is_set():
                        await asyncio.to_thread(remove_files, self.settings)
                        logger.info(
                            "Other nodes hold the project now, and its files here are gone."
                        )
                        self._held.clear()
                        self._letting_go.clear()
                    if self.is_held:
                        await self._hold_project()
                    else:
                        await self._wait_until_held()
                except Exception as error:
                    await self._wait_out(_first_cause(error))
                    # Whoever mends it may replace the folder, unless that holds the other projects.
                    if self.settings.name != DEFAULT_PROJECT:
                        lock.close()
                        self.holds_lock = False
        finally:
            lock.close()
            self._refuse(STOPPING)

    async def _wait_until_held(self) -> None:
        self._refuse(_ELSEWHERE)
        await first_of(self.stop, self._held)
        self.problem = _STARTING
        self.settled.clear()

    async def _hold_project(self) -> None:
        opening = open_project(
            self.settings, demo=self._demo, peers_since=self._peers_since, is_alone=self._is_alone
        )
        async with opening as project:
            # A reload may have come while it opened.
            project.reconfigure(self.settings)
            self._on_open(self, project)
            self.project, self.problem, self._fault = project, _STARTING, None
            self.settled.set()
            try:
                await first_of(self.stop, project.needs_reopen, self._letting_go)
            finally:
                self.project, self.problem = None, _STARTING
                self.settled.clear()
                project.begin_closing()
                await self._end_requests()
        if project.failed:
            await first_of(self.stop, seconds=_RETRY_SECONDS)

    async def _wait_out(self, error: Exception) -> None:
        is_explained = isinstance(error, InvalidInputError)
        if is_explained and _is_full(self.settings.folder):
            logger.error("The disk is full, so the hub waits for room: %s", error)
            self._refuse(_DISK_FULL)
            while _is_full(self.settings.folder) and not self.stop.is_set():
                await first_of(self.stop, seconds=_RETRY_SECONDS)
            return
        self._on_fault(self, error)
        if str(error) != self._fault:
            self._fault = str(error)
            message = "The project %s is down, and the others go on: %s"
            logger.error(
                message, self.settings.name, error, exc_info=None if is_explained else error
            )
        self._refuse(_UNUSABLE)
        await first_of(self.stop, seconds=_MEND_SECONDS)

    def _refuse(self, problem: str) -> None:
        self.problem = problem
        self.settled.set()

    async def _end_requests(self) -> None:
        self._requests.interrupt("socket")
        await self._requests.ended(_CLOSING_SECONDS)
        self._requests.interrupt("request")
        await self._requests.ended(_CLOSING_SECONDS)


def _first_cause(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def _is_full(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free < _NEEDED_BYTES


async def first_of(*events: asyncio.Event, seconds: float | None = None) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
