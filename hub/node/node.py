"""What belongs to the process: the settings, access, and which projects are open.

A project's trouble is its own: one that cannot open answers 503, and the others go on. A reload
checks all of the new settings before it changes anything.
"""

import asyncio
import contextlib
import logging
import time
from typing import TYPE_CHECKING, TypeVar

from hub import __version__
from hub.node.access.checks import Access
from hub.node.access.session_log import ClusterSessionLog, SessionLog
from hub.node.access.streams import OpenStreams
from hub.node.questions import Audit, GetHealth, NoteDenied, Question
from hub.node.supervisor import Supervisor, first_of
from hub.outputs.metrics.prometheus import ProcessMetrics
from hub.project import Project, check_projects
from hub.settings import ProjectSettings, Settings
from hub.settings.changes import Change, plan_change
from hub.settings.tokens import DEFAULT_PROJECT
from hub.wire.base import InvalidInputError, UnavailableError
from hub.wire.status import Health, Reloaded

if TYPE_CHECKING:
    from hub.node.cluster.cluster import Cluster

logger = logging.getLogger(__name__)

T = TypeVar("T")
_LOOK_SECONDS = 0.2
# A long backlog is no reason to keep a node of a cluster from saying where it is.
_JOIN_SECONDS = 5
_NO_FILE = "this hub was started with no settings file; give one with --config"
_LEFT = "this project has left the settings file"


class Node:
    def __init__(self, settings: Settings, access: Access, *, demo: bool = False) -> None:
        self.settings, self.access, self._demo = settings, access, demo
        self.streams = OpenStreams(access)
        check_projects(settings.all_projects)
        self.process_metrics = ProcessMetrics()
        self.cluster: Cluster | None = None
        self.session_log = SessionLog(self)
        if settings.nats:
            from hub.node.cluster import cluster

            self.cluster = cluster.Cluster(settings, lambda: self.supervisors, self._open_access)
            self.session_log = ClusterSessionLog(self, self.cluster)
        self._taking_part: asyncio.Task[None] | None = None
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

    async def ask(self, name: str, question: Question[T], *, wait: bool = True) -> T:
        """Ask a project, wherever it is. Raises `UnavailableError` if it cannot answer."""
        if self.cluster is not None:
            async with self.cluster.way_to(name, wait=wait) as channel:
                if channel is not None:
                    return await self.cluster.ask(channel, question)
        supervisor = self.supervisors.get(name)
        if not wait and supervisor is not None and supervisor.project is None:
            raise UnavailableError(supervisor.problem)
        async with self.use_project(name) as project:
            return await question.answer(project)

    async def note_denied(self, name: str, source: str, reason: str) -> None:
        if name in self.open_projects or (self.cluster and self.cluster.holders(name)):
            with contextlib.suppress(UnavailableError):
                await self.ask(name, NoteDenied(source, reason), wait=False)

    async def health_of(self, name: str) -> Health:
        try:
            health = await self.ask(name, GetHealth(), wait=self.cluster is None)
        except UnavailableError as error:
            health = Health("unavailable", __version__, str(error))
        if self.cluster is not None:
            health.node = self.cluster.name
            if not self.cluster.serves(name):
                health.lease_holder = False
        return health

    async def health(self) -> Health:
        """Well while any project is, or a load balancer would cut off all for the sake of one."""
        cluster = self.cluster
        name = cluster.name if cluster else None
        if cluster is not None and not cluster.has_joined:
            return Health("unavailable", __version__, cluster.problem, node=name)
        well = [each for each, project in self.open_projects.items() if project.is_well]
        if not well and cluster is not None and cluster.problem is None:
            well = [each for each in self.names if cluster.holders(each)]
        if not well or DEFAULT_PROJECT in well:
            health = await self.health_of(DEFAULT_PROJECT)
            if health.error is None or not well:
                return health
        return Health("ok", __version__, node=name)

    async def run(self, stop: asyncio.Event) -> None:
        """Keep the projects open until `stop`. Raises only what a person must mend."""
        try:
            async with self._tasks:
                starting = self._tasks.create_task(self._start())
                watching = self._tasks.create_task(self._watch_time())
                await stop.wait()
                for task in (starting, watching, self._taking_part):
                    if task is not None:
                        task.cancel()
                async with self._reloading:
                    self.started.clear()
                    for supervisor in self._running:
                        supervisor.stop.set()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            if self.cluster is not None:
                await self.cluster.leave()

    async def _watch_time(self) -> None:
        """A late timer shows that the loop is busy, or that the whole process was suspended."""
        while True:
            for supervisor in self.supervisors.values():
                if supervisor.project is not None:
                    supervisor.project.pipeline.check_clock()
            due = time.monotonic() + _LOOK_SECONDS
            await asyncio.sleep(_LOOK_SECONDS)
            self.process_metrics.lag.observe(max(0, time.monotonic() - due))

    async def _start(self) -> None:
        # The folder of `default` holds the others, so its lock comes first.
        default, *others = self.supervisors.values()
        await self._open([default])
        await self._open(others)
        if self.cluster is not None:
            await first_of(self.cluster.settled, seconds=_JOIN_SECONDS)
        self.started.set()

    async def _open(self, supervisors: list[Supervisor]) -> None:
        for supervisor in supervisors:
            self._running[supervisor] = self._tasks.create_task(supervisor.run())
        for supervisor in supervisors:
            await first_of(supervisor.settled)

    def _supervisor(self, settings: ProjectSettings) -> Supervisor:
        return Supervisor(
            settings,
            on_locked=self._on_locked,
            on_open=self._on_open,
            on_fault=self._on_fault,
            peers_since=lambda: self.cluster.peers_since(settings.name) if self.cluster else None,
            is_alone=lambda: len(self.supervisors) == 1,
            demo=self._demo,
        )

    def _open_access(self, hub_id: str) -> None:
        self.access.open(hub_id, self.session_log)

    def _on_locked(self, supervisor: Supervisor) -> None:
        if self.cluster is not None and supervisor.settings.name == DEFAULT_PROJECT:
            self._open_access("")
            self._taking_part = self._tasks.create_task(self.cluster.run())

    def _on_open(self, supervisor: Supervisor, project: Project) -> None:
        # A suspension counts only from the first look at the clock.
        project.pipeline.check_clock()
        if self.cluster is not None:
            self.cluster.report_soon()
        elif supervisor.settings.name == DEFAULT_PROJECT:
            self._open_access(project.id)

    def _on_fault(self, supervisor: Supervisor, error: Exception) -> None:
        """End the hub if it has no other project, or if the data folder is not its to use."""
        if supervisor.settings.name != DEFAULT_PROJECT:
            return
        if len(self.supervisors) == 1 or not supervisor.holds_lock:
            raise error
        if not self.access.is_open:
            self._open_access("")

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
            await asyncio.gather(*(self._audit(name, by) for name in self.names))
        logger.info("The settings have been reloaded, by %s.", by)
        if change.needs_restart:
            logger.warning("These change only at a restart: %s.", ", ".join(change.needs_restart))
        return Reloaded(list(change.projects), change.needs_restart)

    async def _audit(self, name: str, by: str) -> None:
        with contextlib.suppress(UnavailableError):
            await self.ask(name, Audit(by, "reload"))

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
        if self.cluster is not None:
            self.cluster.report_soon()
        # The next reload may bring one back, and will need its folder.
        for supervisor in leaving:
            await self._running.pop(supervisor)
