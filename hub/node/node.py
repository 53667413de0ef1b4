"""What belongs to the process: the settings, access, and which projects are open.

A project's trouble is its own: one that cannot open answers 503, and the others go on. A reload
checks all of the new settings before it changes anything.
"""

import asyncio
import contextlib
import logging

from hub import __version__
from hub.node.access.checks import Access
from hub.node.access.session_log import SessionLog
from hub.node.access.streams import OpenStreams
from hub.node.supervisor import Supervisor, first_of
from hub.project import Project, check_projects
from hub.settings import ProjectSettings, Settings
from hub.settings.changes import Change, plan_change
from hub.settings.tokens import DEFAULT_PROJECT
from hub.wire.base import InvalidInputError, UnavailableError
from hub.wire.status import Health, Reloaded

logger = logging.getLogger(__name__)

_NO_FILE = "this hub was started with no settings file; give one with --config"
_LEFT = "this project has left the settings file"


class Node:
    def __init__(self, settings: Settings, access: Access, *, demo: bool = False) -> None:
        self.settings, self.access, self._demo = settings, access, demo
        self.streams = OpenStreams(access)
        self.session_log = SessionLog(self)
        # Set once every project has opened, or has said why it cannot.
        self.started = asyncio.Event()
        self.supervisors = {
            name: self._supervisor(each) for name, each in settings.all_projects.items()
        }
        self._running: dict[Supervisor, asyncio.Task[None]] = {}
        self._tasks = asyncio.TaskGroup()
        self._reloading = asyncio.Lock()

    @property
    def names(self) -> list[str]:
        return list(self.supervisors)

    @property
    def open_projects(self) -> dict[str, Project]:
        """Use these at once. Work that waits belongs in `use_project`, since they may close."""
        return {name: each.project for name, each in self.supervisors.items() if each.project}

    def use_project(
        self, name: str, *, socket: bool = False
    ) -> contextlib.AbstractAsyncContextManager[Project]:
        """Raises `UnavailableError` if it is not open, or if it closes during the block."""
        if name not in self.supervisors:
            raise UnavailableError(_LEFT)
        return self.supervisors[name].use(socket=socket)

    async def wait_for_access(self) -> None:
        """Nobody can be let in, or turned away, before the data folder has given its token."""
        if not self.access.is_open:
            default = self.supervisors[DEFAULT_PROJECT]
            await default.wait_until_settled()
            if not self.access.is_open:
                raise UnavailableError(default.problem)

    async def health_of(self, name: str) -> Health:
        try:
            async with self.use_project(name) as project:
                return project.queries.health()
        except UnavailableError as error:
            return Health("unavailable", __version__, str(error))

    async def health(self) -> Health:
        """Well while any project is, or a load balancer would cut off all for the sake of one."""
        for project in self.open_projects.values():
            health = project.queries.health()
            if health.error is None:
                is_default = project.settings.name == DEFAULT_PROJECT
                return health if is_default else Health("ok", __version__)
        return await self.health_of(DEFAULT_PROJECT)

    async def run(self, stop: asyncio.Event) -> None:
        """Keep the projects open until `stop`. Raises only what a person must mend."""
        check_projects(self.settings.all_projects)
        try:
            async with self._tasks:
                starting = self._tasks.create_task(self._start())
                await stop.wait()
                starting.cancel()
                async with self._reloading:
                    self.started.clear()
                    for supervisor in self._running:
                        supervisor.stop.set()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _start(self) -> None:
        # The folder of `default` holds the others, so its lock comes first.
        default, *others = self.supervisors.values()
        await self._open([default])
        await self._open(others)
        self.started.set()

    async def _open(self, supervisors: list[Supervisor]) -> None:
        for supervisor in supervisors:
            self._running[supervisor] = self._tasks.create_task(supervisor.run())
        for supervisor in supervisors:
            await first_of(supervisor.settled)

    def _supervisor(self, settings: ProjectSettings) -> Supervisor:
        return Supervisor(settings, on_open=self._on_open, on_fault=self._on_fault, demo=self._demo)

    def _on_open(self, supervisor: Supervisor, project: Project) -> None:
        if supervisor.settings.name == DEFAULT_PROJECT:
            self.access.open(project.id, self.session_log)

    def _on_fault(self, supervisor: Supervisor, error: Exception) -> None:
        """End the hub if it has no other project, or if the data folder is not its to use."""
        if supervisor.settings.name != DEFAULT_PROJECT:
            return
        if len(self.supervisors) == 1 or not supervisor.holds_lock:
            raise error
        if not self.access.is_open:
            self.access.open("", self.session_log)

    async def reload(self, by: str) -> Reloaded:
        """Read the settings file again. Raises `InvalidInputError` with nothing changed."""
        # Shielded, so that a caller who hangs up leaves no reload half done.
        return await asyncio.shield(self._reload(by))

    async def _reload(self, by: str) -> Reloaded:
        async with self._reloading:
            if not self.started.is_set():
                raise UnavailableError("the hub is starting or stopping")
            try:
                change = await asyncio.to_thread(self._read_change)
                self.access.configure(change.settings)
            except InvalidInputError as error:
                logger.error("The settings stay as they were: %s", error)
                raise
            self.settings = change.settings
            self.streams.end_refused()
            await self._change_projects(change.projects)
            await asyncio.gather(*(self._audit(name, by) for name in self.open_projects))
        logger.info("The settings have been reloaded, by %s.", by)
        if change.needs_restart:
            logger.warning("These change only at a restart: %s.", ", ".join(change.needs_restart))
        return Reloaded(list(change.projects), change.needs_restart)

    async def _audit(self, name: str, by: str) -> None:
        with contextlib.suppress(UnavailableError):
            async with self.use_project(name) as project:
                await project.commands.audit(by, "reload", name)

    def _read_change(self) -> Change:
        if self.settings.read_again is None:
            raise InvalidInputError(_NO_FILE)
        running = {name: each.settings for name, each in self.supervisors.items()}
        change = plan_change(self.settings, running, self.settings.read_again())
        check_projects(change.projects)
        return change

    async def _change_projects(self, projects: dict[str, ProjectSettings]) -> None:
        before = self.supervisors
        self.supervisors = {
            name: before.get(name) or self._supervisor(settings)
            for name, settings in projects.items()
        }
        for name, settings in projects.items():
            self.supervisors[name].reconfigure(settings)
        leaving = [supervisor for name, supervisor in before.items() if name not in projects]
        for supervisor in leaving:
            supervisor.stop.set()
        await self._open([each for name, each in self.supervisors.items() if name not in before])
        # The next reload may bring one back, and will need its folder.
        for supervisor in leaving:
            await self._running.pop(supervisor)
