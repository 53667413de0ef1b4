"""A hub that shares its log with others. Importing this needs the `cluster` extra."""

import asyncio
import contextlib
import importlib.util
import logging
import ssl
import time
from collections.abc import AsyncIterator, Coroutine
from pathlib import Path
from typing import Any

from hub.engine.members import BEAT_MS, DEAD_AFTER_MS
from hub.engine.records import Beat, Entry, Record, Rollcall
from hub.history.store import Saved, Store
from hub.log import UnavailableError
from hub.log.jetstream import Broker, JetStreamLog, StreamPlan
from hub.service.hub import Hub
from hub.settings import Settings
from hub.storage import UnusableDataError
from hub.wire.base import InvalidInputError

logger = logging.getLogger(__name__)

_FRAMES_A_STREAM = 16
# So many checkpoints fall within what the stream holds that the latest is always usable.
_CHECKPOINTS_A_STREAM = 16
_START_SECONDS = 5
# Longer than an election in NATS, which every hub has to sit out alike.
_SEND_AWAY_SECONDS = 10
_BEHIND = "the hub is catching up with its log"


def make_log(settings: Settings, saved: Saved) -> JetStreamLog:
    """Check the settings. Nothing is asked of NATS until the log runs."""
    least_bytes = _FRAMES_A_STREAM * settings.max_frame
    if settings.nats_max_size is not None and settings.nats_max_size < least_bytes:
        raise InvalidInputError(
            f"--nats-max-size must be at least {_FRAMES_A_STREAM} times --max-frame"
        )
    unsigned = settings.webhook or any(
        target.kind == "webhook" and not target.secret for target in settings.targets
    )
    if unsigned and not settings.webhook_secret:
        raise InvalidInputError(
            "any hub of a cluster may deliver, so set one --webhook-secret on all"
        )
    if settings.nats_creds is not None:
        _check_credentials(settings.nats_creds)
    urls = tuple(url for given in settings.nats for url in given.split(","))
    plan = StreamPlan(
        settings.nats_stream, settings.nats_replicas, settings.nats_max_size, least_bytes
    )
    broker = Broker(urls, settings.nats_creds, _tls(settings))
    return JetStreamLog(broker, plan, saved.log_id, saved.position)


def _check_credentials(path: Path) -> None:
    if importlib.util.find_spec("nkeys") is None:
        raise InvalidInputError("--nats-creds needs nkeys; install Livehub's cluster extra")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read --nats-creds {path} ({error.strerror})") from None
    if b"BEGIN NATS USER JWT" not in content or b"BEGIN USER NKEY SEED" not in content:
        raise InvalidInputError(f"--nats-creds {path} is not a NATS credentials file")


def _tls(settings: Settings) -> ssl.SSLContext | None:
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


class ClusterHub(Hub):
    """Every second it logs a beat. Seeing that come back proves that the log takes entries and
    that this hub is in step with it, and tells the others that this hub lives.
    """

    log: JetStreamLog

    def __init__(
        self, settings: Settings, log: JetStreamLog, store: Store, saved: Saved, *, demo: bool
    ) -> None:
        super().__init__(settings, log, store, saved, demo=demo)
        self._in_step_at = time.monotonic()
        self._resumed_at = saved.position
        self._rules_differ = False
        self._peers: set[asyncio.Timeout] = set()
        self.driver.inspect = self._inspect

    @property
    def problem(self) -> str | None:
        behind = time.monotonic() - self._in_step_at > DEAD_AFTER_MS / 1000
        return self.log.problem or super().problem or (_BEHIND if behind else None)

    @property
    def lease_holder(self) -> bool:
        return self.log.lease.held

    def tasks(self) -> list[Coroutine[Any, Any, None]]:
        return [*super().tasks(), self._run_log(), self._keep_beating(), self._send_away()]

    async def started(self) -> None:
        """A long backlog is no reason to keep /healthz from saying so."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                await super().started()

    async def sync(self) -> None:
        if self.problem is None:
            await self.log.sync()

    @contextlib.asynccontextmanager
    async def while_in_step(self) -> AsyncIterator[None]:
        if not self._long_out_of_step():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as peer:
                    self._peers.add(peer)
                    try:
                        yield
                        return
                    finally:
                        self._peers.discard(peer)
        raise UnavailableError(self.problem or _BEHIND)

    def _long_out_of_step(self) -> bool:
        return time.monotonic() - self._in_step_at > _SEND_AWAY_SECONDS

    async def _send_away(self) -> None:
        """A hub that has lost NATS still answers pings, so its peers would never fail over."""
        while True:
            await asyncio.sleep(BEAT_MS / 1000)
            while self._peers and self._long_out_of_step():
                self._peers.pop().reschedule(0)

    async def _run_log(self) -> None:
        await self.log.run()
        self.spent.set()

    async def _keep_beating(self) -> None:
        while not self._closing:
            self.recorder.most_replay_bytes = self.log.max_bytes // _CHECKPOINTS_A_STREAM
            sent_at = time.monotonic()
            receipt = await self.commit(Beat(self.log.node), patient=True)
            self._in_step_at = sent_at
            if receipt is not None and receipt.roll_wanted:
                self._call_roll()
            self._compare_rules()
            await asyncio.sleep(sent_at + BEAT_MS / 1000 - time.monotonic())

    def _compare_rules(self) -> None:
        differ = self.engine.state.policy != self.settings.policy
        if differ and not self._rules_differ:
            logger.warning(
                "Another hub has started with other rules, prices or time limits, "
                "and the whole cluster now uses those."
            )
        self._rules_differ = differ

    def _inspect(self, position: int, entry: Entry[Any]) -> None:
        # One time for the cluster: a slow clock must not stretch deadlines that a fast one set.
        self.clock.not_before(entry.at)
        # A hub numbers its entries without gaps, so one here is in the folder's view of the log.
        resuming = 0 < self._resumed_at < position and not self.ready.is_set()
        if resuming and entry.serial > self.engine.state.writers.get(entry.writer, 0) + 1:
            raise UnusableDataError(
                "the NATS stream does not continue from where the data folder stopped; "
                "give this hub an empty folder with --data"
            )

    async def _deliver(self) -> None:
        await self.log.lease.run(self._lead, lambda: self.problem is None and not self._closing)

    async def _lead(self) -> None:
        logger.info("This hub holds the cluster's lease.")
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(super()._deliver())
                group.create_task(self.log.share_checkpoints())
        finally:
            logger.info("This hub no longer holds the cluster's lease.")

    def _roll(self) -> Rollcall:
        # No grace: other hubs may have been listening. The fold gives it when none was.
        return Rollcall(self.log.node, list(self.sockets))

    def _goodbye(self) -> Record:
        return Beat(self.log.node, leaving=True)
