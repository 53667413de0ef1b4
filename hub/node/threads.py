"""Keeps projects apart in what the process shares: its worker threads and its log.

Each task carries the name of the project that it works for, and hands it on to the tasks that it
starts. So no code in a project has to remember to pass it.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from hub.settings.tokens import DEFAULT_PROJECT

P = ParamSpec("P")
T = TypeVar("T")

# None in the node's own tasks.
working_for: ContextVar[str | None] = ContextVar("working_for", default=None)
_THREADS_A_PROJECT = 4


class ThreadsByProject(ThreadPoolExecutor):
    """As the loop's default executor, it lets `asyncio.to_thread` wait only for its own project."""

    def __init__(self) -> None:
        super().__init__()
        self._pools: dict[str | None, ThreadPoolExecutor] = {}

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        name = working_for.get()
        if name not in self._pools:
            self._pools[name] = ThreadPoolExecutor(_THREADS_A_PROJECT, name or "node")
        return self._pools[name].submit(work, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in list(self._pools.values()):
            pool.shutdown(wait, cancel_futures=cancel_futures)


class ProjectFormatter(logging.Formatter):
    """Says which project a line of the log is about, unless it is `default`."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        name = working_for.get()
        if name not in (None, DEFAULT_PROJECT):
            record.message = f"[{name}] {record.message}"
        return super().formatMessage(record)
