"""The stream that holds the log: how it is made, and how it is recognised."""

import contextlib
import secrets
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from hub.log.jetstream.connection import Connection
from hub.storage import UnusableDataError
from hub.wire.base import UnavailableError

_DEFAULT_BYTES = 1_000_000_000
_NOT_CLUSTERED = 10074
# What to do about the limits that NATS can set on an account, by the code of its error.
_TOO_LARGE = "allow the account more storage, or lower --nats-max-size"
_CURES = {
    10027: "a cluster needs one stream and three a project, so raise the account's max_streams",
    10002: _TOO_LARGE,
    10047: _TOO_LARGE,
    10122: _TOO_LARGE,
}


@contextlib.contextmanager
def explaining_limits(name: str) -> Iterator[None]:
    """For making or growing a stream or a bucket."""
    try:
        yield
    except APIError as error:
        cure = _CURES.get(error.err_code or 0)
        if cure is None:
            raise
        raise UnavailableError(
            f"NATS has no room for {name}: {error.description}; {cure}"
        ) from None


async def with_replicas(
    create: Callable[[int], Awaitable[object]], given: int | None, connection: Connection
) -> None:
    """Make a stream or a bucket with the replicas that were asked for, or else three."""
    try:
        # A lone server would count three copies against an account's storage, and refuse.
        await create(given or (1 if connection.client.is_lone_server else 3))
    except APIError as error:
        if error.err_code != _NOT_CLUSTERED or given:
            raise
        await create(1)


@dataclass(frozen=True)
class StreamPlan:
    """What is None is left as the stream has it, or gets a default in a new stream."""

    name: str
    replicas: int | None = None
    max_bytes: int | None = None
    # Entries are kept in parts, so the stream must be much larger than the largest.
    least_bytes: int = 0

    # The log's id is in its subjects. So a hub cannot write to, or hear from, a stream that has
    # replaced its own under the same name.
    def subject(self, log_id: str) -> str:
        return f"{self.name}.append.{log_id}"

    def stored_subject(self, log_id: str) -> str:
        return f"{self.name}.stored.{log_id}"

    def log_id(self, config: api.StreamConfig) -> str:
        subject = (config.subjects or [""])[0]
        log_id = subject.rpartition(".")[2]
        if subject != self.subject(log_id):
            raise UnusableDataError(
                f"the NATS stream {self.name} is not Livehub's; name another with --nats-stream"
            )
        return log_id

    async def find(self, js: JetStreamContext) -> api.StreamInfo | None:
        try:
            return await js.stream_info(self.name)
        except NotFoundError:
            return None

    async def create(self, js: JetStreamContext, connection: Connection) -> None:
        log_id = secrets.token_hex(4)
        config = api.StreamConfig(
            name=self.name,
            description="Livehub's log",
            subjects=[self.subject(log_id)],
            storage=api.StorageType.FILE,
            max_bytes=self.max_bytes or max(_DEFAULT_BYTES, self.least_bytes),
            discard=api.DiscardPolicy.OLD,
            allow_direct=True,
            deny_delete=True,
            republish=api.RePublish(src=self.subject(log_id), dest=self.stored_subject(log_id)),
        )
        await with_replicas(
            lambda count: js.add_stream(config.evolve(num_replicas=count)),
            self.replicas,
            connection,
        )

    async def drop_through(self, js: JetStreamContext, position: int) -> None:
        info = await js.stream_info(self.name)
        if info.state.first_seq > position:
            return
        if not info.config.deny_purge:
            await js.purge_stream(self.name, seq=position + 1)
            return
        # A stream of the second format forbids purges for good, but keeps to a limit. What is
        # appended meanwhile pushes as much more out, and `adjust` lifts a limit that a crash left.
        try:
            kept = max(1, info.state.last_seq - position)
            await js.update_stream(info.config.evolve(max_msgs=kept))
        finally:
            await js.update_stream(info.config.evolve(max_msgs=-1))

    async def adjust(self, js: JetStreamContext, config: api.StreamConfig) -> api.StreamConfig:
        """Give an existing stream the size and the replicas that were asked for."""
        wanted = config.evolve(
            num_replicas=self.replicas or config.num_replicas,
            max_bytes=self.max_bytes or config.max_bytes,
            max_msgs=-1,
        )
        if 0 < (wanted.max_bytes or 0) < self.least_bytes:
            raise UnusableDataError(
                f"the NATS stream needs {self.least_bytes} bytes for frames of this --max-frame; "
                "raise --nats-max-size"
            )
        if wanted != config:
            with explaining_limits(self.name):
                await js.update_stream(wanted)
        return wanted
