"""Boundaries: the things that open and close inside a run, which are turns, calls and waits.

Each sends its start when it is made and its end at most once. None of them raises. Code finds the
run or tool call that it is in through a context variable, or through an integration's finder.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Self

from hub.client._emitter import Emitter
from hub.client._encode import Json, as_id, encode_half_characters, to_json, token_templates
from hub.client._values import as_text, describe

# The innermost run or tool call whose `with` block this code is in.
_current: ContextVar["Enclosing | None"] = ContextVar("hub.client.current", default=None)
_start_order = itertools.count()
_MAX_AMOUNT = 2**48

# A framework that reports through callbacks cannot set `_current` for the code that it runs.
# Its integration adds a function here, which finds the run or call in the framework's context.
finders: list[Callable[[], "Enclosing | None"]] = []


class RunContext:
    """One run's identity and connection, shared by everything in that run."""

    def __init__(self, emitter: Emitter, meta: Json) -> None:
        self.emitter = emitter
        # A forked child keeps its parent's sender here, which sends nothing: no end is doubled.
        self.sender = emitter.sender
        # Every event names the run in full, because its first ones may be dropped.
        self.meta = meta
        self.ended = False
        self.paused = False
        self.open_tools: dict[str, ToolCall] = {}
        self.turn_numbers = itertools.count()
        self.model_call_numbers = itertools.count(1)
        self._tool_call_numbers = itertools.count(1)

    def new_call_id(self) -> str:
        """The prefix keeps the ids of a resumed run apart from those before its pause."""
        return f"{self.meta['runId'][-6:]}-{next(self._tool_call_numbers)}"

    def send(self, type: str, payload: Mapping[str, Any], ends: int = 0) -> int:
        return self.emitter.send(self.sender, type, payload, self.meta, ends)

    def text(self, value: Any) -> str | None:
        return None if value is None else as_text(value, self.sender.value_bytes - 512)


class Boundary:
    """Open from its creation until `end`, or until the end of its `with` block."""

    _start = 0
    _ended = False
    # A run that was made for this boundary alone, and ends with it.
    _own_run: "Boundary | None" = None

    def __init__(self, context: RunContext) -> None:
        self._context = context

    def end(self, error: BaseException | str | None = None) -> None:
        """Close it, as failed if there is an `error`. Only the first call counts."""
        if not self._ended and not self._context.paused:
            self._ended = True
            self._close(error)
            if self._own_run is not None:
                self._own_run.end(error)

    def _owning(self, run: "Boundary | None") -> Self:
        self._own_run = run
        return self

    def _close(self, error: BaseException | str | None) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


class Enclosing(Boundary):
    """A boundary that code inside its `with` block finds through the context."""

    _outer: "Enclosing | None" = None

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._order = next(_start_order)

    def __enter__(self) -> Self:
        self.attach()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.detach()
        self.end(error)

    def attach(self) -> None:
        """Make it current, as its `with` block does, until `detach`."""
        if (outer := enclosing()) is not self:
            self._outer = outer
            _current.set(self)

    def detach(self) -> None:
        """Stop it being current, and leave it open."""
        # No `reset`: a generator may be closed late, and from another context.
        if _current.get() is self:
            _current.set(self._outer)


def enclosing() -> Enclosing | None:
    """The innermost open run or tool call. A task may outlive the one that it began in."""
    found = _current.get()
    while found is not None and (found._ended or found._context.ended):
        found = found._outer
    for find in finders:
        other = find()
        if other is None or other._ended or other._context.ended:
            continue
        if found is None or other._order > found._order:
            found = other
    return found


def is_cancellation(error: object) -> bool:
    """Cancelled tasks, Ctrl-C, closed generators and `sys.exit` all bypass `Exception`."""
    return isinstance(error, BaseException) and not isinstance(error, Exception)


def error_text(error: BaseException | str | None) -> str | None:
    if error is None:
        return None
    if is_cancellation(error):
        return "cancelled"
    return describe(error) if isinstance(error, BaseException) else as_text(error, 8192) or "error"


def as_amount(value: Any, scale: float = 1) -> float | None:
    """A number that the hub takes, or None: a bad one would cost the whole event."""
    try:
        amount = float(value) * scale
    except Exception:
        return None
    return None if math.isnan(amount) or amount < 0 else min(amount, _MAX_AMOUNT)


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


class ModelCall(Boundary):
    """One request to a model. `output` defaults to the text of its tokens."""

    output: str | None = None
    stop_reason: str | None = None
    cost_usd: float | None = None
    _usage: Json | None = None

    def __init__(self, context: RunContext, model: str | None, provider: str | None) -> None:
        super().__init__(context)
        self._sender = context.sender
        self._content = context.emitter.content
        number = next(context.model_call_numbers)
        self._meta = {**context.meta, "runtimeStageId": str(number)}
        self._text_token, self._thinking_token = token_templates(self._meta)
        self._pieces: list[str] = []
        payload = {"model": as_id(model), "provider": as_id(provider), "iteration": number}
        self._start = context.emitter.send(context.sender, "llm_start", payload, self._meta)

    def token(self, text: str | None, *, thinking: bool = False) -> None:
        """Add a streamed piece of the answer or of the thinking. Empty ones are skipped."""
        if type(text) is not str or len(text) > 1024:
            text = self._context.text(text)
        if not text or self._ended:
            return
        if not self._content:
            text = ""
        elif not thinking:
            self._pieces.append(text)
        try:
            encoded = to_json(text)
        except UnicodeEncodeError:
            encoded = encode_half_characters(text)
        self._sender.put((self._thinking_token if thinking else self._text_token) % encoded, True)

    def usage(
        self,
        *,
        input: int | None = None,
        output: int | None = None,
        cache_read: int | None = None,
        cache_write: int | None = None,
        thinking: int | None = None,
    ) -> None:
        """Set the token counts. `input` includes the cached tokens."""
        counts = {
            "input": input,
            "output": output,
            "cacheRead": cache_read,
            "cacheWrite": cache_write,
            "thinking": thinking,
        }
        self._usage = {name: int(as_amount(count) or 0) for name, count in counts.items()}

    def _close(self, error: BaseException | str | None) -> None:
        context = self._context
        # The text goes again in one piece, so history has it even if tokens were dropped.
        output = "".join(self._pieces) if self.output is None else self.output
        self._pieces = []
        payload = {
            "content": context.text(output) or None,
            "usage": self._usage,
            "costUsd": as_amount(self.cost_usd),
            "stopReason": as_id(self.stop_reason),
            "error": error_text(error),
        }
        context.emitter.send(context.sender, "llm_end", payload, self._meta, self._start)


class ToolCall(Enclosing):
    """One execution of a tool. Set `result` to what it returned."""

    result: Any = None

    def __init__(self, context: RunContext, id: str, payload: Json) -> None:
        super().__init__(context)
        # Models reuse ids, and a second start under an open one would interrupt the first.
        self.id, copies = id, 1
        while context.open_tools.setdefault(self.id, self) is not self:
            copies += 1
            self.id = f"{id[:1000]}#{copies}"
        payload["toolCallId"] = self.id
        self._start = context.send("tool_start", payload)

    def progress(self, message: str) -> None:
        """Show how far it has come. This does not hold off its slow alert."""
        context = self._context
        context.send("tool_progress", {"toolCallId": self.id, "message": context.text(message)})

    def suspend(self, reason: str | None = None) -> None:
        """Leave it waiting for a person, until a new start or an end comes under its id.

        Its `with` block then ends nothing.
        """
        self._ended = True
        self._context.open_tools.pop(self.id, None)
        Wait(self._context, reason, self.id, None)

    def _close(self, error: BaseException | str | None) -> None:
        payload = {"toolCallId": self.id, "result": self.result, "error": error_text(error)}
        self._context.send("tool_end", payload, self._start)
        self._context.open_tools.pop(self.id, None)


class Wait(Boundary):
    """A stretch in which a person must answer. Timers pause meanwhile.

    A wait with an `id` ends alone. One that outlives its process has none, because whatever
    resumes the run or the call must end it without knowing an id.
    """

    def __init__(
        self, context: RunContext, reason: str | None, tool_call_id: str | None, id: str | None
    ) -> None:
        super().__init__(context)
        self._ids = {"waitId": id, "toolCallId": tool_call_id}
        self._start = context.send("wait_start", {**self._ids, "reason": context.text(reason)})

    def _close(self, error: BaseException | str | None) -> None:
        self._context.send("wait_end", self._ids, self._start)
