"""OpenTelemetry: `provider.add_span_processor(HubSpanProcessor())` shows calls while they run."""

import os
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.trace import StatusCode

from hub.client import Client, default_client
from hub.client.integration import ANY_WAITING, guarded
from hub.spans import duplicates
from hub.spans.content import given
from hub.spans.reading import Json, Role, Span

__all__ = ["HubSpanProcessor"]

# Spans that are never ended must not fill the agent's memory.
_MAX_OPEN_SPANS = 10_000
_MAX_WAITING_RUNS = 1000
# Many libraries set a span's attributes just after starting it, so it is read again this late.
_SECOND_LOOK_SECONDS = 0.05


@dataclass(eq=False)
class _HeldCall:
    """A tool call that awaits a person's confirmation. It goes on in a later trace."""

    span: Span
    # The id that it was reported under, if that was before its span said that it is held.
    started_as: str | None


@dataclass(eq=False)
class _Node:
    """A span that has started."""

    live: ReadableSpan
    parent: "_Node | None"
    # Set once a run that is named after this span has started.
    run_meta: Json | None = None
    in_turn: bool = False
    open_call_ids: set[str] = field(default_factory=set)
    # The calls that its run holds back, and those that the run which it continues held back.
    held_calls: list[_HeldCall] = field(default_factory=list)
    resumed_calls: list[_HeldCall] = field(default_factory=list)
    # Set once this span's call has started.
    owner: "_Node | None" = None
    call_id: str | None = None
    sent_arguments: bool = False
    # Whether a span directly inside it has been reported as a model call.
    holds_model_call: bool = False
    # The name that one of its steps has given to this agent.
    agent: str | None = None
    # On the top span of a trace: the model calls that have ended below it.
    recent_calls: list[duplicates.SeenCall] = field(default_factory=list)

    @property
    def is_model_call(self) -> bool:
        return self.owner is not None and self.call_id is None

    def lineage(self) -> Iterator["_Node"]:
        node: _Node | None = self
        while node is not None:
            yield node
            node = node.parent


class HubSpanProcessor(SpanProcessor):
    """Sends agent, model and tool spans to a hub, under any convention that the hub reads.

    `client` defaults to the shared one, which `HUB_URL` and `HUB_TOKEN` configure.
    """

    def __init__(self, client: Client | None = None) -> None:
        self._client = client or default_client()
        self._open: dict[tuple[int, int], _Node] = {}
        # By session and agent, the calls that the next run of those goes on with.
        self._waiting: dict[tuple[str, str], list[_HeldCall]] = {}
        self._reset()
        if hasattr(os, "register_at_fork"):
            reset = weakref.WeakMethod(self._reset)
            os.register_at_fork(after_in_child=lambda: (method := reset()) and method())

    def _reset(self) -> None:
        """Also after a fork, which loses the thread, perhaps while that holds the lock."""
        # Reentrant, because garbage collection can end a span while this thread holds the lock.
        self._lock = threading.RLock()
        # The spans that said too little at their start, and when to look at each again.
        self._unread: dict[_Node, float] = {}
        self._is_looking = False

    @guarded
    def on_start(self, span: ReadableSpan, parent_context: Context | None = None) -> None:
        with self._lock:
            above = span.parent and self._open.get((span.parent.trace_id, span.parent.span_id))
            node = self._open[_key(span)] = _Node(span, above or None)
            if len(self._open) > _MAX_OPEN_SPANS:
                del self._open[next(iter(self._open))]
            read = _read(span)
            if read.role != "other":
                self._begin_earlier(node)
                if read.role != "llm" or read.model_input:
                    self._begin(node, read, read.role)
                    return
                # Only a model call's start can carry its input, which may be about to be set.
                if node.parent is None or not node.parent.is_model_call:
                    self._start_run(_owner(node, read), read)
            self._unread[node] = time.monotonic() + _SECOND_LOOK_SECONDS
            if not self._is_looking:
                threading.Thread(target=self._look_again, name="livehub-spans", daemon=True).start()
                self._is_looking = True

    @guarded
    def on_end(self, span: ReadableSpan) -> None:
        with self._lock:
            node = self._open.pop(_key(span), None) or _Node(span, None)
            self._unread.pop(node, None)
            read = _read(span)
            if read.role != "other":
                self._begin_earlier(node)
            if node.parent is not None:
                node.parent.agent = node.parent.agent or read.agent_above
            self._finish(node, read)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        with self._lock:
            for node in list(self._unread):
                self._begin_unread(node)
        return self._client.flush(timeout_millis / 1000)

    def _look_again(self) -> None:
        """Runs in a thread, for as long as there are unread spans."""
        while True:
            time.sleep(_SECOND_LOOK_SECONDS)
            with self._lock:
                now = time.monotonic()
                for node in [node for node, due in self._unread.items() if due <= now]:
                    self._begin_unread(node)
                if not self._unread:
                    self._is_looking = False
                    return

    def _begin_earlier(self, node: _Node) -> None:
        """The spans above a call come first, since one of them is its run."""
        for ancestor in reversed(list(node.lineage())):
            self._begin_unread(ancestor)

    @guarded
    def _begin_unread(self, node: _Node) -> None:
        if self._unread.pop(node, None) is None:
            return
        span = _read(node.live)
        role = span.role
        if role == "other":
            role = span.role_by_name
            # Any program may have a span named "chat". Only in an agent is that a model call.
            if role == "llm" and not any(above.run_meta for above in node.lineage()):
                return
        self._begin(node, span, role)

    def _begin(self, node: _Node, span: Span, role: Role) -> None:
        if role == "agent" and not _is_wrapped(node, span):
            self._start_run(node, span)
        elif role in ("llm", "tool") and node.owner is None:
            self._start_call(node, span, role)

    def _finish(self, node: _Node, span: Span) -> None:
        is_duplicate = False
        if span.role == "llm" and _counts_as_model_call(node):
            *_, top = node.lineage()
            first = duplicates.pair(span, top.recent_calls)
            # If only the second has the usage, both are reported, and the cost is still right.
            is_duplicate = first is not None and bool(first.tokens or span.usage is None)
        if is_duplicate and node.owner is None:
            return
        is_held = span.awaits_approval and self._hold(node, span)
        if not is_held:
            # OpenInference says what a span is only as it ends.
            self._begin(node, span, span.role)
        if not is_held and node.owner is not None and node.owner.run_meta:
            meta = node.owner.run_meta
            self._start_turn(node.owner, meta, span, last_chance=True)
            if node.call_id is None:
                end = span.llm_end(meta)
                if is_duplicate:
                    end["payload"]["duplicate"] = True
                self._send(end)
            else:
                node.owner.open_call_ids.discard(node.call_id)
                end = span.tool_end(meta, node.call_id)
                if not node.sent_arguments and span.arguments is not None:
                    end["payload"]["args"] = span.arguments
                self._send(end)
        if node.run_meta is not None:
            self._start_turn(node, node.run_meta, span, last_chance=True)
            # A span may name its session only after its run has started.
            node.run_meta["sessionId"] = node.run_meta["sessionId"] or span.meta("")["sessionId"]
            if node.held_calls and not span.failed:
                self._leave_waiting(node.run_meta, node.held_calls, span)
            else:
                self._send(*span.run_end(node.run_meta, may_wait=bool(node.run_meta["sessionId"])))

    def _hold(self, node: _Node, span: Span) -> bool:
        """False if its run has no session. Only the next run of a session can end a wait."""
        owner = node.owner or _owner(node, span)
        if not self._start_run(owner, span)["sessionId"]:
            return False
        owner.held_calls.append(_HeldCall(span, node.call_id))
        return True

    def _leave_waiting(self, meta: Json, calls: list[_HeldCall], agent: Span) -> None:
        """A turn's end interrupts open calls, so each must start after it or outlive it."""
        for call in calls:
            if call.started_as:
                outlives = {"toolCallId": call.started_as, "background": True}
                self._client.emit("tool_update", outlives, meta=meta)
        self._send(agent.turn_end(meta))
        for call in calls:
            if not call.started_as:
                self._send(call.span.announcement(meta))
            self._send(call.span.wait_start(meta, call.started_as or call.span.call_id))
        self._waiting[meta["sessionId"], meta["agent"]] = calls
        if len(self._waiting) > _MAX_WAITING_RUNS:
            del self._waiting[next(iter(self._waiting))]

    def _start_call(self, node: _Node, span: Span, role: Role) -> None:
        if role == "llm":
            if not _counts_as_model_call(node):
                return
            if node.parent:
                node.parent.holds_model_call = True
        node.owner = owner = _owner(node, span)
        meta = self._start_run(owner, span)
        self._start_turn(owner, meta, span)
        if role == "llm":
            self._send(span.llm_start(meta))
            return
        held = _take_resumed(owner.resumed_calls, span)
        call_id = (held.started_as or held.span.call_id) if held else span.call_id
        # A second start with an open call's id would replace that call.
        node.call_id = span.span_id if call_id in owner.open_call_ids else call_id
        owner.open_call_ids.add(node.call_id)
        if held and held.started_as:
            return
        node.sent_arguments = span.arguments is not None
        self._send(span.tool_start(meta, node.call_id))

    def _start_run(self, node: _Node, cause: Span) -> Json:
        """The meta of the node's run. `cause` fills in what its own span does not say yet."""
        if node.run_meta is not None:
            return node.run_meta
        span = _read(node.live)
        own = {name: value for name, value in span.meta(span.run_id).items() if value is not None}
        meta = cause.meta(span.run_id) | own
        meta["agent"] = (
            meta["agent"] or node.agent or span.default_agent or _service_name(node.live)
        )
        call_id = None
        for ancestor in islice(node.lineage(), 1, None):
            call_id = call_id or ancestor.call_id
            if ancestor.run_meta is not None:
                meta["sessionId"] = meta["sessionId"] or ancestor.run_meta["sessionId"]
                meta |= {"parentRunId": ancestor.run_meta["runId"], "parentToolCallId": call_id}
                break
        node.run_meta = meta
        node.resumed_calls = self._waiting.pop((meta["sessionId"], meta["agent"]), [])
        self._send(
            span.run_start(meta | {"resumesRunId": ANY_WAITING} if meta["sessionId"] else meta)
        )
        self._start_turn(node, meta, span)
        return meta

    def _start_turn(
        self, node: _Node, meta: Json, cause: Span, *, last_chance: bool = False
    ) -> None:
        """A turn waits for its prompt, which often shows only as the first model call ends."""
        if node.in_turn:
            return
        prompt = cause.prompt()
        if prompt or last_chance:
            node.in_turn = True
            self._send(_read(node.live).turn_start(meta, prompt))

    def _send(self, *events: Json) -> None:
        for event in events:
            self._client.emit(event["type"], given(event["payload"]), meta=event["meta"])


def _take_resumed(calls: list[_HeldCall], span: Span) -> _HeldCall | None:
    """The held call that this span goes on with. Until it ends, it may only name its tool."""
    found = [call for call in calls if call.span.call_id == span.call_id]
    if span.call_id == span.span_id:
        found = [call for call in calls if call.span.tool_name == span.tool_name]
    if not found:
        return None
    calls.remove(found[0])
    return found[0]


def _counts_as_model_call(node: _Node) -> bool:
    """Of two nested spans for one model call, the first to be known as one counts."""
    is_inner = node.parent is not None and node.parent.is_model_call
    return node.is_model_call or not (node.holds_model_call or is_inner)


def _is_wrapped(node: _Node, span: Span) -> bool:
    """Whether this agent is the run of a workflow that has its name."""
    if node.parent is None or node.parent.run_meta is None:
        return False
    name = span.agent_name or span.default_agent
    return node.parent.run_meta["agent"] == name and _read(node.parent.live).is_workflow


def _owner(call: _Node, span: Span) -> _Node:
    """The nearest agent above a call, else the top of its trace in this process."""
    node = call
    while node.parent is not None:
        node = node.parent
        # An agent's span may have no attributes yet, while the call already names it.
        if node.run_meta or node.live.name == span.agent_name:
            break
        above = _read(node.live)
        if above.role == "agent" and not _is_wrapped(node, above):
            break
    return node


def _key(span: ReadableSpan) -> tuple[int, int]:
    return (span.context.trace_id, span.context.span_id) if span.context else (0, 0)


def _service_name(span: ReadableSpan) -> str | None:
    name = str(span.resource.attributes.get("service.name", ""))
    return None if name.startswith("unknown_service") else name or None


def _read(span: ReadableSpan) -> Span:
    trace_id, span_id = _key(span)
    attributes = span.attributes or {}
    return Span(
        trace_id=f"{trace_id:032x}",
        span_id=f"{span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        # A copy, since the span's own thread may be adding to them.
        attributes={name: attributes.get(name) for name in list(attributes)},
        failed=span.status.status_code is StatusCode.ERROR,
        status_message=span.status.description or "",
        events=[(event.name, event.attributes or {}) for event in span.events],
        scope=span.instrumentation_scope.name if span.instrumentation_scope else "",
    )
