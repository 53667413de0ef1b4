"""What a dialect is, and what the hub offers it.

A dialect is a subclass of `Dialect` that is listed in `node/dialects.py`. It attaches in two ways:

- `path`: the hub serves `POST path`, and calls `receive`. For one JSON payload a request, subclass
  `Webhook`, which needs only `translate`.
- `socket_path`: the hub serves a producer's socket there, and calls `read` for each frame.

The hub checks tokens, caps and inflates bodies, and lists the routes in its OpenAPI document. A
dialect builds typed events, and passes them through `Dialect.parse`, which validates, limits and
masks them. It raises `InvalidInputError` for input that it cannot use.

One instance serves one request or socket. What must outlive it is saved state: `hold` locks and
loads that, and `commit` stores it in the same log record as the events. So state and events never
disagree, after a crash or on another node of a cluster. State is stored, so its classes may gain
fields with defaults but must rename none. The hub keeps a bounded number of keys for each prefix.
"""

import contextlib
import hashlib
import json
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar, ParamSpec, Protocol, TypeVar

import msgspec
from starlette.responses import Response

from hub.ingest.clean import Cleaner
from hub.ingest.frame import ParsedFrame, translate_each
from hub.parsing.decode import Json, repair
from hub.wire.base import Problem, Wire
from hub.wire.blocks import BlockSet
from hub.wire.events import Event
from hub.wire.frames import IngestResult

P = ParamSpec("P")
T = TypeVar("T")


class Gateway(Protocol):
    """The hub as a dialect sees it. `hub.project.intake.ingest.Ingest` describes each method."""

    cleaner: Cleaner
    sources: tuple[str, ...]

    def now(self) -> int: ...
    def check_source(self, source: str) -> None: ...
    async def offload(self, size: int, work: Callable[P, T], *a: P.args, **k: P.kwargs) -> T: ...
    async def read_frame(self, data: bytes | str) -> ParsedFrame: ...
    async def commit_frame(
        self, source: str, frame: ParsedFrame, size: int, state: dict[str, str | None]
    ) -> IngestResult: ...
    def dialect_state(
        self, keys: Collection[str]
    ) -> contextlib.AbstractAsyncContextManager[dict[str, str | None]]: ...
    async def known_traces(self, source: str, trace_ids: list[str]) -> set[str]: ...
    async def blocks(self, source: str) -> BlockSet: ...
    def mask_json(self, text: str) -> str: ...
    def note_refused(self, source: str, reason: str) -> None: ...


class SourceQuery(Wire):
    source: str | None = None


class Dialect:
    """A subclass's docstring is the summary of its route in the OpenAPI document."""

    # The source of its events, unless the query names one.
    name: ClassVar[str]
    path: ClassVar[str | None] = None
    socket_path: ClassVar[str | None] = None
    query_type: ClassVar[type[Wire]] = SourceQuery
    # Whether a body names its own sources. `commit` then checks each against the token.
    source_in_body: ClassVar[bool] = False
    # False if its saved state holds only ids, which are never masked.
    state_holds_content: ClassVar[bool] = True
    # The limit of a body, where that is to be higher than `--max-frame`.
    max_body_bytes: ClassVar[int] = 0
    # If `receive` takes more seconds than this, the sender gets an empty 200 while it goes on.
    reply_within: ClassVar[float | None] = None
    # For the OpenAPI document: the route's id, and the types of its body and its reply.
    operation_id: ClassVar[str | None] = None
    takes: ClassVar[Any] = Json
    gives: ClassVar[Any] = IngestResult

    def __init__(self, hub: Gateway, query: Any, content_type: str = "") -> None:
        self.hub, self.query, self.content_type = hub, query, content_type
        self.source: str = getattr(query, "source", None) or self.name
        self.result = IngestResult(0, [])

    # What a dialect may override.

    async def read(self, data: bytes | str) -> ParsedFrame:
        """The events in one frame or body. The hub stores them."""
        raise NotImplementedError

    async def receive(self, data: bytes) -> None:
        """Store a request's body. Override this to save state along with the events."""
        self.result = await self.commit(await self.read(data), len(data))

    async def receive_early(self, pending: bytearray, new: int) -> None:
        """A chunked body has grown by `new` bytes. May store its start, and delete that from it."""

    def reply(self) -> Response:
        """The answer to a request, once `receive` has returned."""
        if self.result.rejected and not self.result.accepted:
            self.result.error = self.result.rejected[0].reason
        return json_response(self.result, 400 if self.result.error else 200)

    def error_reply(self, status: int, message: str) -> Response:
        """The answer to a request that was refused as a whole."""
        return json_response(Problem(message), status)

    def socket_source(self) -> str:
        return self.source

    # What a dialect may call.

    async def parse(
        self, size: int, values: Iterable[Any], translate: Callable[[Any], Iterable[Event | Json]]
    ) -> ParsedFrame:
        """`translate_each`, in a thread if the values came from a large input."""
        return await self.hub.offload(size, translate_each, values, translate, self.hub.cleaner)

    @contextlib.asynccontextmanager
    async def hold(self, kinds: Mapping[str, type]) -> AsyncIterator[dict[str, Any]]:
        """Lock these keys, and give the state saved under each as its type, or else None."""
        async with self.hub.dialect_state(kinds) as texts:
            yield {key: decode_state(texts[key], kind) for key, kind in kinds.items()}

    async def commit(
        self, frame: ParsedFrame, size: int, state: Mapping[str, object] | None = None
    ) -> IngestResult:
        """Store events and state together. A key whose state is None is deleted."""
        texts = {k: None if v is None else encode_state(v) for k, v in (state or {}).items()}
        if self.state_holds_content:
            texts = {key: text and self.hub.mask_json(text) for key, text in texts.items()}
        return await self.hub.commit_frame(self.source, frame, size, texts)


def state_key(prefix: str, *names: str | None) -> str:
    """A short key that holds nothing a producer wrote. Dialects that share a key share state."""
    return f"{prefix}:{hashlib.sha256(json.dumps(names).encode()).hexdigest()[:24]}"


def encode_state(state: object) -> str:
    try:
        return msgspec.json.encode(state).decode()
    except UnicodeEncodeError:
        return msgspec.json.encode(repair(msgspec.to_builtins(state))).decode()


def decode_state(text: str | None, kind: type[T]) -> T | None:
    """None if nothing was saved, or if masking or an upgrade changed its shape."""
    try:
        return None if text is None else msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        return None


def json_response(content: object, status: int) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")
