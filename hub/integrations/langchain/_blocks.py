"""Lets a callback refuse a tool's call without failing the run, and approve its exact arguments.

A callback knows neither the tool nor how to answer for it. So `BaseTool.run` and `arun` are
wrapped: they note the attempt, and turn its refusal into a message for the model.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from hub.client import Answer, Denied
from hub.integrations import _control as control
from hub.integrations.langchain._arguments import received

_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass
class Attempt:
    """One call of a tool's `run`, until the tool begins."""

    tool: BaseTool
    input: Any
    call_id: str | None
    # The one result of validation, if that came early.
    validated: _Arguments | Exception | None = None
    refusal: Answer | None = None

    def validate(self) -> dict[str, Any] | None:
        """What the tool will get. None if validation fails, which then stops the call."""
        try:
            self.validated = BaseTool._to_args_and_kwargs(self.tool, self.input, self.call_id)  # noqa: SLF001
        except Exception as error:
            self.validated = error
            return None
        return received(self.tool, *self.validated)


_attempt = ContextVar[Attempt | None]("hub.langchain.attempt", default=None)
# While a graph is resumed: what the model is told of each call that a lost worker has run.
ended_calls = ContextVar[dict[str | None, str]]("hub.langchain.ended_calls")


def current_attempt(tool_name: str | None) -> Attempt | None:
    attempt = _attempt.get()
    return attempt if attempt and attempt.tool.name == tool_name else None


@contextmanager
def _attempting(attempt: Attempt) -> Iterator[None]:
    """Swallows the attempt's own refusal, if a model has asked for the call."""
    token = _attempt.set(attempt)
    try:
        yield
    except Denied:
        if attempt.refusal is None or attempt.call_id is None:
            raise
    finally:
        _attempt.reset(token)


def _reply(attempt: Attempt) -> ToolMessage:
    refusal = attempt.refusal
    text = ended_calls.get()[attempt.call_id] if refusal is None else control.denial(refusal)
    return ToolMessage(text, name=attempt.tool.name, tool_call_id=attempt.call_id, status="error")


@functools.cache
def follow_attempts() -> None:
    run, arun, parse = BaseTool.run, BaseTool.arun, BaseTool._to_args_and_kwargs  # noqa: SLF001

    @functools.wraps(run)
    def run_noted(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        attempt = Attempt(tool, tool_input, options.get("tool_call_id"))
        if attempt.call_id not in ended_calls.get({}):
            with _attempting(attempt):
                return run(tool, tool_input, *args, **options)
        return _reply(attempt)

    @functools.wraps(arun)
    async def arun_noted(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        attempt = Attempt(tool, tool_input, options.get("tool_call_id"))
        if attempt.call_id not in ended_calls.get({}):
            with _attempting(attempt):
                return await arun(tool, tool_input, *args, **options)
        return _reply(attempt)

    @functools.wraps(parse)
    def parse_once(tool: BaseTool, tool_input: Any, tool_call_id: str | None) -> _Arguments:
        attempt = _attempt.get()
        if attempt is None or attempt.tool is not tool or attempt.validated is None:
            return parse(tool, tool_input, tool_call_id)
        validated, attempt.validated = attempt.validated, None
        if isinstance(validated, Exception):
            raise validated
        return validated

    BaseTool.run = run_noted  # type: ignore[method-assign, assignment]
    BaseTool.arun = arun_noted  # type: ignore[method-assign, assignment]
    BaseTool._to_args_and_kwargs = parse_once  # type: ignore[method-assign, assignment]  # noqa: SLF001
