"""Boundaries: what runs, turns, calls and waits have in common, which is that they open and close.

Each sends its start when it is made and its end at most once. None of them raises. Code finds the
run or tool call that it is in through a context variable, or through an integration's finder.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Self

from hub.client._emitter import Emitter
from hub.client._encode import Json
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
        self.open_tools: dict[str, Boundary] = {}
        # Open calls and holds, and what is to happen once there are none.
        self.open_work: set[object] = set()
        self.when_idle: Callable[[], None] | None = None
        # The open model call of an integration whose hooks give it no id.
        self.model_call: Boundary | None = None
        self.turn_numbers = itertools.count()
        self.model_call_numbers = itertools.count(1)
        self._tool_call_numbers = itertools.count(1)

    def new_call_id(self) -> str:
        """The prefix keeps the ids of a resumed run apart from those before its pause."""
        return f"{self.meta['runId'][-6:]}-{next(self._tool_call_numbers)}"

    def work_ended(self, work: object) -> None:
        self.open_work.discard(work)
        if not self.open_work and self.when_idle is not None:
            self.when_idle()

    def send(
        self, type: str, payload: Mapping[str, Any], ends: int = 0, branch: str | None = None
    ) -> int:
        meta = {**self.meta, "branch": branch} if branch else self.meta
        return self.emitter.send(self.sender, type, payload, meta, ends)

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
