"""Validates a tool's arguments ahead of its call, and has the tool run with that very result.

Validating twice would not do, since a default factory or a validator may give another value each
time. The SDK has no public way to do this, so each kind of tool is reached by its private parts.
"""

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool
from agents.tool_context import ToolContext
from pydantic import TypeAdapter

from hub.client.integration import Parameters
from hub.integrations import _edits as edits

# The validated input of the agent tool that is about to start, by its validator.
_agent_inputs = ContextVar[dict[TypeAdapter[Any], Any] | None]("hub.agent_inputs", default=None)


@dataclass
class Validated:
    # The model's JSON, and what the tool gets for it inside `enforced()`.
    source: str
    args: dict[str, Any]
    enforced: Callable[[], AbstractContextManager[None]] = nullcontext


def validate(tool: FunctionTool, body: Any, context: ToolContext[Any], source: str) -> Validated:
    """`body` is what the tool's invoker calls. This raises what the tool's validation raises."""
    if hasattr(body, "__agents_prepare_arguments__"):
        return _for_function(tool, body, context, source)
    if tool._is_agent_tool:  # noqa: SLF001
        return _for_agent(body, source)
    # A tool that was written by hand, or an MCP server's, gets the JSON itself.
    return Validated(source, _parse(source))


def _for_function(
    tool: FunctionTool, body: Any, context: ToolContext[Any], source: str
) -> Validated:
    # The SDK has validated already if it has judged the tool's own `needs_approval` function.
    prepared = context._function_tool_arguments  # noqa: SLF001
    if prepared is None or prepared.arguments != source:
        prepare = inspect.getclosurevars(body).nonlocals["_prepare_arguments"]
        prepared = prepare(source, tool.name)
    schema = inspect.getclosurevars(body).nonlocals["schema"]
    parameters = Parameters(schema.signature)
    if schema.takes_context:
        del parameters.positional[0]

    @contextmanager
    def enforced() -> Iterator[None]:
        context._function_tool_arguments = prepared  # noqa: SLF001
        yield

    return Validated(source, parameters.given(prepared.args, prepared.kwargs), enforced)


def _for_agent(body: Any, source: str) -> Validated:
    adapter = inspect.getclosurevars(inspect.unwrap(body)).nonlocals["params_adapter"]
    parsed = TypeAdapter.validate_python(adapter, _parse(source))

    def validate_python(given: Any) -> Any:
        waiting = _agent_inputs.get() or {}
        if adapter in waiting:
            return waiting.pop(adapter)
        return TypeAdapter.validate_python(adapter, given)

    adapter.validate_python = validate_python

    @contextmanager
    def enforced() -> Iterator[None]:
        token = _agent_inputs.set({adapter: parsed})
        try:
            yield
        finally:
            _agent_inputs.reset(token)

    return Validated(source, adapter.dump_python(parsed, mode="json"), enforced)


def validate_edit(
    tool: FunctionTool, body: Any, context: ToolContext[Any], source: str, changes: edits.Changes
) -> Validated:
    """`validate`, for `source` with a person's changes. Its error is worded for them."""
    edited = edited_json(source, changes)
    with edits.validating():
        if hasattr(body, "__agents_prepare_arguments__"):
            # The SDK's own error does not say which argument is wrong.
            inspect.getclosurevars(body).nonlocals["schema"].params_pydantic_model(**_parse(edited))
        return validate(tool, body, context, edited)


def edited_json(source: str, changes: edits.Changes) -> str:
    return json.dumps({**_parse(source), **changes})


def _parse(source: str) -> dict[str, Any]:
    parsed = json.loads(source or "{}", object_pairs_hook=_without_repeats)
    if not isinstance(parsed, dict):
        raise ValueError("expected a JSON object")
    return parsed


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two equal keys counts."""
    parsed = dict(pairs)
    if len(parsed) < len(pairs):
        raise ValueError("an object has the same key twice")
    return parsed
