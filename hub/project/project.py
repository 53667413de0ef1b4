"""One log, its fold and its history, with all that feeds and follows them."""

import asyncio
import contextlib
from collections.abc import Coroutine
from functools import partial
from typing import Any

from hub.engine.changes import Changes
from hub.engine.records import Configure
from hub.history.query.alerts import alerts as stored_alerts
from hub.history.query.alerts.incidents import find_incidents
from hub.log import UnavailableError
from hub.outputs.broadcast.alerts import AlertFeed
from hub.outputs.broadcast.commands import CommandFeed
from hub.outputs.broadcast.live import LiveFeed
from hub.outputs.journal import log_alerts
from hub.outputs.metrics import pulse
from hub.outputs.metrics.prometheus import Metrics
from hub.outputs.notify.driver import Deliveries
from hub.outputs.otlp.driver import OtlpExport
from hub.project.blocks import Blocks
from hub.project.commands import Commands
from hub.project.deletion.runs import Deletions
from hub.project.intake.block_feed import BlockFeed
from hub.project.intake.ingest import Ingest
from hub.project.pipeline.pipeline import Pipeline
from hub.project.queries import Queries
from hub.project.rules import Rules
from hub.settings import ProjectSettings

_GOODBYE_SECONDS = 0.5


class Project:
    def __init__(
        self, settings: ProjectSettings, pipeline: Pipeline, *, demo: bool = False
    ) -> None:
        self.settings, self.pipeline = settings, pipeline
        # Begins the id of every run and alert, and tells this hub's cookie from another's.
        self.id = pipeline.log.id[:6]
        # Set when this project can follow its log no further, and must be closed and opened again.
        self.needs_reopen = asyncio.Event()
        # Whether a background task has failed, so that what is in memory cannot be trusted.
        self.failed = False
        state, clock = pipeline.engine.state, pipeline.clock
        self.live = LiveFeed(
            pipeline.engine, clock, lambda: (pipeline.problem, pipeline.recorder.warning), demo=demo
        )
        self.alerts = AlertFeed(
            pipeline.log.id,
            state,
            clock,
            lambda n: pipeline.read(stored_alerts.changes_after, n),
            lambda after, head: pipeline.read(stored_alerts.firing_at, after, head),
            lambda ids: pipeline.read(find_incidents, ids),
            settings.ping_interval,
        )
        commit = partial(pipeline.commit, retry_on_outage=True)
        self.deliveries = Deliveries(settings, state, self.alerts, commit, clock)
        self.pulse = pulse.PulseMeter()
        self._metrics = Metrics(state, pipeline.ready, settings.metrics_label)
        self.command_feed = CommandFeed(pipeline.engine.context.commands)
        self.block_feed = BlockFeed(pipeline)
        self.export = OtlpExport(
            settings,
            state,
            clock,
            read=pipeline.read,
            read_written=pipeline.read_written,
            commit=pipeline.commit,
        )
        self.ingest = Ingest(settings, pipeline)
        self.deletions = Deletions(pipeline, self.ingest)
        self.commands = Commands(pipeline, self.ingest.cleaner)
        self.blocks = Blocks(pipeline, self.ingest.cleaner)
        self.rules = Rules(pipeline, settings.folder)
        self.queries = Queries(pipeline, self.deliveries)

    def tasks(self) -> list[Coroutine[Any, Any, None]]:
        """What runs for as long as the project is open, apart from `deliver`."""
        return [*self.pipeline.tasks(self._publish), self._start()]

    @property
    def has_caught_up(self) -> bool:
        """Whether it has folded all that its log held when it opened."""
        return self.pipeline.ready.is_set()

    @property
    def is_well(self) -> bool:
        return self.pipeline.problem is None

    @property
    def cannot_store(self) -> bool:
        return self.pipeline.recorder.problem is not None

    async def metrics(self) -> bytes:
        connections = {
            "producer": self.pipeline.sockets.total(),
            "viewer": self.live.viewers,
            "subscriber": self.alerts.subscribers,
        }
        return await self._metrics.render(
            healthy=self.pipeline.problem is None,
            connections=connections,
            targets=self.deliveries.describe(),
            export=await self.export.status(),
        )

    async def deliver(self) -> None:
        """Send alerts and runs to others. In a cluster, one hub at a time does this."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.deliveries.run())
            group.create_task(self.export.run())

    async def started(self) -> None:
        """Wait until the hub is ready. One that cannot write starts anyway, to say why."""
        pipeline = self.pipeline
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(pipeline.topology.start_seconds):
                while not (self.needs_reopen.is_set() or pipeline.write_problem):
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(pipeline.ready.wait(), 0.1)
                        return

    async def _start(self) -> None:
        pipeline = self.pipeline
        self._log_settings()
        connected = pipeline.connected_sources()
        await pipeline.commit(connected, retry_on_outage=True)
        pipeline.ready.set()
        pipeline.driver.start_timers()
        while True:
            self.pulse.sample(pipeline.engine.state.counters, pipeline.clock())
            self.live.heartbeat()
            await asyncio.sleep(pulse.STEP_MS / 1000)

    def reconfigure(self, settings: ProjectSettings) -> None:
        """Take new rules, prices, time limits and targets. Nothing that is open is disturbed."""
        before, self.settings = self.settings, settings
        if settings == before:
            return
        self.deliveries.retarget(settings)
        self._log_settings()

    def _log_settings(self) -> None:
        self.pipeline.sequencer.submit(Configure(self.id, self.settings.policy))
        # This goes ahead of any event, so that not even a crash lets a new target miss an alert.
        if self.deliveries.targets:
            self.pipeline.sequencer.submit(self.deliveries.enlistment)

    def _publish(self, changes: Changes) -> None:
        self.live.publish(changes)
        self.command_feed.publish(changes)
        self.block_feed.publish(changes)
        if changes.deleted:
            self.alerts.note_deleted(run.id for run in changes.deleted)
        if changes.announced:
            self.alerts.publish(changes.announced)
        self._metrics.observe(changes)
        # An alert in the backlog was written out when it happened.
        if self.pipeline.ready.is_set():
            log_alerts(changes)

    def begin_closing(self) -> None:
        self.pipeline.closing = True
        self.pipeline.clock.stop_watching()
        self.pipeline.driver.stop_timers()
        self.alerts.close()
        self.command_feed.close()
        self.block_feed.close()

    async def close(self) -> None:
        """Tell the log that this node's sources are gone, though they did not choose to leave."""
        self.begin_closing()
        with contextlib.suppress(TimeoutError, UnavailableError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                await self.pipeline.commit(self.pipeline.topology.goodbye())
