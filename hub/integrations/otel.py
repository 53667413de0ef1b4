"""OpenTelemetry: `provider.add_span_processor(HubSpanProcessor())` shows calls while they run."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.trace import StatusCode

from hub.client import Client, default_client
from hub.client.integration import ANY_WAITING, guarded
from hub.wire.spans import Json, Span

__all__ = ["HubSpanProcessor"]

# Spans that are never ended must not fill the agent's memory.
_MAX_OPEN_SPANS = 10_000


@dataclass(eq=False)
class _Node:
    """A span that has started."""

    live: ReadableSpan
    parent: "_Node | None"
    # Set once a run that is named after this span has started.
    run_meta: Json | None = None
    in_turn: bool = False
    open_call_ids: set[str] = field(default_factory=set)
    # Set once this span's call has started.
    owner: "_Node | None" = None
    call_id: str | None = None

    def lineage(self) -> Iterator["_Node"]:
        node: _Node | None = self
        while node is not None:
            yield node
            node = node.parent


class HubSpanProcessor(SpanProcessor):
    """Sends agent, model and tool spans to a hub, under the GenAI or OpenInference conventions.

    `client` defaults to the shared one, which `HUB_URL` and `HUB_TOKEN` configure.
    """

    def __init__(self, client: Client | None = None) -> None:
        self._client = client or default_client()
        self._open: dict[tuple[int, int], _Node] = {}
        # Reentrant, because garbage collection can end a span while this thread holds the lock.
        self._lock = threading.RLock()

    @guarded
    def on_start(self, span: ReadableSpan, parent_context: Context | None = None) -> None:
        with self._lock:
            above = span.parent and self._open.get((span.parent.trace_id, span.parent.span_id))
            node = self._open[_key(span)] = _Node(span, above or None)
            if len(self._open) > _MAX_OPEN_SPANS:
                del self._open[next(iter(self._open))]
            self._begin(node, _read(span))

    @guarded
    def on_end(self, span: ReadableSpan) -> None:
        with self._lock:
            node = self._open.pop(_key(span), None)
            self._finish(node or _Node(span, None), _read(span))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._client.flush(timeout_millis / 1000)

    def _begin(self, node: _Node, span: Span) -> None:
        if span.role == "agent":
            self._start_run(node, span)
        elif span.role in ("llm", "tool") and node.owner is None:
            self._start_call(node, span)

    def _finish(self, node: _Node, span: Span) -> None:
        # OpenInference says what a span is only as it ends.
        self._begin(node, span)
        if node.owner is not None and (meta := node.owner.run_meta):
            self._start_turn(node.owner, meta, span, last_chance=True)
            if node.call_id is None:
                self._send(span.llm_end(meta))
            else:
                node.owner.open_call_ids.discard(node.call_id)
                self._send(span.tool_end(meta, node.call_id))
        if node.run_meta is not None:
            self._start_turn(node, node.run_meta, span, last_chance=True)
            # Only the next run of a session can end a wait.
            self._send(*span.run_end(node.run_meta, may_wait=bool(node.run_meta["sessionId"])))

    def _start_call(self, node: _Node, span: Span) -> None:
        if span.role == "llm" and node.parent and _read(node.parent.live).role == "llm":
            # Two instrumentations trace the same model call. The outer one counts.
            return
        node.owner = owner = _owner(node, span)
        meta = self._start_run(owner, span)
        self._start_turn(owner, meta, span)
        if span.role == "llm":
            self._send(span.llm_start(meta))
            return
        # A second start with an open call's id would replace that call.
        node.call_id = span.span_id if span.call_id in owner.open_call_ids else span.call_id
        owner.open_call_ids.add(node.call_id)
        self._send(span.tool_start(meta, node.call_id))

    def _start_run(self, node: _Node, cause: Span) -> Json:
        """The meta of the node's run. `cause` fills in what its own span does not say yet."""
        if node.run_meta is not None:
            return node.run_meta
        span = _read(node.live)
        own = {name: value for name, value in span.meta(span.run_id).items() if value is not None}
        meta = cause.meta(span.run_id) | own
        meta["agent"] = meta["agent"] or span.default_agent or _service_name(node.live)
        call_id = None
        for ancestor in node.parent.lineage() if node.parent else ():
            call_id = call_id or ancestor.call_id
            if ancestor.run_meta is not None:
                meta["sessionId"] = meta["sessionId"] or ancestor.run_meta["sessionId"]
                meta |= {"parentRunId": ancestor.run_meta["runId"], "parentToolCallId": call_id}
                break
        node.run_meta = meta
        self._send(
            span.run_start(meta | {"resumesRunId": ANY_WAITING} if meta["sessionId"] else meta)
        )
        self._start_turn(node, meta, span)
        return meta

    def _start_turn(
        self, node: _Node, meta: Json, cause: Span, *, last_chance: bool = False
    ) -> None:
        """A turn waits for its prompt, which often shows only as the first model call ends."""
        if not node.in_turn and ((prompt := cause.prompt()) or last_chance):
            node.in_turn = True
            self._send(_read(node.live).turn_start(meta, prompt))

    def _send(self, *events: Json) -> None:
        for event in events:
            self._client.emit(event["type"], event["payload"], meta=event["meta"])


def _owner(call: _Node, span: Span) -> _Node:
    """The nearest agent above a call, else the top of its trace in this process."""
    node = call
    while node.parent is not None:
        node = node.parent
        # An agent's span may have no attributes yet, while the call already names it.
        if node.run_meta or node.live.name == span.agent_name or _read(node.live).role == "agent":
            break
    return node


def _key(span: ReadableSpan) -> tuple[int, int]:
    return (span.context.trace_id, span.context.span_id) if span.context else (0, 0)


def _service_name(span: ReadableSpan) -> str | None:
    name = str(span.resource.attributes.get("service.name", ""))
    return None if name.startswith("unknown_service") else name or None


def _read(span: ReadableSpan) -> Span:
    trace_id, span_id = _key(span)
    failed = span.status.status_code is StatusCode.ERROR
    raised = [event for event in span.events if event.name == "exception"] if failed else []
    return Span(
        trace_id=f"{trace_id:032x}",
        span_id=f"{span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        attributes=span.attributes or {},
        failed=failed,
        status_message=span.status.description or "",
        exception=raised[-1].attributes if raised else None,
    )
