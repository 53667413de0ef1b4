"""A project whose log is shared with other nodes. Importing this needs the `cluster` extra."""

import asyncio
import contextlib
import importlib.util
import logging
import ssl
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hub.engine.records import ConnectedSources, Entry, NodeHeartbeat, Record
from hub.engine.sources.members import DEAD_AFTER_MS, HEARTBEAT_MS
from hub.history.store import Saved
from hub.log import UnavailableError
from hub.log.jetstream import Broker, JetStreamLog, StreamPlan
from hub.project.interrupts import Interrupts
from hub.project.pipeline.topology import CATCHING_UP, Topology
from hub.project.project import Project
from hub.project.snapshots import Fetched, SnapshotKeeper
from hub.settings import ProjectSettings
from hub.settings.tokens import DEFAULT_PROJECT
from hub.storage import UnusableDataError
from hub.wire.base import InvalidInputError

logger = logging.getLogger(__name__)

_FRAMES_A_STREAM = 16
# So many checkpoints fall within what the stream holds that a restart can use the latest.
_CHECKPOINTS_A_STREAM = 16
# Longer than an election in NATS, which every hub has to sit out alike.
_DISCONNECT_SECONDS = 10
_PEER_HAS_MORE = "another node has more of this project's history, and this one is fetching it"


def make_log(settings: ProjectSettings, saved: Saved) -> JetStreamLog:
    """Nothing is asked of NATS until the log runs."""
    return JetStreamLog(*plan_log(settings), saved.log_id, saved.position)


def plan_log(settings: ProjectSettings) -> tuple[Broker, StreamPlan]:
    """Raises `InvalidInputError` for settings that a cluster cannot have."""
    least_bytes = _FRAMES_A_STREAM * settings.max_frame
    if settings.nats_max_size is not None and settings.nats_max_size < least_bytes:
        raise InvalidInputError(
            f"--nats-max-size must be at least {_FRAMES_A_STREAM} times --max-frame"
        )
    unsigned = settings.webhook or any(
        target.kind == "webhook" and not target.secret for target in settings.targets
    )
    if unsigned and not settings.webhook_secret:
        advice = "set one --webhook-secret on all"
        if settings.name != DEFAULT_PROJECT:
            advice = "give this project its own webhook-secret, the same on all"
        raise InvalidInputError(f"any hub of a cluster may deliver, so {advice}")
    if settings.nats_creds is not None:
        _check_credentials(settings.nats_creds)
    urls = tuple(url for given in settings.nats for url in given.split(","))
    plan = StreamPlan(
        settings.nats_stream, settings.nats_replicas, settings.nats_max_size, least_bytes
    )
    return Broker(urls, settings.nats_creds, _tls(settings)), plan


def _check_credentials(path: Path) -> None:
    if importlib.util.find_spec("nkeys") is None:
        raise InvalidInputError("--nats-creds needs nkeys; install Livehub's cluster extra")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read --nats-creds {path} ({error.strerror})") from None
    if b"BEGIN NATS USER JWT" not in content or b"BEGIN USER NKEY SEED" not in content:
        raise InvalidInputError(f"--nats-creds {path} is not a NATS credentials file")


def _tls(settings: ProjectSettings) -> ssl.SSLContext | None:
    if settings.nats_key and not settings.nats_cert:
        raise InvalidInputError("--nats-key needs --nats-cert")
    if not (settings.nats_ca or settings.nats_cert):
        return None
    flag = "--nats-ca"
    try:
        context = ssl.create_default_context(cafile=settings.nats_ca)
        if settings.nats_cert:
            flag = "--nats-cert and --nats-key"
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.nats_cert, settings.nats_key, password="")
    except OSError as error:
        cause = "expected unencrypted PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidInputError(f"cannot load {flag} ({cause})") from None
    return context


class Cluster(Topology):
    """The topology of a node in a cluster.

    Every second it logs a heartbeat. Seeing that come back proves that the log takes entries and
    that this node is in step with it, and tells the other nodes that this one is alive.
    """

    # A long backlog is no reason to keep /healthz from saying so.
    start_seconds = 5

    def __init__(
        self, log: JetStreamLog, saved: Saved, peers_since: Callable[[], int | None]
    ) -> None:
        super().__init__(log.node)
        self._log, self._resumed_at = log, saved.position
        self._since, self._peers_since = saved.since_ms, peers_since
        # What the folder must take up before it can go on: the id of its log, or a snapshot.
        self.rejoin: str | Fetched | None = None
        self._in_step_at = time.monotonic()
        self._peers = Interrupts(self._out_of_step)

    def problem(self) -> str | None:
        behind = time.monotonic() - self._in_step_at > DEAD_AFTER_MS / 1000
        best = self._peers_since() if self._since else None
        if best is not None and best < (self._since or 0):
            return _PEER_HAS_MORE
        return self._log.problem or (CATCHING_UP if behind else None)

    def holds_lease(self) -> bool:
        return self._log.lease.held

    async def sync(self) -> None:
        await self._log.sync()

    async def confirm_current(self) -> None:
        problem = self.problem()
        if problem is not None:
            raise UnavailableError(problem)
        await self._log.sync()

    def connected_sources(self, sources: list[str]) -> ConnectedSources:
        # No grace: other nodes may have been listening. The fold gives it when none was.
        return ConnectedSources(self._log.node, sources)

    def goodbye(self) -> Record:
        return NodeHeartbeat(self._log.node, leaving=True)

    def max_replay_bytes(self) -> float:
        return self._log.max_bytes // _CHECKPOINTS_A_STREAM

    def while_in_step(self) -> contextlib.AbstractAsyncContextManager[None]:
        if self._long_out_of_step():
            raise self._out_of_step()
        return self._peers.block()

    def _out_of_step(self) -> UnavailableError:
        return UnavailableError(self.problem() or CATCHING_UP)

    async def run(self, project: Project) -> None:
        """Keep a hub in the cluster, and deliver its alerts whenever it holds the lease."""
        pipeline = project.pipeline
        if not self._log.id:
            self.rejoin = await self._log.run()
            project.needs_reopen.set()
            return
        snapshots = SnapshotKeeper(self._log, pipeline, project.settings, self._peers_since)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._log.run())
            group.create_task(self._send_heartbeats(project))
            group.create_task(self._disconnect_peers())
            lead = partial(self._lead, project, snapshots)
            group.create_task(
                self._log.lease.run(lead, lambda: not (pipeline.problem or pipeline.closing))
            )
            self.rejoin = await snapshots.fetch()
            project.needs_reopen.set()

    def check_backlog(self, position: int, entry: Entry[Any], last_serial: int) -> None:
        # A node numbers its entries without gaps, so a gap means that the folder missed some.
        if 0 < self._resumed_at < position and entry.serial > last_serial + 1:
            raise UnusableDataError(
                "the NATS stream does not continue from where the data folder stopped; "
                "give this hub an empty folder with --data"
            )

    def _long_out_of_step(self) -> bool:
        return time.monotonic() - self._in_step_at > _DISCONNECT_SECONDS

    async def _disconnect_peers(self) -> None:
        """A node that has lost NATS still answers pings, so its peers would never fail over."""
        while True:
            await asyncio.sleep(HEARTBEAT_MS / 1000)
            if self._long_out_of_step():
                self._peers.interrupt()

    async def _send_heartbeats(self, project: Project) -> None:
        pipeline, differed = project.pipeline, False
        while not pipeline.closing:
            sent_at = time.monotonic()
            receipt = await pipeline.commit(NodeHeartbeat(self._log.node), retry_on_outage=True)
            self._in_step_at = sent_at
            if receipt is not None and receipt.sources_wanted:
                pipeline.report_sources()
            differs = pipeline.engine.state.policy != project.settings.policy
            if differs and not differed:
                logger.warning(
                    "Another hub has started or reloaded with other rules, prices or time limits, "
                    "and the whole cluster now uses those."
                )
            differed = differs
            await asyncio.sleep(sent_at + HEARTBEAT_MS / 1000 - time.monotonic())

    async def _lead(self, project: Project, snapshots: SnapshotKeeper) -> None:
        logger.info("This hub holds the project's lease.")
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(project.deliver())
                group.create_task(snapshots.share())
        finally:
            logger.info("This hub no longer holds the project's lease.")
