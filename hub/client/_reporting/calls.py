"""Turns, model calls, tool calls and waits."""

import functools
import os
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from hub.client._control.current import current_task
from hub.client._control.interrupt import Scope, TaskScope
from hub.client._encoding.arguments import Arguments
from hub.client._encoding.events import Copied, Json, as_id, to_json
from hub.client._encoding.tokens import encode_half_characters, token_templates
from hub.client._reporting.boundaries import (
    Boundary,
    Call,
    Enclosing,
    PendingAdmission,
    RunContext,
    as_amount,
    error_text,
)

T = TypeVar("T")
ModelInput = Mapping[str, Any] | Callable[[], Mapping[str, Any] | None]

_PROGRESS_INTERVAL = 0.25
_MAX_RECENT_MODEL_CALLS = 64

# Weak, so that a context does not keep a discarded client's thread alive.
recent_model_calls: ContextVar[tuple["weakref.ref[ModelCall]", ...]] = ContextVar(
    "hub.client.model_calls", default=()
)


def model_calls_in_context() -> list["ModelCall"]:
    """The open model calls that this thread or task has opened, oldest first."""
    calls = (reference() for reference in recent_model_calls.get())
    return [call for call in calls if call and not (call._ended or call._context.ended)]


class Turn(Boundary):
    """One exchange with the user. Set `output` to the answer."""

    output: str | None = None

    def __init__(self, context: RunContext, prompt: str | None, resumed: bool = False) -> None:
        super().__init__(context)
        self._index = next(context.turn_numbers)
        if not resumed:
            payload = {"turnIndex": self._index, "userPrompt": context.text(prompt)}
            self._start = context.send("turn_start", payload)

    def _close(self, error: BaseException | str | None) -> None:
        payload = {"turnIndex": self._index, "finalContent": self._context.text(self.output)}
        self._context.send("turn_end", payload, self._start)


class ModelCall(Call):
    """One request to a model. `output` defaults to the text of its tokens.

    Set `model` and `provider` if another answered than was asked, and `tool_calls` to the calls
    that it asked for, as `[{"id", "name", "args"}]`.
    """

    output: str | None = None
    stop_reason: str | None = None
    # The vendor's id for its response. With it, a span of the same request is not counted again.
    response_id: str | None = None
    cost_usd: float | None = None
    # Whether `update_cost` may follow its end.
    provisional: bool = False
    tool_calls: Sequence[Any] | None = None
    _kind = "model"
    _usage: Json | None = None
    _tier: str | None = None
    _other_fees = False
    _request_sent = False
    _next_progress_at = 0.0

    def __init__(
        self,
        context: RunContext,
        model: str | None,
        provider: str | None,
        input: ModelInput | None = None,
        branch: str | None = None,
    ) -> None:
        super().__init__(context)
        self.model, self.provider = model, provider
        self._sender = context.sender
        self._content = context.emitter.content
        number = next(context.model_call_numbers)
        self._meta = {**context.meta, "runtimeStageId": str(number)}
        if branch:
            self._meta["branch"] = branch
        self._text_token, self._thinking_token = token_templates(self._meta)
        self._pieces: list[str] = []
        self._asked = {"model": as_id(model), "provider": as_id(provider)}
        self._name = self._asked["model"] or ""
        payload = {**self._asked, "iteration": number, "input": self._read_input(input)}
        self._start = context.emitter.send(context.sender, "llm_start", payload, self._meta)
        context.open_work.add(self)
        recent = (*model_calls_in_context()[-_MAX_RECENT_MODEL_CALLS:], self)
        recent_model_calls.set(tuple(map(weakref.ref, recent)))

    def _read_input(self, input: ModelInput | None) -> Mapping[str, Any] | None:
        if not self._context.emitter.model_input:
            return None
        try:
            given = input() if callable(input) else input
            return None if given is None else {k: v for k, v in given.items() if v is not None}
        except Exception as error:
            self._sender.warn(f"a model call's input could not be read: {error!r}")
            return None

    def token(self, text: str | None, *, thinking: bool = False) -> None:
        """Add a streamed piece of the answer or of the thinking. Empty ones are skipped."""
        if self._context.control is not None:
            self._stop_if_cancelled()
        if type(text) is not str or len(text) > 1024:
            text = self._context.text(text)
        if not text or self._ended:
            return
        self._request_sent = True
        if not self._content:
            text = ""
        elif not thinking:
            self._pieces.append(text)
        try:
            encoded = to_json(text)
        except UnicodeEncodeError:
            encoded = encode_half_characters(text)
        self._sender.put((self._thinking_token if thinking else self._text_token) % encoded, True)

    def progress(self, message: str | None = None) -> None:
        """Show that output is coming which is no text, such as a tool's arguments.

        This holds off the stall alert. Call it for every piece: only a few a second are sent.
        """
        self._stop_if_cancelled()
        self._request_sent = True
        now = time.monotonic()
        if now >= self._next_progress_at and not self._ended:
            self._next_progress_at = now + _PROGRESS_INTERVAL
            payload = {"message": self._context.text(message)}
            self._context.emitter.send(self._sender, "llm_progress", payload, self._meta)

    def _stop_if_cancelled(self) -> None:
        control = self._context.control
        if control is not None and control.automatic:
            control.raise_if_cancelled()

    def usage(
        self,
        *,
        input: int | None = None,
        output: int | None = None,
        cache_read: int | None = None,
        cache_write: int | None = None,
        cache_write_1h: int | None = None,
        thinking: int | None = None,
        input_audio: int | None = None,
        output_audio: int | None = None,
        web_searches: int | None = None,
        tier: str | None = None,
        other_fees: bool = False,
    ) -> None:
        """Set the token counts. Without any, the call's usage is unknown.

        `input` includes the cached tokens, `output` the thinking, and each its audio.
        `cache_write_1h` is the part of `cache_write` that is kept for an hour. `tier` is the
        vendor's service tier, and `other_fees` says that it bills for more than is counted here.
        """
        counts = {
            "input": input,
            "output": output,
            "cacheRead": cache_read,
            "cacheWrite": cache_write,
            "cacheWrite1h": cache_write_1h,
            "thinking": thinking,
            "inputAudio": input_audio or None,
            "outputAudio": output_audio or None,
            "webSearches": web_searches or None,
        }
        self._tier, self._other_fees = as_id(tier), bool(other_fees)
        amounts = {name: as_amount(count) for name, count in counts.items()}
        self._usage = {name: int(n) for name, n in amounts.items() if n is not None} or None

    def update_cost(self, cost_usd: float) -> None:
        """Replace the cost of a `provisional` call that has ended, while its run is open."""
        if self.provisional and not self._context.ended:
            payload = {"costUsd": as_amount(cost_usd)}
            self._context.emitter.send(self._sender, "llm_update", payload, self._meta)

    def _close(self, error: BaseException | str | None) -> None:
        context = self._context
        # The text goes again in one piece, so history has it even if tokens were dropped.
        output = "".join(self._pieces) if self.output is None else self.output
        self._pieces = []
        answered = {"model": as_id(self.model), "provider": as_id(self.provider)}
        payload = {
            **(answered if answered != self._asked else {}),
            "content": context.text(output) or None,
            "toolCalls": self.tool_calls or None,
            "usage": self._usage,
            "tier": self._tier,
            "otherFees": self._other_fees or None,
            "costUsd": as_amount(self.cost_usd),
            "provisional": self.provisional or None,
            "responseId": as_id(self.response_id),
            "stopReason": as_id(self.stop_reason),
            "error": error_text(error),
            "denied": self._denied or None,
        }
        context.emitter.send(context.sender, "llm_end", payload, self._meta, self._start)
        context.work_ended(self)


def start_payload(name: str, args: Any, slow_after: float | None) -> Json:
    payload = {"toolName": as_id(name) or "tool", "args": args}
    if slow_after is not None:
        payload["slowAfterMs"] = as_amount(slow_after, 1000)
    return payload


class ToolCall(Call, Enclosing):
    """One execution of a tool. Set `result` to what it returned.

    Set `error` for a tool that reports a failure without raising.
    """

    result: Any = None
    error: str | None = None
    _kind = "tool"
    # Whether it is shown as a call that needs approval must be.
    _exact = False
    # Admits a `pending` call as it begins.
    _on_begin: PendingAdmission | None = None
    # What an approval of this call would be for. They are kept only where the hub can approve.
    _arguments: Arguments | None = None

    def __init__(
        self, context: RunContext, id: str, payload: Json, branch: str | None, exact: bool
    ) -> None:
        super().__init__(context)
        self._branch = branch
        # Models reuse ids, and a second start under an open one would interrupt the first.
        self.id, copies = id, 1
        while context.open_tools.setdefault(self.id, self) is not self:
            copies += 1
            self.id = f"{id[:1000]}#{copies}"
        payload["toolCallId"] = self._tool_call_id = self.id
        self._name = payload["toolName"]
        context.lasting_waits.pop(self.id, None)
        if context.control is not None:
            context.control.call_starting(self.id)
            context.sender.blocks.note_tool(self._name)
        self._start = self._send_start(payload, exact)
        context.open_work.add(self)

    def begin(self, args: Any, *, exact: bool = False) -> None:
        """Begin a `pending` call, with the arguments that it has now."""
        self._send_start({"toolCallId": self.id, "toolName": self._name, "args": args}, exact)
        if self._on_begin is not None:
            self._on_begin.require()

    def _send_start(self, payload: Json, exact: bool) -> int:
        context = self._context
        self._approved = False
        self._given_args = payload["args"]
        self._exact = exact = exact or context.must_ask(self._name)
        # A durable approval needs no control, but its call must be shown exactly too.
        if (exact or context.control is not None) and context.emitter.content:
            self._arguments = Arguments(
                payload["args"], context.sender.value_bytes, context.sender.input_bytes, exact=exact
            )
            if payload["args"] is not None:
                payload["args"] = Copied(self._arguments.shown)
            if exact:
                payload["guarded"] = True
        return context.send("tool_start", payload, branch=self._branch)

    def progress(self, message: str) -> None:
        """Show how far it has come. This does not hold off its slow alert."""
        payload = {"toolCallId": self.id, "message": self._context.text(message)}
        self._context.send("tool_progress", payload, branch=self._branch)

    async def cancellable(self, work: Awaitable[T], *, blocking: bool = False) -> T:
        """Await `work` in a task of its own. If the hub cancels the call, raise `CallCancelled`.

        `blocking` says that the work goes on in a thread, so that the call counts as abandoned.
        """
        if (control := self._context.control) is None:
            return await work
        import asyncio

        task = asyncio.ensure_future(_await(work))
        scope = TaskScope(task, blocking)
        control.open_scope(scope, self.id)
        try:
            result = await task
        except BaseException as error:
            replacement = control.close_scope(scope, error)
            waiter = current_task()
            if replacement is None or (waiter is not None and waiter.cancelling()):
                raise
            self.end(replacement)
            raise replacement from error
        control.close_scope(scope, None)
        return result

    def abandonable(self, work: Callable[[], T]) -> T:
        """Call `work` in a thread of its own, which is left behind if the hub cancels the call."""
        if (control := self._context.control) is None:
            return work()
        from concurrent.futures import Future

        outcome, scope = Future[T](), Scope()

        def call() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)
            control.monitor.notify()

        control.open_scope(scope, self.id)
        try:
            control.raise_if_cancelled()
            # A daemon, so that a call which hangs for ever does not keep the process alive.
            threading.Thread(target=copy_context().run, args=[call], daemon=True).start()
            control.monitor.wait(lambda: outcome.done() or scope.interrupted)
        except BaseException:
            control.close_scope(scope, None)
            raise
        left_behind = None if outcome.done() else InterruptedError()
        replacement = control.close_scope(scope, left_behind)
        if left_behind is None or replacement is None:
            return outcome.result()
        self.end(replacement)
        raise replacement

    def abandon(self) -> None:
        """End it as left behind: the run is stopping, but the tool's thread goes on."""
        if (control := self._context.control) is not None:
            control._abandoned = True
        self.end("the call was abandoned, and may still take effect")

    def suspend(
        self,
        reason: str | None = None,
        *,
        ask: str | None = None,
        durable: bool = False,
        editable: bool = False,
        id: str | None = None,
        call: tuple[str, Any] | None = None,
    ) -> None:
        """Leave it waiting for a person, until a new start or an end comes under its id.

        Its `with` block then ends nothing. The hub takes the answer to a `durable` wait once the
        run is paused, and gives it to a worker under `id`. `editable` lets it replace arguments.
        The answer covers this call, or else `call`: a tool and its arguments.
        """
        self._ended = True
        if durable:
            digest = self._context.emitter.digests.of(*(call or (self._name, self._given_args)))
            more = {"editable": editable, "callDigest": digest}
            open_durable_wait(self._context, reason, self.id, id, ask or "approval", None, more)
        else:
            Wait(self._context, reason, self.id, None, ask, answerable=False)
            self._context.lasting_waits[self.id] = lambda: None
        self._context.open_tools.pop(self.id, None)
        self._context.work_ended(self)

    def _close(self, error: BaseException | str | None) -> None:
        if self._context.control is not None:
            self._context.control.call_ending(self.id)
        payload = {
            "toolCallId": self.id,
            "result": self.result,
            "error": error_text(self.error if error is None else error),
            "denied": self._denied or None,
        }
        self._context.send("tool_end", payload, self._start, self._branch)
        self._context.open_tools.pop(self.id, None)
        self._context.work_ended(self)


async def _await(work: Awaitable[T]) -> T:
    return await work


def open_durable_wait(
    context: RunContext,
    reason: str | None,
    tool_call_id: str | None,
    id: str | None,
    ask: str,
    options: Sequence[str] | None,
    more: Json,
) -> None:
    """It takes no answer until the run is paused, or a worker could resume a run still going on."""
    more = {**more, "durable": True, "together": True, "answerable": False}
    id = as_id(id) or os.urandom(12).hex()
    wait = Wait(context, reason, tool_call_id, id, ask, options, more=more)
    again = {**wait._ids, "answerable": True}
    make_answerable = functools.partial(context.send, "wait_start", again, branch=wait._branch)
    context.lasting_waits[tool_call_id or id] = make_answerable


class Wait(Boundary):
    """A stretch in which a person must answer. Timers pause meanwhile. Set `answer` to theirs.

    A wait with an `id` ends alone. One that outlives its process has none, because whatever
    resumes the run or the call must end it without knowing an id.
    """

    answer: Any = None
    # Why there was no answer, for a wait that the hub could have answered.
    _resolution: str | None = None

    def __init__(
        self,
        context: RunContext,
        reason: str | None,
        tool_call_id: str | None,
        id: str | None,
        ask: str | None = None,
        options: Sequence[str] | None = None,
        answerable: bool | None = None,
        more: Json | None = None,
    ) -> None:
        super().__init__(context)
        self._ids = {"waitId": id, "toolCallId": tool_call_id}
        payload: Json = {**self._ids, "reason": context.text(reason), "ask": ask}
        if answerable is not None:
            payload["answerable"] = answerable
        if isinstance(options, Iterable):
            choices = [options] if isinstance(options, str) else options
            payload["options"] = [context.text(choice) or "" for choice in choices]
        payload |= more or {}
        call = context.open_tools.get(tool_call_id or "")
        self._branch = call._branch if isinstance(call, ToolCall) else None
        self._start = context.send("wait_start", payload, branch=self._branch)

    def _close(self, error: BaseException | str | None) -> None:
        payload = {**self._ids, "answer": self.answer, "resolution": self._resolution}
        self._context.send("wait_end", payload, self._start, self._branch)
