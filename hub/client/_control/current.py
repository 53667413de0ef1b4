"""Finds the run or tool call that the calling code is in.

A context variable does most of this, but a generator has no context of its own. What it sets leaks
to its reader, and is lost if each step runs in a new copy, as in a web server's thread pool. So a
`with` block in a generator is also filed under the generator's frame. Code that has that frame on
its stack is inside the block, and the generator's reader is not.
"""

import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import asyncio

# These run a generator as a context manager or a fixture: its block is meant to cover their caller.
_CONTEXT_MANAGERS = ("contextlib", "_pytest", "pytest_asyncio", "anyio.pytest_plugin")
# These enter a block on their caller's behalf.
_ENTERING = frozenset({"__enter__", "__aenter__", "enter_context", "enter_async_context"})
_GENERATOR = CO_GENERATOR | CO_ASYNC_GENERATOR


class Block(Protocol):
    _context: Any
    _ended: bool
    _order: int


class Entry:
    """One time that a block was made current."""

    __slots__ = ("__weakref__", "block", "frame", "previous", "reader", "within")

    def __init__(self, block: Block, frame: int | None) -> None:
        self.block = block
        self.frame = frame
        self.previous = _first_open(_current.get())
        # The innermost generator's block that the code was in.
        self.within = _entry_on_stack()
        self.reader = _thread_and_task() if frame else None


_current: ContextVar[Entry | None] = ContextVar("hub.client.current", default=None)
# By the frame's `id`, and weak: holding either would keep an abandoned generator from closing.
_by_frame: weakref.WeakValueDictionary[int, Entry] = weakref.WeakValueDictionary()

# A framework that reports through callbacks cannot set `_current` for the code that it runs.
# Its integration adds a function here, which finds the run or call in the framework's context.
finders: list[Callable[[], Block | None]] = []


def current_task() -> "asyncio.Task[Any] | None":
    # A program that has not loaded asyncio has no task, and need not wait for the import.
    if "asyncio" not in sys.modules:
        return None
    try:
        task: asyncio.Task[Any] | None = sys.modules["asyncio"].current_task()
    except (AttributeError, RuntimeError):
        return None
    return task


def calling_generator() -> int | None:
    """The `id` of the frame whose `with` statement is being entered, if it is a generator's."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        if frame.f_code.co_name not in _ENTERING:
            if not frame.f_code.co_flags & _GENERATOR:
                return None
            if not _module(frame.f_back).startswith(_CONTEXT_MANAGERS):
                return id(frame)
        frame = frame.f_back
    return None


def enter(block: Block, frame: int | None = None) -> Entry:
    """Make `block` current. With `frame`, the caller must keep the entry until `leave`."""
    entry = Entry(block, frame)
    if frame is not None:
        _by_frame[frame] = entry
        other = entry.previous
        if other and other.reader == entry.reader and not _encloses(other, entry):
            block._context.read_in_turns = other.block._context.read_in_turns = True
    _current.set(entry)
    return entry


def leave(block: Block, entry: Entry | None) -> None:
    if entry is not None and entry.frame is not None and _by_frame.get(entry.frame) is entry:
        if entry.within is not None and entry.within.frame == entry.frame:
            _by_frame[entry.frame] = entry.within
        else:
            del _by_frame[entry.frame]
    # No `reset`: a generator may be closed late, and from another context.
    found = _current.get()
    while found is not None and found.block is not block and found.frame is not None:
        found = found.previous
    if found is not None and found.block is block:
        _current.set(found.previous)


def return_to(entry: Entry | None) -> Entry | None:
    """Make `entry` current, whatever has been entered since. Returns the one that was."""
    before = _current.get()
    _current.set(entry)
    return before


def for_another_thread() -> Entry | None:
    """What the calling code is in, as entries that need neither its stack nor a framework."""
    found = innermost()
    if found is None:
        return None
    # The thread may outlive a tool call, or a run, and is then in what encloses that.
    blocks = [found, found._context.run]
    outer = _first_open(_current.get())
    while outer is not None:
        if outer.frame is None and outer.block not in blocks:
            blocks.append(outer.block)
        outer = _first_open(outer.previous)
    entry = None
    for block in reversed(blocks):
        previous, entry = entry, Entry(block, None)
        entry.previous, entry.within = previous, None
    return entry


def innermost() -> Block | None:
    """The innermost open run, tool call or remote parent. A task may outlive its first one."""
    entry = _first_open(_current.get())
    if (running := _entry_on_stack()) is not None:
        while entry is not None and entry.frame is not None and entry is not running:
            entry = _first_open(entry.previous)
        if entry is None or entry.within is not running:
            entry = running
    else:
        while entry is not None and entry.frame is not None and not _was_started_in(entry):
            entry = _first_open(entry.previous)
    found = entry.block if entry else None
    for find in finders:
        other = find()
        if other is not None and _is_open(other) and (not found or other._order > found._order):
            found = other
    return found


def is_in_paused_run() -> bool:
    """Whether the calling code is still in the block of a run that has been left waiting."""
    entry = _current.get()
    return entry is not None and entry.block._context.paused


def _was_started_in(entry: Entry) -> bool:
    """Whether this is a task or a thread that a generator started inside its block."""
    if entry.reader == _thread_and_task():
        return False
    context = entry.block._context
    if context.read_in_turns:
        context.sender.warn(
            "generators that are read in turns share one context, so a task or thread that they "
            "start cannot find its run; call the run's own methods there, as in run.tool_call(…)"
        )
    return not context.read_in_turns


def _encloses(outer: Entry, inner: Entry | None) -> bool:
    while inner is not None and inner is not outer:
        inner = inner.within
    return inner is outer


def _entry_on_stack() -> Entry | None:
    if not _by_frame:
        return None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_flags & _GENERATOR:
            entry = _by_frame.get(id(frame))
            while entry is not None and entry.frame == id(frame):
                if _is_open(entry.block):
                    return entry
                entry = entry.within
        frame = frame.f_back
    return None


def _first_open(entry: Entry | None) -> Entry | None:
    while entry is not None and not _is_open(entry.block):
        entry = entry.previous
    return entry


def _is_open(block: Block) -> bool:
    return not (block._ended or block._context.ended)


def _thread_and_task() -> tuple[int, int]:
    return threading.get_ident(), id(current_task())


def _module(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""
