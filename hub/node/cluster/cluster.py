"""This node's part in a cluster: it reports, follows the placement, and reaches the holders."""

import asyncio
import contextlib
import hashlib
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Send

from hub import __version__
from hub.log.jetstream import Bucket, Channel, Channels, Connection
from hub.node.access.sessions import Session
from hub.node.cluster import forwarding
from hub.node.cluster.forwarding import Serve
from hub.node.cluster.holding import Holding
from hub.node.cluster.roster import Copy, Report, Roster
from hub.node.questions import AnyQuestion, Question
from hub.node.supervisor import OPENING, STOPPING, Supervisor, first_of
from hub.project.cluster import plan_log
from hub.project.shared_sign_outs import SharedSignOuts
from hub.settings import Settings
from hub.wire.base import UnavailableError
from hub.wire.status import NodeStatus

logger = logging.getLogger(__name__)

T = TypeVar("T")
_ID_FILE = "node-id"
_REPORT_SECONDS = 1
_RETRY_SECONDS = 0.25
# How long a request waits for a project that has no holder just now.
_HOLDER_SECONDS = 5
# Longer than an election: past this, the fault may lie with the server that this node uses.
_STUCK_SECONDS = 12
_JOINING = "this node is joining its cluster"
_NO_HOLDER = "no node that holds this project can be reached"


class _Answer(msgspec.Struct):
    value: Any = None
    problem: str | None = None


class Cluster:
    def __init__(
        self,
        settings: Settings,
        supervisors: Callable[[], dict[str, Supervisor]],
        on_id: Callable[[str], None],
    ) -> None:
        """`on_id` is told the cluster's id once that is known."""
        self._settings, self._supervisors, self._on_id = settings, supervisors, on_id
        # A folder may be copied, so the id is the process's. The name outlives a restart.
        self._id, self.name = secrets.token_hex(4), _name_for(settings.folder)
        self._replaces: str | None = None
        self._cluster_id = ""
        # Serves what other nodes forward. The application sets it.
        self.app: ASGIApp | None = None
        # Set once this node has taken up its first share, or has said why it cannot.
        self.settled = asyncio.Event()
        self.has_joined = False
        self._sign_outs, self._roster = SharedSignOuts(), Roster()
        self._holding = Holding(self._roster, self._id)
        stream = settings.nats_stream
        self._connection = Connection(plan_log(settings)[0], f"livehub-node-{self.name}")
        self._bucket = Bucket(
            self._connection, f"{stream}-nodes", settings.nats_replicas, self._on_value
        )
        self._channels = Channels(self._connection, stream, self._id, self._accept)
        self._problem: str | None = _JOINING
        # The revision of each node's report when it last failed to answer.
        self._unanswered: dict[str, int] = {}
        self._wake = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def problem(self) -> str | None:
        """Why this node has not taken up its share, or cannot tell where the projects are."""
        return self._problem or (None if self.has_joined else _JOINING)

    def _on_value(self, key: str, value: bytes, revision: int) -> None:
        self._roster.on_value(key, value, revision)
        self._sign_outs.on_value(key, value, revision)

    def report_soon(self) -> None:
        self._wake.set()

    async def run(self) -> None:
        """Call this once the data folder is locked."""
        id_file = self._settings.folder / _ID_FILE
        with contextlib.suppress(OSError, UnicodeError):
            self._replaces = id_file.read_text()
        with contextlib.suppress(OSError):
            id_file.write_text(self._id)
        self.start(self._channels.keep_alive())
        failing_since = None
        while True:
            self._wake.clear()
            try:
                is_stuck = failing_since and time.monotonic() - failing_since > _STUCK_SECONDS
                if is_stuck or not self._connection.is_open:
                    failing_since = None
                    await self._connection.open()
                    await self._channels.listen()
                await self._take_part()
                failing_since = None
                await first_of(self._wake, seconds=_REPORT_SECONDS)
            except UnavailableError as error:
                failing_since = failing_since or time.monotonic()
                self._problem = str(error)
                self.settled.set()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _take_part(self) -> None:
        roster, bucket = self._roster, self._bucket
        if self._problem is not None:
            await bucket.open()
        copies = self._describe()
        revision = await roster.report(bucket, self._id, self._report(copies))
        await roster.update_placement(bucket)
        if self._cluster_id != roster.placement.cluster:
            self._cluster_id = roster.placement.cluster
            self._on_id(self._cluster_id)
        self._problem = None
        self._holding.let_go(self._supervisors(), copies, revision)
        await self._holding.take_up(self._supervisors(), bucket, revision)
        if not self.has_joined and self._id in roster.placement.nodes:
            self.has_joined = not any(map(self._is_on_its_way, copies.items()))
        if self.has_joined:
            self.settled.set()
        await self._sign_outs.store(bucket)
        await roster.forget_the_dead(bucket)

    def _is_on_its_way(self, named: tuple[str, Copy]) -> bool:
        """Whether this node has yet to take up a project. One that is stuck does not count."""
        name, copy = named
        if copy.serves or self._id not in self._roster.placed(name):
            return False
        problems = {member.copy_of(name).problem for member in self._roster.alive}
        return bool(self._roster.holders(name)) or problems <= {None, *OPENING}

    def _describe(self) -> dict[str, Copy]:
        return {name: self._holding.describe(each) for name, each in self._supervisors().items()}

    def _report(self, copies: dict[str, Copy], *, has_left: bool = False) -> Report:
        settings, now = self._settings, int(time.time() * 1000)
        about = settings.node_url, self._replaces, has_left
        return Report(self.name, __version__, now, settings.copies, copies, *about)

    async def leave(self) -> None:
        """Once `run` has ended and the projects have closed, spare the other nodes their wait."""
        self._problem = STOPPING
        with contextlib.suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(0.5):
                await self._channels.close()
                await self._roster.report(self._bucket, self._id, self._report({}, has_left=True))
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._connection.close()

    def start(self, job: Coroutine[Any, Any, None]) -> None:
        """Run a job that nobody waits for, until this node leaves."""
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def store_sign_out(self, session: Session) -> bool:
        """Whether it is stored already. If not, it will be when NATS returns."""
        self._sign_outs.add(session.name, session.id, session.expires_at)
        with contextlib.suppress(UnavailableError):
            await self._sign_outs.store(self._bucket)
            return True
        return False

    def has_signed_out(self, session: Session) -> bool:
        return self._sign_outs.has_ended(session.name, session.id, session.expires_at)

    async def hear_of_sign_outs(self) -> None:
        if not self._cluster_id:
            raise UnavailableError(self._problem or _JOINING)
        if self._problem is None:
            with contextlib.suppress(UnavailableError):
                await self._bucket.catch_up()

    def holders(self, project: str) -> list[str]:
        return sorted(member.report.name for member in self._roster.holders(project))

    def holder_urls(self, project: str) -> list[str]:
        urls = (member.report.url for member in self._roster.holders(project))
        return [quote(url.rstrip("/"), safe="/%:[]") for url in urls if url]

    def peers_since(self, project: str) -> int | None:
        """From when the best of the other holders has all history: 0 for all of it."""
        if not self._cluster_id:
            # Until this node has heard from the others, any of them may have it all.
            return 0
        others = [member for member in self._roster.holders(project) if member.id != self._id]
        return min((member.copy_of(project).since_ms for member in others), default=None)

    def why_unheld(self, project: str) -> str:
        problems = (member.copy_of(project).problem for member in self._roster.alive)
        return self._problem or next(filter(None, problems), _NO_HOLDER)

    def nodes(self, visible: list[str]) -> list[NodeStatus]:
        """One that has restarted is listed once, and one that was stopped not at all."""
        latest = sorted(self._roster.members.values(), key=lambda member: member.revision)
        replaced = {member.report.replaces for member in latest}
        listed = []
        for member in latest:
            report = member.report
            if not report.has_left and member.id not in replaced:
                states = {name: member.copy_of(name).state for name in visible}
                projects = {name: state for name, state in states.items() if state != "none"}
                listed.append(NodeStatus(report.name, report.version, member.is_alive, projects))
        return sorted(listed, key=lambda node: node.name)

    def serves(self, project: str) -> bool:
        supervisor = self._supervisors().get(project)
        return supervisor is not None and self._holding.describe(supervisor).serves

    @contextlib.asynccontextmanager
    async def way_to(self, project: str, *, wait: bool = True) -> AsyncIterator[Channel | None]:
        """A channel to a holder, or None if this node had best answer by itself."""
        channel = await self._find_holder(project, _HOLDER_SECONDS if wait else 0)
        try:
            yield channel
        finally:
            if channel is not None:
                await channel.close()

    async def _find_holder(self, project: str, seconds: float) -> Channel | None:
        deadline = time.monotonic() + seconds
        while not self.serves(project):
            for id in self._candidates(project):
                try:
                    channel = await self._channels.open(id, project)
                except UnavailableError:
                    if id in self._roster.members:
                        self._unanswered[id] = self._roster.members[id].revision
                    continue
                if channel is not None:
                    return channel
            supervisor = self._supervisors().get(project)
            if supervisor is None or (supervisor.project and supervisor.project.has_caught_up):
                # It has fallen out of step here, and can say why.
                return None
            if time.monotonic() >= deadline or self._problem not in (None, _JOINING):
                raise UnavailableError(self.why_unheld(project))
            await asyncio.sleep(_RETRY_SECONDS)
        return None

    def _candidates(self, project: str) -> list[str]:
        """In an order of this node's own, so that the nodes spread over the holders."""
        placed = self._roster.placed(project)
        ranked = [
            (
                not member.copy_of(project).serves,
                member.id not in placed,
                _hash(self._id, project, member.id),
                member.id,
            )
            for member in self._roster.alive
            if member.id != self._id
            and (member.id in placed or member.copy_of(project).serves)
            and self._unanswered.get(member.id) != member.revision
        ]
        return [rank[-1] for rank in sorted(ranked)]

    async def forward(
        self, channel: Channel, connection: HTTPConnection, receive: Receive, send: Send
    ) -> None:
        await forwarding.forward(channel, connection, receive, send)

    async def ask(self, channel: Channel, question: Question[T]) -> T:
        await channel.send(msgspec.msgpack.encode(question))
        data = await channel.receive()
        answer = _Answer(problem=_NO_HOLDER)
        if data is not None:
            answer = msgspec.msgpack.decode(data, type=_Answer)
        if answer.problem is not None:
            raise UnavailableError(answer.problem)
        value: T = msgspec.convert(answer.value, question.answer_type)
        return value

    def _accept(self, project: str, channel: Channel) -> bool:
        if self.serves(project):
            self.start(self._serve(self._supervisors()[project], channel))
            return True
        return False

    async def _serve(self, supervisor: Supervisor, channel: Channel) -> None:
        try:
            data = await channel.receive()
            opening = data and msgspec.msgpack.decode(data, type=Serve | AnyQuestion)
            if isinstance(opening, Serve) and self.app is not None:
                await forwarding.serve(channel, opening, self.app)
            elif isinstance(opening, Question):
                await channel.send(msgspec.msgpack.encode(await _answer(supervisor, opening)))
        except UnavailableError:
            pass
        except Exception:
            logger.exception("A request that another node forwarded has failed.")
        finally:
            await channel.close()


async def _answer(supervisor: Supervisor, question: Question[Any]) -> _Answer:
    try:
        async with supervisor.use() as project:
            return _Answer(await question.answer(project))
    except UnavailableError as error:
        return _Answer(problem=str(error))


def _hash(*parts: str) -> str:
    return hashlib.sha256(" ".join(parts).encode(errors="replace")).hexdigest()


def _name_for(folder: Path) -> str:
    host = socket.gethostname()
    return f"{host.partition('.')[0]}-{_hash(host, str(folder.absolute()))[:6]}"
