"""What an integration needs besides `Client`. It is public.

docs/guides/writing-an-integration.md describes it. The built-in integrations use nothing else of
the client, so an outside one can do all that they do.
"""

import functools
import hashlib
import json
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, ParamSpec, Self, TypeVar, cast

from hub.client._control.claims import current_claim
from hub.client._control.current import finders
from hub.client._control.interrupt import awaits_thread
from hub.client._encoding.arguments import Parameters
from hub.client._encoding.events import as_id, to_json
from hub.client._encoding.values import snapshot
from hub.client._reporting.admission import admit, admit_async, refusal
from hub.client._reporting.boundaries import enclosing, error_text, is_cancellation
from hub.client._reporting.calls import ToolCall, Turn
from hub.client._reporting.client import Client, default_client
from hub.client._reporting.model_calls import ModelCall, ModelInput, model_calls_in_context
from hub.client._reporting.remote import current_parent
from hub.client._reporting.run import Run
from hub.client._reporting.streams import read_inside
from hub.client._transport.address import log
from hub.wire.blocks import ABILITIES, HeldBlock

__all__ = [
    "ABILITIES",
    "ANY_WAITING",
    "HeldBlock",
    "Invocation",
    "Parameters",
    "add_context_finder",
    "admit",
    "admit_async",
    "awaits_thread",
    "blocking",
    "current_claim",
    "current_run",
    "fingerprint",
    "guarded",
    "hold_thread",
    "is_cancellation",
    "limit_enforcement",
    "mark_request_sent",
    "note_tool_results",
    "parse_arguments",
    "preview",
    "read_inside",
    "refusal",
    "reported_model_call",
    "reported_tool_call",
    "take_paused_run",
]

P = ParamSpec("P")
R = TypeVar("R")

# As `resumes`, it tells the hub to resume whichever run of this agent and session is waiting.
ANY_WAITING = "*"
_MAX_PAUSED_RUNS = 10_000
_MAX_PARSED_CHARS = 256 * 1024
_PREVIEW_BYTES = 2048

# The ids of the latest paused runs, by runtime and key.
_paused: dict[tuple[str, Hashable], str] = {}
_paused_lock = threading.RLock()


class Invocation:
    """One call of a framework's agent: a run with one turn.

    With `resumes`, it goes on in the turn that the paused run left open. Inside its `with` block
    the run is current, and an exception that leaves the block ends the run.

    `controls` are the commands that the integration can obey. They are offered only if the client
    has control. Opening a call in this run never raises: `run.checkpoint()` does, and `admit` says
    whether a call may run. `enforces` are those of `ABILITIES` that the integration has.

    `unfinished` says what becomes of a run that any process has left on this agent's session:
    `continue` also resumes one whose process died, and `cancel` ends one that is waiting. `answers`
    are the application's own to the waits that it resumes, by their ids, or `*` for the rest.
    """

    def __init__(
        self,
        client: Client | None,
        agent: str | None,
        *,
        runtime: str,
        labels: Mapping[str, Any] | None = None,
        session_id: str | None = None,
        id: str | None = None,
        prompt: str | None = None,
        resumes: str | None = None,
        parent: ToolCall | None = None,
        controls: Collection[str] = (),
        on_cancel: Callable[[], object] | None = None,
        enforces: Collection[str] = (),
        unfinished: Literal["continue", "cancel"] | None = None,
        answers: Mapping[str, Any] | None = None,
    ) -> None:
        client = client or default_client()
        limit_enforcement(client, enforces)
        self.run = Run(
            client._emitter,
            as_id(agent) or client._agent,
            session_id=session_id,
            id=id,
            labels={"runtime": runtime, **(labels or {})},
            resumes=resumes,
            parent=parent or current_parent(),
            controls=controls,
            start={"unfinished": unfinished, "answers": answers},
        )
        self.on_cancel = on_cancel
        self.model_call: ModelCall | None = None
        self._runtime = runtime
        resumed = resumes is not None or self.run._context.claim is not None
        self._turn = Turn(self.run._context, prompt, resumed=resumed)

    @property
    def on_cancel(self) -> Callable[[], object] | None:
        """The framework's own way to stop. It is called once, on any thread, and must not block.

        Without it, a cancel interrupts the task that is inside the `with` block.
        """
        control = self.run._context.control
        return control.on_cancel if control else None

    @on_cancel.setter
    def on_cancel(self, stop: Callable[[], object] | None) -> None:
        if (control := self.run._context.control) is not None:
            control.on_cancel = stop
            control.tell_framework()

    def start_model_call(
        self,
        model: str | None,
        *,
        provider: str | None = None,
        input: ModelInput | None = None,
        is_other: Callable[[], bool] = lambda: False,
    ) -> ModelCall:
        """Open `model_call`, for hooks that have no id for it. One that is still open fails.

        It stands for each request that the run makes meanwhile, unless `is_other()` is true there.
        """
        self.end_model_call("no response")
        self.model_call = self.run.model_call(model, provider=provider, input=input)
        self.run._context.model_call = self.model_call
        self.run._context.is_other_request = is_other
        return self.model_call

    def end_model_call(self, error: BaseException | str | None = None) -> None:
        call, self.model_call = self.model_call, None
        if call is not None:
            call.end(error)

    def end_suspended_call(
        self, id: str, result: Any, error: str | None = None, *, denied: bool = False
    ) -> None:
        """End a tool call that was suspended, perhaps by another process, and never ran again."""
        self.run._context.lasting_waits.pop(id, None)
        payload = {"toolCallId": id, "result": result, "error": error_text(error)}
        self.run._context.send("tool_end", {**payload, "denied": denied or None})

    def hold(self) -> Callable[[], None]:
        """Count some work as open, like a call, until the function that this returns is called."""
        context, work = self.run._context, object()
        context.open_work.add(work)
        return functools.partial(context.work_ended, work)

    def finish(self, output: Any, *, wait: bool = False) -> None:
        """Complete the run, with the agent's answer. `wait` is as in `end`."""

        def complete() -> None:
            if (control := self.run._context.control) is not None:
                # It has an answer, so the framework did not stop.
                control.framework_told = False
            self._turn.output = output
            self._turn.end()
            self.run.end()

        self._end_with(complete, wait)

    def end(self, error: BaseException | str | None = None, *, wait: bool = False) -> None:
        """End the run without an answer, and its open model call in the same way.

        With `wait`, the run stays open until its calls have ended and its holds are released.
        """
        if not wait:
            self.end_model_call(error)
        self._end_with(functools.partial(self.run.end, error), wait)

    def _end_with(self, end: Callable[[], None], wait: bool) -> None:
        context = self.run._context
        if not self.run._ended:
            # The first way of ending that was asked for is the one that counts.
            end = context.when_idle or end
            context.when_idle = end
            if not wait or not context.open_work:
                end()

    def pause(
        self,
        reason: str | None = None,
        *,
        key: Hashable = None,
        ask: str | None = None,
        options: Sequence[str] | None = None,
    ) -> None:
        """Leave the run waiting for a person. `take_paused_run` finds it again by `key`."""
        if key is not None:
            with _paused_lock:
                _paused[self._runtime, key] = self.run.id
                if len(_paused) > _MAX_PAUSED_RUNS:
                    del _paused[next(iter(_paused))]
        self.run.pause(reason, ask=ask, options=options)

    def __enter__(self) -> Self:
        self.run.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.run.detach()
        replacement = self.run._close_scope(error)
        self.end(replacement or error, wait=self.run._context.when_idle is not None)
        if replacement is not None:
            raise replacement from error


def hold_thread(run: Run) -> None:
    """`checkpoint`, for a framework's sync call. It holds even in a task, as in a notebook.

    That stops the event loop, which such a call has stopped already.
    """
    if (control := run._control()) is not None:
        control.hold_thread()


def limit_enforcement(
    client: Client | Run | None,
    enforces: Collection[str] = ABILITIES,
    *,
    except_tools: Collection[str] = (),
) -> None:
    """Say that this process has calls which blocks cannot stop. It holds until the process ends."""
    tools = [as_id(tool) or "tool" for tool in except_tools]
    (client or default_client())._emitter.sender.blocks.limit(enforces, tools)


def note_tool_results(run: Run, names: Iterable[str | None]) -> None:
    """Say which tools' results a model is sent. Blocks cannot stop those that were not reported.

    None is a result whose tool is not known.
    """
    if run._emitter.control:
        blocks = run._emitter.sender.blocks
        unseen = {name for name in names if name not in blocks.seen_tools}
        if blocks.seen_tools:
            unseen.discard(None)
        limit_enforcement(run, except_tools=[name or "*" for name in unseen])


def blocking(run: Run, *, tool: str | None = None, model: str | None = None) -> HeldBlock | None:
    """The block that would decide a call of this tool, or else of this model, if it began now."""
    run._emitter.wait_for_blocks()
    if tool is not None:
        return run._context.block_for("tool", as_id(tool) or "tool")
    return run._context.block_for("model", as_id(model) or "")


def take_paused_run(runtime: str, key: Hashable) -> str | None:
    """The id of the run that this process paused under `key`, which is then forgotten."""
    with _paused_lock:
        return _paused.pop((runtime, key), None)


def current_run() -> Run | None:
    """The run that the calling code is in, whichever client it belongs to."""
    inner = enclosing()
    return cast(Run, inner._context.run) if inner is not None else None


def mark_request_sent(call: ModelCall) -> None:
    """Say that `call` has its request, so that it does not stand for this code's next one."""
    call._request_sent = True


def reported_model_call() -> ModelCall | None:
    """The open call that already stands for the request that this code is about to make.

    An integration for a model's own SDK asks this first, so that nothing is counted twice.
    """
    for call in reversed(model_calls_in_context()):
        # Once a call streams, its request has been made. This code is then the stream's reader.
        if not call._request_sent:
            return call
    inner = enclosing()
    if not isinstance(inner, Run) or inner._context.is_other_request():
        return None
    found = inner._context.model_call
    return found if isinstance(found, ModelCall) and not found._ended else None


def reported_tool_call(name: str) -> ToolCall | None:
    """The current tool call, if it is the tool `name`. A framework may have added a prefix."""
    inner = enclosing()
    return inner if isinstance(inner, ToolCall) and inner._name.endswith(name) else None


def add_context_finder(find: Callable[[], Run | ToolCall | None]) -> None:
    """Let the client's own calls land in a run that is known only to a framework's context."""
    finders.append(guarded(find))


def guarded(function: Callable[P, R]) -> Callable[P, R | None]:
    """Return None in place of raising, and log the first failure.

    A framework that changes its types may then cost an event, but never the agent's run.
    """
    warned = False

    @functools.wraps(function)
    def safe(*args: P.args, **kwargs: P.kwargs) -> R | None:
        nonlocal warned
        try:
            return function(*args, **kwargs)
        except Exception:
            if not warned:
                warned = True
                log.warning("Livehub: %s failed", safe.__qualname__, exc_info=True)
            return None

    return safe


def parse_arguments(arguments: Any) -> Any:
    """A model's JSON arguments as an object. Anything else is returned as it is."""
    if isinstance(arguments, str) and len(arguments) < _MAX_PARSED_CHARS:
        with suppress(ValueError, RecursionError):
            return json.loads(arguments)
    return arguments


def fingerprint(value: Any) -> bytes:
    """Equal for two values that a person would be shown as the same."""
    copied = snapshot(value, sys.maxsize, exact=True)
    return hashlib.sha256(to_json(copied)).digest()


def preview(value: Any, *, whole: bool = False) -> str:
    """Any value as JSON text, such as for a wait's reason. Unless `whole`, it is cut at 2 KiB."""
    limit = sys.maxsize if whole else _PREVIEW_BYTES
    return to_json(snapshot(value, limit, exact=whole)).decode()
