"""The object that an agent holds."""

import os
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, cast, overload

from hub.client._control.claims import Claim
from hub.client._control.run_control import RunControl
from hub.client._encoding.events import as_id
from hub.client._encoding.values import snapshot
from hub.client._reporting import threads
from hub.client._reporting.ask import DEFAULT_TIMEOUT
from hub.client._reporting.boundaries import RunContext, enclosing
from hub.client._reporting.calls import ToolCall
from hub.client._reporting.decorator import Tool, wrap_tool
from hub.client._reporting.opener import Opener
from hub.client._reporting.remote import Continuation, current_parent, read_headers, write_headers
from hub.client._reporting.run import Run, target_in
from hub.client._transport.address import Failover, log
from hub.client._transport.emitter import Emitter
from hub.client._transport.process import program_name
from hub.client._transport.sender import EventSender

if TYPE_CHECKING:
    from hub.client._reporting.worker import Worker

F = TypeVar("F", bound=Callable[..., Any])

_MAX_META_BYTES = 64 * 1024
_MIN_BUFFER_BYTES = 16 * 1024
_STILL_ENFORCED = {
    "tool_start": ("deny_model", "ask_model"),
    "llm_start": ("deny_tool", "ask_tool"),
}
_ON = ("1", "true", "yes", "on")
_OFF = ("0", "false", "no", "off")


def _switch(given: bool | None, variable: str, *, default: bool) -> bool:
    """An option that is on or off. A value that means neither turns it off."""
    if given is not None:
        return given
    value = os.environ.get(variable, "").strip().lower()
    if value not in ("", *_ON, *_OFF):
        log.warning("Livehub: %s must be 1 or 0, not %r; it is taken as 0", variable, value)
    return value in _ON if value else default


class Client(Opener):
    """Sends what an agent does to a hub, from the background.

    It never blocks or raises, unless `control=True` (or `HUB_CONTROL=1`) lets the hub cancel and
    pause runs, answer their questions and block their calls.

    `url` (default `HUB_URL`) is one address, or several to fail over between. `token` defaults to
    `HUB_TOKEN`. `agent` names runs that give no name. `source` names this process and no other.
    `content=False` sends names, timings and counts alone. `model_input=False` (or
    `HUB_MODEL_INPUT=0`) leaves out only what models are sent. Up to `buffer_bytes` of events wait
    for an absent hub, and an exiting process waits up to `exit_timeout` seconds for a slow one.
    `digest_key` (or `HUB_DIGEST_KEY`) is a secret that the workers of durable waits share.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        agent: str | None = None,
        source: str | None = None,
        content: bool = True,
        model_input: bool | None = None,
        control: bool | None = None,
        buffer_bytes: int = 32 * 1024 * 1024,
        exit_timeout: float = 5.0,
        digest_key: str | None = None,
    ) -> None:
        try:
            failover = Failover(url, token)
        except ValueError as error:
            log.error("Livehub: no events will be sent: %s", error)
            failover = None
        self._agent = as_id(agent) or as_id(program_name()) or "python"
        buffer_bytes = max(buffer_bytes, _MIN_BUFFER_BYTES)
        controlled = _switch(control, "HUB_CONTROL", default=False)
        self._emitter = Emitter(
            lambda name: EventSender(name, failover, buffer_bytes, exit_timeout, controlled),
            as_id(source),
            content,
            content and _switch(model_input, "HUB_MODEL_INPUT", default=True),
            controlled,
            digest_key or os.environ.get("HUB_DIGEST_KEY", ""),
        )
        threads.install()

    @property
    def source(self) -> str:
        """This process's name on the hub."""
        return self._emitter.sender.source

    @property
    def content(self) -> bool:
        """False if it sends only names, timings and counts."""
        return self._emitter.content

    @property
    def control(self) -> bool:
        """Whether the hub may command this client's runs."""
        return self._emitter.control

    @property
    def dropped(self) -> int:
        """How many events have been dropped, mostly for lack of room while the hub was away."""
        return self._emitter.sender.buffer.dropped

    def run(
        self,
        agent: str | None = None,
        *,
        session_id: str | None = None,
        name: str | None = None,
        labels: Mapping[str, Any] | None = None,
        id: str | None = None,
        resumes: str | None = None,
        parent: Run | ToolCall | Literal["current"] | None = "current",
    ) -> Run:
        """Open a run. Inside another run or a tool call, it is their child."""
        return Run(
            self._emitter,
            as_id(agent) or self._agent,
            parent=parent if isinstance(parent, Run | ToolCall) else parent and current_parent(),
            session_id=session_id,
            id=id,
            name=name,
            labels=labels,
            resumes=resumes,
        )

    def work(
        self, agent: str, handler: Callable[[Claim], object], *, stop: threading.Event | None = None
    ) -> None:
        """Claim the answers to `agent`'s durable waits, and call `handler` in each claim's block.

        It handles one run at a time, through any outage of the hub, until `stop` is set. Any number
        of threads and processes may do so. A token that the hub refuses raises `HubError`.
        """
        self._worker(stop).work(agent, handler)

    async def work_async(self, agent: str, handler: Callable[[Claim], Awaitable[object]]) -> None:
        """`work`, for a task. Cancel the task to stop it."""
        await self._worker().work_async(agent, handler)

    def claim(self, command_id: str) -> Claim | None:
        """Claim the answer that an `answer_ready` alert names. None if it is taken, or is gone.

        It blocks until the hub has said which. Act on the claim in its `with` block.
        """
        return self._worker().claim(command_id)

    async def claim_async(self, command_id: str) -> Claim | None:
        """`claim`, for a task."""
        worker = self._worker()
        return await worker.in_thread(worker.claim, command_id)

    def _worker(self, stop: threading.Event | None = None) -> "Worker":
        # Few agents need it, and it loads an HTTP client.
        from hub.client._reporting.worker import Worker

        return Worker(self._emitter, stop)

    def headers(self) -> dict[str, str]:
        """HTTP headers that name the current run and call, for `continue_from`. Else empty."""
        return write_headers(current_parent(), self._emitter.sender)

    def continue_from(self, headers: object) -> Continuation:
        """In this block, runs are children of the run that gave `headers`, in any process.

        They get its session and labels. `headers` is a mapping or a list of pairs, of text or
        bytes. Missing or malformed ones are ignored.
        """
        return Continuation(read_headers(headers), self._emitter.sender)

    def _target(self) -> tuple[RunContext, Run | None]:
        inner = enclosing()
        if inner is not None and inner._context.emitter is self._emitter:
            return target_in(inner)
        # Another client's run is not written to: its hub and its `content` may differ.
        run = self.run()
        return run._context, run

    def _control(self) -> RunControl | None:
        inner = enclosing() if self._emitter.control else None
        if inner is not None and inner._context.emitter is self._emitter:
            return inner._context.control
        return None

    @overload
    def tool(self, function: F, /) -> F: ...
    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        slow_after: float | None = None,
        needs_approval: bool = False,
        approval_timeout: float | None = DEFAULT_TIMEOUT,
        abandonable: bool = False,
        durable: bool = False,
        editable: bool = False,
    ) -> Callable[[F], F]: ...
    def tool(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        slow_after: float | None = None,
        needs_approval: bool = False,
        approval_timeout: float | None = DEFAULT_TIMEOUT,
        abandonable: bool = False,
        durable: bool = False,
        editable: bool = False,
    ) -> F | Callable[[F], F]:
        """Decorate a function, so that each call of it is a tool call.

        A call that is blocked, or `needs_approval` and gets none, raises `Denied` and never runs.
        With `abandonable`, a plain function runs in a thread that the hub can have left behind.
        A `durable` call needs approval too, but leaves its run waiting and raises `Suspended`. It
        gets its answer when it is made again in a claim. `editable` lets a person correct it.
        """
        if durable and not self._emitter.digests.cover_arguments:
            raise ValueError(
                "with content=False, a durable tool needs HUB_DIGEST_KEY: a secret that all its "
                "workers share. It ties an approval to the arguments without revealing them"
            )

        def decorate(function: F) -> F:
            named = name or getattr(function, "__name__", None) or type(function).__name__
            approval = needs_approval, approval_timeout, durable, editable
            tool = Tool(self, named, slow_after, abandonable, *approval)
            return cast(F, wrap_tool(function, tool))

        return decorate if function is None else decorate(function)

    def emit(
        self, type: str, payload: Mapping[str, Any] | None = None, *, meta: Mapping[str, Any]
    ) -> None:
        """Send one event in the protocol's own terms. `wallClockMs` defaults to now."""
        if type in _STILL_ENFORCED:
            # Nothing here can stop a call that is only reported.
            self._emitter.sender.blocks.limit(_STILL_ENFORCED[type])
        copied = snapshot(meta, _MAX_META_BYTES)
        if isinstance(copied, dict):
            copied = {key: value for key, value in copied.items() if value is not None}
        self._emitter.send(self._emitter.sender, type, payload or {}, copied)

    def flush(self, timeout: float = 5.0) -> bool:
        """Block until the hub has stored what was sent so far. False if the time ran out."""
        return self._emitter.sender.flush(timeout)

    def close(self) -> None:
        """Send what is left, within `exit_timeout`, and leave. Exiting does this by itself."""
        for run in self._emitter.sender.commands.open_runs():
            run.release()
        self._emitter.sender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()


# A dict, because `setdefault` picks one winner among threads, and needs no lock that a fork could
# leave held.
_shared: dict[None, Client] = {}


def default_client() -> Client:
    """The process's shared client, configured by the environment. Integrations default to it."""
    return _shared.get(None) or _shared.setdefault(None, Client())
