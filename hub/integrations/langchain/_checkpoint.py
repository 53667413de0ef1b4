"""What happens as a step starts: it may be held, cancelled or refused."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from uuid import UUID

from hub.client import Answer, ModelCall, ToolCall, integration
from hub.integrations.langchain._blocks import Attempt


class Start(NamedTuple):
    """A call that has been opened, and may not run until it is admitted."""

    step_id: UUID
    call: ModelCall | ToolCall
    attempt: Attempt | None = None

    def obey(self, answer: Answer) -> None:
        if answer:
            return
        if self.attempt is not None:
            self.attempt.refusal = answer
        raise integration.refusal(self.call, answer)


class Checkpoint:
    """A callback that holds while its run is paused, and raises if it is cancelled or blocked.

    For LangChain's async code it becomes a coroutine function, since blocking there would stop
    every other task. Its other code would swallow what a coroutine raises, even in a task.
    """

    def __init__(self, start: Callable[..., Start | None]) -> None:
        self._start = integration.guarded(start)

    def __get__(self, handler: Any, owner: type) -> Callable[..., Any]:
        if handler is None:
            return self._start
        start = functools.partial(self._start, handler)
        if not handler._client.control:  # noqa: SLF001
            return start

        def hold_thread(*args: Any, **about: Any) -> None:
            if above := handler._parent(about):  # noqa: SLF001
                integration.hold_thread(above.tree.invocation.run)
            if started := start(*args, **about):
                with _ended_on_error(handler, started):
                    started.obey(integration.admit(started.call))

        async def hold_task(*args: Any, **about: Any) -> None:
            above = handler._parent(about)  # noqa: SLF001
            await (above.tree.invocation.run if above else handler._client).checkpoint_async()  # noqa: SLF001
            if started := start(*args, **about):
                with _ended_on_error(handler, started):
                    started.obey(await integration.admit_async(started.call))

        is_awaited = sys._getframe(1).f_code.co_flags & inspect.CO_COROUTINE  # noqa: SLF001
        return hold_task if is_awaited else hold_thread


@contextmanager
def _ended_on_error(handler: Any, started: Start) -> Iterator[None]:
    """LangChain reports no end of a step whose start has raised."""
    try:
        yield
    except BaseException as error:
        handler.on_chain_error(error, run_id=started.step_id)
        raise
