"""Interrupts the code inside one block, from the thread that receives commands.

A task is cancelled only while it is still inside the block, and the block's exit takes that
cancellation back, as `asyncio.timeout` does. So code outside the block never sees it.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio


class Scope:
    """A stretch of work that a command can interrupt. This one is left behind in its thread."""

    def __init__(self, blocking: bool = True) -> None:
        self.interrupted = False
        # Whether the work goes on in a thread after the interruption.
        self.blocking = blocking

    @property
    def stopping(self) -> bool:
        return self.interrupted

    def interrupt(self) -> None:
        self.interrupted = True

    def inspect(self) -> None:
        """Bring `blocking` up to date, before something else interrupts the work."""

    def close(self, error: BaseException | None) -> bool:
        """Whether `error` is this scope's own interruption."""
        return self.interrupted


class TaskScope(Scope):
    def __init__(self, task: "asyncio.Task[Any]", blocking: bool = False) -> None:
        super().__init__(blocking)
        self.task = task
        self.armed = True
        self._cancels_before = task.cancelling()

    @property
    def stopping(self) -> bool:
        return self.task.cancelling() > self._cancels_before

    def interrupt(self) -> None:
        self.inspect()
        self._on_loop(self._cancel)

    def inspect(self) -> None:
        self._on_loop(self._look_for_thread)

    def close(self, error: BaseException | None) -> bool:
        import asyncio

        self.armed = False
        if not self.interrupted:
            return False
        alone = self.task.uncancel() <= self._cancels_before
        return alone and isinstance(error, asyncio.CancelledError)

    def _on_loop(self, callback: Any) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self.task.get_loop().call_soon_threadsafe(callback)

    def _look_for_thread(self) -> None:
        self.blocking |= self.armed and awaits_thread(self.task)

    def _cancel(self) -> None:
        # A second cancellation would interrupt the clean-up after the first.
        if self.armed and not self.stopping:
            self.interrupted = self.task.cancel()


def awaits_thread(future: Any) -> bool:
    """Whether a task is waiting for a worker thread, which cancelling it will not stop.

    asyncio has no public way to ask. If its private names change, this says no.
    """
    step = future.get_coro() if hasattr(future, "get_coro") else None
    while hasattr(step, "cr_code"):
        if step.cr_code.co_name == "run_sync_in_worker_thread":  # type: ignore[union-attr]
            return True
        step = step.cr_await  # type: ignore[union-attr]
    # `run_in_executor`, and so `to_thread`, ties its future to the thread's with this callback.
    for callback, _ in getattr(future, "_callbacks", None) or ():
        if getattr(callback, "__name__", "") == "_call_check_cancel":
            return True
    awaited = [getattr(future, "_fut_waiter", None), *getattr(future, "_children", ())]
    return any(awaits_thread(each) for each in awaited if each is not None)
