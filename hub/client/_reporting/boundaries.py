"""Boundaries: what runs, turns, calls and waits have in common, which is that they open and close.

Each sends its start when it is made and its end at most once. Without control, none of them blocks
or raises.
"""

import itertools
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol, Self

from hub.client._control import current
from hub.client._control.claims import Claim
from hub.client._control.interrupt import TaskScope
from hub.client._control.run_control import CallCancelled, RunCancelled, RunControl
from hub.client._encoding.events import Json
from hub.client._encoding.values import as_text, describe
from hub.client._transport.emitter import Emitter
from hub.wire.base import MAX_NUMBER
from hub.wire.blocks import HeldBlock

start_order = itertools.count()


class RunContext:
    """One run's identity and connection, shared by everything in that run."""

    def __init__(self, run: "Boundary", emitter: Emitter, meta: Json) -> None:
        self.run = run
        self.emitter = emitter
        # A forked child keeps its parent's sender here, which sends nothing: no end is doubled.
        self.sender = emitter.sender
        # Every event names the run in full, because its first ones may be dropped.
        self.meta = meta
        # Its own labels, then those of each of its ancestors. Any of them may gain more.
        self.labels: tuple[dict[str, str], ...] = ({},)
        # What its headers carry, once it has given any.
        self.secret: str | None = None
        self.ended = False
        self.paused = False
        self.control: RunControl | None = None
        # The answers that it was resumed with, and what makes each of its durable waits answerable.
        self.claim: Claim | None = None
        # The open waits that outlive a pause, by their call's id or their own. Each has what to do
        # at the pause.
        self.lasting_waits: dict[str, Callable[[], object]] = {}
        # Whether it is in a generator that shares its reader's context with another's run.
        self.read_in_turns = False
        self.open_tools: dict[str, Boundary] = {}
        # Open calls and holds, and what is to happen once there are none.
        self.open_work: set[object] = set()
        self.when_idle: Callable[[], None] | None = None
        # The open model call of an integration whose hooks give it no id.
        self.model_call: Boundary | None = None
        self.is_other_request: Callable[[], bool] = lambda: False
        self.turn_numbers = itertools.count()
        self.model_call_numbers = itertools.count(1)
        self._tool_call_numbers = itertools.count(1)

    def new_call_id(self) -> str:
        """The prefix keeps the ids of a resumed run apart from those before its pause."""
        return f"{self.meta['runId'][-6:]}-{next(self._tool_call_numbers)}"

    def block_for(self, kind: str, name: str) -> HeldBlock | None:
        """The block that decides a `tool` or `model` call of this name, if it began now."""
        if not self.emitter.control:
            return None
        index = self.emitter.sender.blocks.index
        if not index:
            return None
        return index.find(kind, name, self.meta["agent"], self.all_labels(), time.monotonic())

    def all_labels(self) -> dict[str, str]:
        labels: dict[str, str] = {}
        for some in reversed(self.labels):
            labels |= some
        return labels

    def must_ask(self, tool: str) -> bool:
        block = self.block_for("tool", tool)
        return block is not None and block.effect == "ask"

    def work_ended(self, work: object) -> None:
        self.open_work.discard(work)
        if not self.open_work and self.when_idle is not None:
            self.when_idle()

    def send(
        self, type: str, payload: Mapping[str, Any], ends: int = 0, branch: str | None = None
    ) -> int:
        meta = {**self.meta, "branch": branch} if branch else self.meta
        position = self.emitter.send(self.sender, type, payload, meta, ends)
        if self.claim is not None and type in ("tool_start", "tool_end"):
            pending = bool(payload.get("pending"))
            self.claim._note_call(payload["toolCallId"], pending=pending, ended=type == "tool_end")
        return position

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
                self._own_run.end(error if self._fails_own_run(error) else None)

    def _fails_own_run(self, error: BaseException | str | None) -> bool:
        return not isinstance(error, CallCancelled)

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


class Interruptible(Boundary):
    """A run or a call. With control, a command can cancel the task inside its `with` block."""

    _scope: TaskScope | None = None
    _tool_call_id: str | None = None

    def __enter__(self) -> Self:
        if self._context.control is not None:
            self._open_scope(current.calling_generator())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        replacement = self._close_scope(error)
        self.end(replacement or error)
        if replacement is not None:
            raise replacement from error

    def _open_scope(self, generator: int | None) -> None:
        control = self._context.control
        # While a generator is suspended, its task runs code that is outside the block.
        if control is None or generator is not None:
            return
        task = current.current_task()
        if task is not None:
            self._scope = TaskScope(task)
            control.open_scope(self._scope, self._tool_call_id)

    def _close_scope(self, error: BaseException | None) -> BaseException | None:
        control, scope, self._scope = self._context.control, self._scope, None
        if control is None:
            return None
        replacement = None if scope is None else control.close_scope(scope, error)
        if replacement is not None:
            return replacement
        if self._tool_call_id and isinstance(error, RunCancelled) and not control.cancelled:
            return CallCancelled("the agent that this call started was cancelled")
        return None


class PendingAdmission(Protocol):
    def require(self) -> None: ...
    async def require_async(self) -> None: ...
    def skip(self) -> None: ...


class Call(Interruptible):
    """A model or tool call. A pause or a block holds a task here, where `async with` can wait."""

    _kind: ClassVar[str]
    # The tool, or the model that is asked for.
    _name: str
    _denied = False
    # Whether a person has approved it as it stands, so that nobody is asked twice.
    _approved = False
    # What is left to do before it may run, for a call that was opened in a task.
    _admission: PendingAdmission | None = None

    def deny(self, reason: str | None = None) -> None:
        """End it as refused: it never ran, and this does not count as its failure."""
        self._denied = True
        self.end(reason or "denied")

    def end(self, error: BaseException | str | None = None) -> None:
        admission = self._take_admission()
        if admission is not None and not self._denied:
            admission.skip()
        super().end(error)

    def _block(self) -> HeldBlock | None:
        return self._context.block_for(self._kind, self._name)

    def _take_admission(self) -> PendingAdmission | None:
        admission, self._admission = self._admission, None
        return admission

    def _fails_own_run(self, error: BaseException | str | None) -> bool:
        return not self._denied and super()._fails_own_run(error)

    def __enter__(self) -> Self:
        control = self._context.control
        if control is not None and control.automatic:
            control.pass_without_holding()
        admission = self._take_admission()
        if admission is not None:
            admission.require()
        return super().__enter__()

    async def __aenter__(self) -> Self:
        control, admission = self._context.control, self._take_admission()
        if control is not None and control.automatic:
            try:
                await control.checkpoint_async()
            except BaseException as error:
                self.end(error)
                raise
        if admission is not None:
            await admission.require_async()
        return self.__enter__()


class Enclosing(Interruptible):
    """A boundary that code inside its `with` block finds through the context."""

    _entry: current.Entry | None = None

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._order = next(start_order)

    def __enter__(self) -> Self:
        generator = current.calling_generator()
        self._attach(generator)
        self._open_scope(generator)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.detach()
        super().__exit__(kind, error, traceback)

    def attach(self) -> None:
        """Make it current, as its `with` block does, until `detach`."""
        self._attach(None)

    def detach(self) -> None:
        """Stop it being current, and leave it open."""
        entry, self._entry = self._entry, None
        current.leave(self, entry)

    def _attach(self, generator: int | None) -> None:
        if generator is not None:
            self._entry = current.enter(self, generator)
        elif enclosing() is not self:
            current.enter(self)


def enclosing() -> Enclosing | None:
    """The innermost open run or tool call. Directly inside `continue_from`, there is none."""
    found = current.innermost()
    return found if isinstance(found, Enclosing) else None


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
    return None if math.isnan(amount) or amount < 0 else min(amount, MAX_NUMBER)
