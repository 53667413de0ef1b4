"""Keeps work in its run when it is handed to a new thread or to a `ThreadPoolExecutor`.

Python gives a thread an empty context, so `Thread.start` and `ThreadPoolExecutor.submit` are
wrapped. Only the client's own variables are carried: the program's stay as Python leaves them. A
pool's threads belong to no run. Each task brings its own, and takes it away again.
"""

import functools
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hub.client._control import current
from hub.client._reporting.model_calls import recent_model_calls

# A dict, because `setdefault` picks one winner among threads with no lock.
_installer: dict[None, object] = {}


class _Submitting(threading.local):
    """Whether this thread is inside `submit`, which is where a pool starts its threads."""

    active = False


_submitting = _Submitting()


def install() -> None:
    """Only the first call in a process does anything."""
    me = object()
    if _installer.setdefault(None, me) is not me:
        return
    # The import fails while Python exits, when no pool takes work any more.
    with suppress(RuntimeError):
        from concurrent.futures import ThreadPoolExecutor

        ThreadPoolExecutor.submit = _wrap_submit(ThreadPoolExecutor.submit)  # type: ignore[method-assign]
    threading.Thread.start = _wrap_start(threading.Thread.start)  # type: ignore[method-assign]


def _in_this_run(work: Callable[..., Any]) -> Callable[..., Any]:
    """`work`, made to run in what is open here and now. With nothing open, `work` itself."""
    entry, model_calls = current.for_another_thread(), recent_model_calls.get()
    if entry is None and not model_calls:
        return work

    def carried(*args: Any, **kwargs: Any) -> Any:
        before = current.return_to(entry)
        token = recent_model_calls.set(model_calls)
        try:
            return work(*args, **kwargs)
        finally:
            recent_model_calls.reset(token)
            current.return_to(before)

    return carried


def _wrap_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(submit)
    def wrapper(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not _pickles_its_work(pool):
            work = _in_this_run(work)
        was_active, _submitting.active = _submitting.active, True
        # Some builds of Python copy the context into every new thread.
        entry = current.return_to(None)
        try:
            return submit(pool, work, *args, **kwargs)
        finally:
            current.return_to(entry)
            _submitting.active = was_active

    return wrapper


def _pickles_its_work(pool: object) -> bool:
    """Python 3.14's pool of interpreters is a `ThreadPoolExecutor` too."""
    module = sys.modules.get("concurrent.futures.interpreter")
    return isinstance(pool, getattr(module, "InterpreterPoolExecutor", ()))


def _wrap_start(start: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(start)
    def wrapper(self: threading.Thread) -> None:
        run = self.run
        carried = run if _serves_many_runs(self) else _in_this_run(run)
        if carried is run:
            return start(self)
        attributes = vars(self)
        had_own = "run" in attributes

        def restore() -> None:
            if had_own:
                attributes["run"] = run
            else:
                attributes.pop("run", None)

        def run_once() -> None:
            restore()
            carried()

        attributes["run"] = run_once
        try:
            return start(self)
        except Exception:
            restore()
            raise

    return wrapper


def _serves_many_runs(thread: threading.Thread) -> bool:
    """A pool's thread, or one of the client's own, works for more than the run that starts it."""
    in_pool = _submitting.active or type(thread).__module__ == "multiprocessing.dummy"
    return in_pool or getattr(thread, "_name", "").startswith("livehub-")
