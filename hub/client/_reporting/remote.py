"""Names a run to another service, in one header, so that the runs there become its children.

The header is JSON in base64url, and so safe ASCII of bounded size whatever the labels hold. One
that cannot be read is ignored. `static/livehub.mjs` reads and writes the same format.
"""

import base64
import hashlib
import os
import re
from typing import Annotated, Any, cast

import msgspec

from hub.client._control import current
from hub.client._encoding.events import to_json
from hub.client._reporting.boundaries import Boundary, RunContext, start_order
from hub.client._reporting.calls import ToolCall
from hub.client._transport.sender import EventSender

HEADER = "livehub-parent"
MAX_LABELS = 64
# Common servers take 8 KB in one header.
_MAX_HEADER_CHARS = 6000
_MAX_JSON_BYTES = _MAX_HEADER_CHARS * 3 // 4
_BASE64URL = re.compile(r"[A-Za-z0-9_-]+")
# The second is how WSGI spells it.
_NAMES = (HEADER, "http_livehub_parent")

_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]


class Parent(msgspec.Struct, rename="camel", omit_defaults=True):
    """What a child needs to know of the run or tool call that starts it."""

    source: _Id
    run_id: _Id
    tool_call_id: _Id | None = None
    session_id: _Id | None = None
    # Shows the hub that a token which is limited to other sources was given this parent.
    secret: _Id | None = None
    labels: Annotated[dict[_Id, _Id], msgspec.Meta(max_length=MAX_LABELS)] = {}


class Continuation:
    """A `with` block in which new runs are children of `parent`. With none, it does nothing."""

    def __init__(self, parent: Parent | None, sender: EventSender) -> None:
        self._parent, self._sender = parent, sender
        self._entry: current.Entry | None = None

    def __enter__(self) -> None:
        if self._parent is not None:
            block = RemoteParent(self._parent, self._sender)
            self._entry = current.enter(block, current.calling_generator())

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        entry, self._entry = self._entry, None
        if entry is None:
            return
        if entry.frame is None:
            # It stays open for the tasks and threads that were started inside it.
            current.return_to(entry.previous)
        else:
            entry.block._ended = True
            current.leave(entry.block, entry)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


class RemoteParent:
    """Stands in the context for a run of another process. Nothing can be reported into it."""

    def __init__(self, parent: Parent, sender: EventSender) -> None:
        self.parent = parent
        self._context: Any = _RemoteContext(self, sender)
        self._ended = False
        self._order = next(start_order)


class _RemoteContext:
    def __init__(self, run: RemoteParent, sender: EventSender) -> None:
        self.run, self.sender = run, sender
        self.ended = self.paused = self.read_in_turns = False


def current_parent() -> Boundary | Parent | None:
    """What a run that opened here would be the child of."""
    found = current.innermost()
    return found.parent if isinstance(found, RemoteParent) else cast(Boundary | None, found)


def write_headers(parent: Boundary | Parent | None, sender: EventSender) -> dict[str, str]:
    if parent is None:
        return {}
    data = to_json(parent) if isinstance(parent, Parent) else _describe(parent)
    if len(data) > _MAX_JSON_BYTES:
        sender.warn("a run's ids are too long for a header, so other services cannot continue it")
        return {}
    return {HEADER: base64.urlsafe_b64encode(data).decode().rstrip("=")}


def _describe(boundary: Boundary) -> bytes:
    context = boundary._context
    parent = Parent(
        source=context.sender.source,
        run_id=context.meta["runId"],
        tool_call_id=boundary.id if isinstance(boundary, ToolCall) else None,
        session_id=context.meta.get("sessionId"),
        secret=_secret_of(context),
    )
    # Shortest first, so that one long label cannot push out the others.
    labels = sorted(context.all_labels().items(), key=lambda label: len(to_json(label)))
    room = _MAX_JSON_BYTES - len(to_json(parent)) - len(',"labels":{}')
    for name, value in labels[:MAX_LABELS]:
        room -= len(to_json((name, value))) - 1
        if room >= 0:
            parent.labels[name] = value
    if len(parent.labels) < len(labels):
        context.sender.warn(
            "a run's longest labels do not fit in a header, "
            "so blocks that name them will not hold in other services"
        )
    return to_json(parent)


def _secret_of(context: RunContext) -> str:
    """Made when it is first needed. The run tells the hub only its digest."""
    if context.secret is None:
        secret = os.urandom(16).hex()
        digest = hashlib.sha256(secret.encode()).hexdigest()
        context.send("run_start", {"secretDigest": digest, "held": False})
        # Threads that come at once each announce their own, and the hub takes them all.
        context.secret = secret
    return context.secret


def read_headers(headers: Any) -> Parent | None:
    """`headers` is a mapping or a list of pairs, of text or bytes."""
    try:
        pairs = headers.items() if hasattr(headers, "items") else headers
        value = next(_text(value) for name, value in pairs if _text(name).lower() in _NAMES)
        if len(value) > _MAX_HEADER_CHARS or not _BASE64URL.fullmatch(value):
            return None
        return msgspec.json.decode(base64.urlsafe_b64decode(value + "=="), type=Parent)
    except (StopIteration, TypeError, ValueError, RecursionError, msgspec.DecodeError):
        return None


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
